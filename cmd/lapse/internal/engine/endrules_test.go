package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func TestAfterAProtectionAScheduledPolicyWaitsForItsNextTick(t *testing.T) {
	withRig(t, func(r *rig) {
		tick := time.Now().Truncate(5 * time.Minute).Add(10 * time.Minute)
		r.api.Apply("ExpiryPolicy ci/scheduled", `spec: {match: {resources: [configmaps]}, expire: {after: 1s}, schedule: "*/5 * * * *"}`)
		r.api.Apply("ConfigMap ci/held", protectedUntil(inTime(time.Until(tick)-3*time.Minute)))
		r.leadOnceSeen()
		r.requireGoesAt(tick, "ConfigMap ci/held")
	})
}

func TestTheEndOfAProtectionDoesNotFreeANamespaceThatIsAlwaysProtected(t *testing.T) {
	withRig(t, func(r *rig) {
		passed := protectedUntil(inTime(-time.Minute))
		for _, name := range []string{"plain", "tools", "empty", "default"} {
			r.api.Apply("Namespace "+name, passed)
		}
		owned := map[string]string{"empty": "Namespace empty", "default": "Namespace default", "contents": "ConfigMap tools/inside", "plain": "ConfigMap plain/inside"}
		for owner, object := range owned {
			r.api.Apply("ClusterRole "+owner, dueLabel)
			r.api.Apply(object, r.api.OwnedBy("ClusterRole "+owner))
		}
		r.leadOnceSeen()
		fakeapi.Pass(2 * time.Minute)
		for owner := range owned {
			assert.Equal(t, owner == "plain", r.api.Get("ClusterRole "+owner) == nil, owner)
		}
	}, func(config *Config) {
		config.Guards.Namespaces = []string{"tools", "empty"}
		config.Own.Namespace = "ci" // lapse's own ConfigMap would keep default too
	})
}

func TestANamespaceWaitsForTheLongestProtectionInsideButNotForACopy(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Serve("v1 Service")
		r.api.Serve("v1 Endpoints")
		fakeapi.Pass(time.Minute)
		r.api.Apply("Namespace annotated", dueLabel)
		r.api.Apply("ConfigMap annotated/a", protectedUntil(inTime(-time.Minute)))
		r.api.Apply("ConfigMap annotated/b", `metadata: {annotations: {lapse.dev/protect: "true"}}`)
		r.api.Apply("Namespace served", dueLabel)
		r.api.Apply("Service served/web", protectedUntil(inTime(time.Minute)))
		r.api.Apply("Endpoints served/web", fakeapi.Protect("true"), fakeapi.Label("endpoints.kubernetes.io/managed-by", "endpoint-controller"))
		r.leadOnceSeen()
		r.requireGoesAt(time.Now().Add(time.Minute), "Namespace served")
		assert.NotNil(t, r.api.Get("Namespace annotated"))
	})
}

func TestTheContentsOfANamespaceFollowWhenTheEndOfItsProtectionIsBroughtForward(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("Namespace ci", protectedUntil(farAhead))
		r.api.Apply("ConfigMap ci/inside", dueLabel)
		r.leadOnceSeen()
		fakeapi.Pass(5 * time.Second)
		r.api.Apply("Namespace ci", protectedUntil(inTime(5*time.Second)))
		r.requireGoesAt(time.Now().Add(5*time.Second), "ConfigMap ci/inside")
	})
}

func TestTheSitesCapCountsAnewForAProtectionThatIsPutOnAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.leadOnceSeen()
		r.api.Apply("ConfigMap ci/again", fakeapi.TTL("4m"), protectedUntil(farAhead))
		fakeapi.Pass(2 * time.Minute)
		r.api.Apply("ConfigMap ci/again", fakeapi.Label(decide.ProtectLabel, ""))
		fakeapi.Pass(time.Minute)
		r.api.Apply("ConfigMap ci/again", fakeapi.Protect("true"))
		r.requireGoesAt(time.Now().Add(5*time.Minute), "ConfigMap ci/again")
	}, func(config *Config) { config.Guards.MaxProtection = 5 * time.Minute })
}

func TestAReleaseFollowsWhenTheEndOfAMembersProtectionIsBroughtForward(t *testing.T) {
	withRig(t, func(r *rig) {
		r.deploy("pr", 1, fakeapi.TTL("1s"))
		r.api.Apply("ConfigMap ci/pr-a", protectedUntil(farAhead))
		r.leadOnceSeen()
		fakeapi.Pass(5 * time.Second)
		r.api.Apply("ConfigMap ci/pr-a", protectedUntil(inTime(5*time.Second)))
		r.requireGoesAt(time.Now().Add(5*time.Second), "ConfigMap ci/pr-a", "ConfigMap ci/pr-b")
	})
}
