package engine

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

// manifestOfTwo is what deploy writes for the release pr, with more metadata on the first ConfigMap.
func manifestOfTwo(metadata string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: pr-a, " + metadata + "}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: pr-b}}"
}

// rewriteBody gives the first revision of the release pr those fields, and leaves the live members as they are.
func (r *rig) rewriteBody(fields map[string]any) {
	body := map[string]any{"name": "pr", "namespace": "ci", "version": 1, "manifest": manifestOfTwo("")}
	maps.Copy(body, fields)
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	require.NoError(r, json.NewEncoder(writer).Encode(body))
	require.NoError(r, writer.Close())
	r.api.Apply(recordOf("pr", 1), fmt.Sprintf("data: {release: %q}", base64.StdEncoding.EncodeToString(base64.StdEncoding.AppendEncode(nil, packed.Bytes()))))
}

// awaitFirstMember returns while the DELETE of pr-a is being answered, so the release is locked and pr-b is next.
func (r *rig) awaitFirstMember() {
	for began := time.Now(); r.api.Get("ConfigMap ci/pr-a") != nil; fakeapi.Pass(100 * time.Millisecond) {
		require.Less(r, time.Since(began), 2*time.Minute, "the removal has not begun")
	}
}

func TestWhatTheRecordAloneSaysKeepsMembers(t *testing.T) {
	for name, test := range map[string]struct {
		fields map[string]any
		left   int
		stays  string // why the release does, unless it goes
	}{
		"nothing":           {},
		"a resource policy": {fields: map[string]any{"manifest": manifestOfTwo("annotations: {helm.sh/resource-policy: keep}")}, left: 1},
		"an uninstall":      {fields: map[string]any{"info": map[string]string{"status": "uninstalled"}}, left: 2},
		"Flux's label":      {map[string]any{"manifest": manifestOfTwo("labels: {" + helm.FluxKey + ": pr}")}, 2, "Flux manages it"},
		"another namespace": {map[string]any{"namespace": "default"}, 2, "stored outside its own namespace"},
		"too many hooks":    {map[string]any{"hooks": make([]struct{}, helm.Largest().Values+2)}, 2, "its hooks have more than"},
	} {
		withRig(t, func(r *rig) {
			r.deploy("pr", 1, fakeapi.TTL("1m"))
			r.rewriteBody(test.fields)
			r.takeLead()
			assert.Equal(r, test.left, r.membersLeft(90*time.Second, "pr"), name)
			assert.Equal(r, test.stays != "", r.api.Get(recordOf("pr", 1)) != nil, name)
			assert.Contains(r, r.output.String(), test.stays, name)
		})
	}
}

func TestFluxsLabelOnALiveMemberAloneKeepsTheRelease(t *testing.T) {
	withRig(t, func(r *rig) {
		r.deploy("pr", 1, fakeapi.TTL("1m"))
		r.api.Apply("ConfigMap ci/pr-b", fakeapi.Label(helm.FluxKey, "pr"))
		r.takeLead()
		assert.Equal(r, 2, r.membersLeft(90*time.Second, "pr"))
		assert.Contains(r, r.output.String(), "Flux manages it")
	})
}

func TestALabelOrATenantsPolicyTakesOnlyWhatTheRoleEditIsKnownToDelete(t *testing.T) {
	const widgets = "apiGroups: [example.com], resources: [widgets]"
	for rule, left := range map[string]int{
		"":                            2, // there is no such role
		widgets + ", verbs: [delete]": 0,
		widgets + ", verbs: [get]":    2,
		widgets + ", verbs: [delete], resourceNames: [another]":         2,
		"apiGroups: [example.org], resources: ['*'], verbs: ['*']":      2,
		"apiGroups: [example.com], resources: [gadgets], verbs: ['*'] ": 2,
	} {
		for object, patch := range map[string]string{recordOf("pr", 1): fakeapi.TTL("1m"), ownPolicy: keepingReleases("expire: {after: 1m, from: LastDeployed}")} {
			withRig(t, func(r *rig) {
				if rule != "" {
					r.api.Apply("ClusterRole edit", "rules: [{"+rule+"}]")
				}
				r.deploy("pr", 1, "", "example.com/v1 Widget custom")
				r.api.Apply(object, patch)
				r.takeLead()
				assert.Equal(r, left, r.membersLeft(90*time.Second, "pr"), "%s with {%s}", object, rule)
				if left > 0 {
					assert.Contains(r, r.output.String(), "only a ClusterExpiryPolicy")
				}
			})
		}
	}
}

