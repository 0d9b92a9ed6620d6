package engine

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

const cappedPreviews = `spec: {match: {resources: [namespaces], names: ["pr-*"]}, expire: {after: 1m, max: 5m}}`

func TestNoRenewalBringsADeadlineForward(t *testing.T) {
	withRig(t, func(r *rig) {
		began, past := time.Now(), inTime(-time.Hour)
		r.api.Apply("ClusterExpiryPolicy capped", cappedPreviews)
		r.api.Apply("Namespace pr-own", renewedAt(past))
		r.api.Apply("Namespace pr-inside")
		r.renewInside("pr-inside", past)
		r.api.Apply("Namespace pr-back")
		r.renewInside("pr-back", inTime(2*time.Minute))
		r.leadOnceSeen()
		fakeapi.Pass(10 * time.Second)
		r.renewInside("pr-back", past)
		r.requireGoesAt(began.Add(time.Minute), "Namespace pr-own", "Namespace pr-inside")
		r.requireGoesAt(began.Add(3*time.Minute), "Namespace pr-back")
	})
}

func TestARenewalMovesNeitherAnInstantNorAnObjectWithTheNameOfItsNamespace(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ExpiryPolicy ci/instant", fmt.Sprintf(`spec: {match: {resources: [configmaps], names: [fixed]}, expire: {at: "timestamp('%s')"}}`, inTime(time.Minute)))
		r.api.Apply("ConfigMap ci/fixed", renewedAt(farAhead))
		r.api.Apply("ClusterExpiryPolicy capped", cappedPreviews)
		r.api.Apply("ExpiryPolicy ci/capped", "spec: {match: {resources: [configmaps], names: [ci]}, expire: {after: 1m, max: 5m}}")
		r.api.Apply("ConfigMap ci/ci")
		r.renewInside("ci", farAhead)
		r.leadOnceSeen()
		r.requireGoesAt(time.Now().Add(time.Minute), "ConfigMap ci/fixed", "ConfigMap ci/ci")
	})
}

func TestAWatchedRenewalThatLapseMayNoLongerReadKeepsItsNamespace(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ClusterExpiryPolicy capped", cappedPreviews)
		r.api.Apply("Namespace pr-denied")
		r.leadOnceSeen()
		fakeapi.Pass(10 * time.Second)
		heal := r.api.Fail(fakeapi.Request{Resource: "namespacerenewals.lapse.dev", Namespace: "pr-denied"}, http.StatusForbidden)
		fakeapi.Pass(2 * time.Minute)
		assert.NotNil(t, r.api.Get("Namespace pr-denied"))
		heal()
		fakeapi.Pass(10 * time.Second)
		assert.Nil(t, r.api.Get("Namespace pr-denied"))
	})
}

func TestALateEventOfARenewalDoesNotRenewTheNextNamespaceOfThatName(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ClusterExpiryPolicy capped", `spec: {match: {resources: [namespaces], selector: {matchLabels: {class: a}}}, expire: {after: 1m, max: 5m}}`)
		r.api.Apply("Namespace reused")
		r.renewInside("reused", inTime(time.Minute))
		r.leadOnceSeen()
		fakeapi.Pass(5 * time.Second)
		r.api.Remove("Namespace reused")
		r.api.Apply("Namespace reused")
		made := time.Now()
		fakeapi.Pass(time.Second)
		r.renewInside("reused", farAhead)
		r.api.Remove(fmt.Sprintf(memberRenewal, "reused"))
		fakeapi.Pass(time.Second)
		r.api.Apply("Namespace reused", fakeapi.Label("class", "a"))
		r.requireGoesAt(made.Add(time.Minute), "Namespace reused")
	})
}
