package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func TestAPolicyThatComesWithItsCRDTakesNoObjectOfAnotherResourceOfThatName(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("Widget ci/other")
		r.takeLead()
		fakeapi.Pass(time.Minute + 700*time.Millisecond)
		r.api.Serve("another.example.com/v1 Widget")
		r.api.Apply("ExpiryPolicy ci/own", "spec: {match: {resources: [widgets]}, expire: {after: 10s}}")
		fakeapi.Pass(20 * time.Second)
		assert.NotNil(r, r.api.Get("Widget ci/other"))
		assert.Contains(r, r.output.String(), "is ambiguous")
	})
}

func TestAPolicyThatKeepsAnObjectDoesNotKeepItsLabelFromEverDeletingIt(t *testing.T) {
	const pod, claim = "Pod ci/db-0", "PersistentVolumeClaim ci/data-db-0"
	withRig(t, func(r *rig) {
		r.api.Apply("StatefulSet ci/db", fakeapi.TTL("1d"), "spec: {volumeClaimTemplates: [{metadata: {name: data}}]}")
		r.api.Apply(pod, fakeapi.TTL("10s"), r.api.OwnedBy("StatefulSet ci/db"))
		r.api.Apply(claim, fakeapi.TTL("10s"))
		r.api.Apply("ExpiryPolicy ci/own", "spec: {dryRun: true, match: {resources: [pods, persistentvolumeclaims]}, expire: {after: 5s}}")
		r.takeLead()
		fakeapi.Pass(30 * time.Second)
		require.Zero(r, r.api.Count(fakeapi.Request{Verb: "delete"}))
		r.api.Remove("StatefulSet ci/db")
		fakeapi.Pass(15 * time.Second)
		assert.Nil(r, r.api.Get(pod))
		assert.Nil(r, r.api.Get(claim))
	})
}