func TestARefusalToDeleteTheRecordLeavesTheMembers(t *testing.T) {
	withRig(t, func(r *rig) {
		r.deploy("pr", 1, fakeapi.TTL("1m"))
		heal := r.api.Fail(fakeapi.Request{Verb: "delete", Resource: "secrets"}, http.StatusForbidden)
		r.takeLead()
		require.Equal(r, 2, r.membersLeft(90*time.Second, "pr"))
		heal()
		assert.Zero(r, r.membersLeft(2*time.Minute, "pr"))
	})
}

func TestARefusalHalfwayUnlocksTheRelease(t *testing.T) {
	withRig(t, func(r *rig) {
		r.deploy("pr", 1, fakeapi.TTL("1m"))
		r.takeLead()
		r.awaitFirstMember()
		require.NotNil(r, r.api.Get(recordOf("pr", 2)), "the lock")
		r.api.Fail(fakeapi.Request{Verb: "delete", Name: "pr-b"}, http.StatusForbidden)
		assert.Equal(r, 1, r.membersLeft(5*time.Second, "pr"))
		assert.Nil(r, r.api.Get(recordOf("pr", 2)), "the lock")
	})
}

func TestTheHighestRecordOwnsTheLock(t *testing.T) {
	withRig(t, func(r *rig) {
		r.deploy("pr", 1, "")
		r.deploy("pr", 2, fakeapi.TTL("1m"))
		r.takeLead()
		r.awaitFirstMember()
		owners := r.api.Get(recordOf("pr", 3)).GetOwnerReferences()
		require.Len(r, owners, 1)
		assert.Equal(r, r.api.Get(recordOf("pr", 2)).GetUID(), owners[0].UID)
	})
}

func TestAChangeHalfwayThatTheWatchHasNotBroughtEndsTheRemoval(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"a longer TTL":              func(r *rig) { r.api.Apply(recordOf("pr", 1), fakeapi.TTL("1h")) },
		"a rollback past the lock":  func(r *rig) { r.deploy("pr", 3, fakeapi.TTL("1h")) },
		"an upgrade without a lock": func(r *rig) { r.api.Remove(recordOf("pr", 2)); r.deploy("pr", 2, fakeapi.TTL("1h")) },
	} {
		withRig(t, func(r *rig) {
			r.deploy("pr", 1, fakeapi.TTL("1m"))
			r.takeLead()
			r.awaitFirstMember()
			r.api.Stall("secrets")
			deletes := func() int { return r.api.Count(fakeapi.Request{Verb: "delete", Resource: "configmaps"}) }
			before := deletes()
			change(r)
			fakeapi.Pass(time.Minute)
			assert.Equal(r, before, deletes(), name)
		})
	}
}

func TestAnothersLockGoesAfterTwentySecondsUnlessItIsProtected(t *testing.T) {
	for _, patch := range []string{"", fakeapi.Protect("true")} {
		withRig(t, func(r *rig) {
			r.deploy("pr", 1, fakeapi.TTL("1h"))
			r.takeLead()
			fakeapi.Pass(time.Minute)
			r.api.Apply(recordOf("pr", 2), "metadata: {labels: {owner: helm, name: pr, version: '2', status: pending-upgrade}}", fakeapi.Label(helm.LockKey, "2"), patch)
			fakeapi.Pass(19 * time.Second)
			require.NotNil(r, r.api.Get(recordOf("pr", 2)))
			fakeapi.Pass(5 * time.Second)
			assert.Equal(r, patch != "", r.api.Get(recordOf("pr", 2)) != nil, patch)
		})
	}
}
