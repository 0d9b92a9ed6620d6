package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

const (
	ownPolicy = "ExpiryPolicy ci/own"
	settings  = "ConfigMap ci/settings"
	userPod   = "Pod ci/user"
	mounting  = "spec: {volumes: [{name: v, configMap: {name: settings}}]}"
)

func unusedFor(after string) string {
	return "spec: {match: {resources: [configmaps]}, expire: {from: Unused, after: " + after + "}}"
}

// requireGoesIn checks that the object stays until just before that time, and is gone within the slack after it.
func (r *rig) requireGoesIn(object string, wait, slack time.Duration) {
	r.Helper()
	fakeapi.Pass(wait - time.Second)
	require.NotNil(r, r.api.Get(object), "%s has gone early", object)
	fakeapi.Pass(time.Second + slack)
	require.Nil(r, r.api.Get(object), "%s is late", object)
}

// requireStays checks that the object outlasts the time.
func (r *rig) requireStays(object string, wait time.Duration) {
	r.Helper()
	fakeapi.Pass(wait)
	require.NotNil(r, r.api.Get(object), "%s has gone", object)
}

func TestTheClockOfAnUnusedObjectStartsWhenItsLastUseEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply(settings)
		r.api.Apply(userPod, mounting)
		r.api.Apply("Deployment ci/asleep", "spec: {replicas: 0, template: {"+mounting+"}}")
		r.api.Apply(ownPolicy, unusedFor("1m"))
		r.takeLead()
		r.requireStays(settings, 2*time.Minute)
		r.api.Remove(userPod)
		r.requireStays(settings, 2*time.Minute)
		r.api.Remove("Deployment ci/asleep")
		r.requireStays(settings, 50*time.Second)
		r.api.Apply("Widget default/brief", "spec: {from: ci/settings}")
		fakeapi.Pass(time.Second)
		r.api.Remove("Widget default/brief")
		r.requireGoesIn(settings, time.Minute, 2*time.Second)
	})
}

func TestAnOldObjectCountsFromWhenItIsFirstSeenUnusedAndFromItsRenewal(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply(settings)
		r.api.Apply("ConfigMap ci/renewed")
		r.takeLead()
		fakeapi.Pass(5 * time.Minute)
		r.api.Apply(ownPolicy, unusedFor("1m"))
		r.api.Apply("ConfigMap ci/renewed", fmt.Sprintf("metadata: {annotations: {%s: %q}}", decide.RenewedAtAnnotation, time.Now().Add(time.Minute).Format(time.RFC3339)))
		r.requireGoesIn(settings, time.Minute, 2*time.Second)
		r.requireGoesIn("ConfigMap ci/renewed", 58*time.Second, 2*time.Second)
	})
}

func TestAnEditOfThePolicyKeepsTheClocks(t *testing.T) {
	for _, edit := range []string{"expire: {after: 5m}", "expire: {after: 5m}, exclude: [{names: [other]}]"} {
		withRig(t, func(r *rig) {
			r.api.Apply(settings)
			r.api.Apply(ownPolicy, unusedFor("1h"))
			r.takeLead()
			fakeapi.Pass(4 * time.Minute)
			r.api.Apply(ownPolicy, "spec: {"+edit+"}")
			r.requireGoesIn(settings, time.Minute, 2*time.Second)
		})
	}
}

func TestAnUnusedPolicyWaitsForEachKindThatMayHoldAUse(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Deny("widgets.example.com", decide.Watch)
		r.api.Apply(settings)
		r.api.Apply(ownPolicy, unusedFor("10s"))
		r.takeLead()
		r.requireStays(settings, 2*time.Minute)
		assert.Contains(r, fmt.Sprint(r.api.Get(ownPolicy).Object["status"]), "lapse cannot watch widgets.example.com in the whole cluster")

		r.api.Apply("CustomResourceDefinition gadgets.example.com", "spec: {versions: [{served: true}]}, status: {conditions: [{type: Established, status: 'True'}]}")
		r.api.Deny("widgets.example.com", 0)
		r.requireStays(settings, 2*time.Minute)
		assert.Contains(r, fmt.Sprint(r.api.Get(ownPolicy).Object["status"]), "a use could go unseen: discovery lacks")

		r.api.Serve("example.com/v1 Gadget")
		r.api.Apply("Gadget ci/user", "spec: {config: settings}")
		r.requireStays(settings, 2*time.Minute)
		r.api.Remove("Gadget ci/user")
		r.requireGoesIn(settings, 10*time.Second, 2*time.Second)
	})
}

func TestAUseThatItsWatchHasNotDeliveredKeepsTheObject(t *testing.T) {
	for _, otherPods := range []int{0, 150} {
		withRig(t, func(r *rig) {
			for i := range otherPods {
				r.api.Apply(fmt.Sprint("Pod default/confidential-", i))
			}
			r.api.Apply(settings)
			r.api.Apply("ConfigMap ci/idle")
			r.api.Apply(ownPolicy, unusedFor("1m"))
			r.takeLead()
			fakeapi.Pass(59 * time.Second)
			r.api.Mute("pods")
			r.api.Apply(userPod, mounting)
			r.requireStays(settings, time.Minute)
			assert.Contains(r, r.output.String(), "the watch on pods may be out of date")
			assert.NotContains(r, r.output.String(), "confidential")
			r.api.Mute("")
			r.requireStays(settings, 2*time.Minute)
			assert.Nil(r, r.api.Get("ConfigMap ci/idle"))
		})
	}
}

func TestHoldersAreWatchedOnlyWhileAPolicyNeedsThemAndNotListedWhileItIsIdle(t *testing.T) {
	withRig(t, func(r *rig) {
		count := func(verb string, wait time.Duration) int {
			before := r.api.Count(fakeapi.Request{Verb: verb, Resource: "pods"})
			fakeapi.Pass(wait)
			return r.api.Count(fakeapi.Request{Verb: verb, Resource: "pods"}) - before
		}
		r.api.Apply(settings)
		r.takeLead()
		without := count("watch", 10*time.Minute)
		r.api.Apply(ownPolicy, unusedFor("1d"))
		fakeapi.Pass(time.Minute)
		assert.Zero(r, count("list", 10*time.Minute))
		assert.Greater(r, count("watch", 10*time.Minute), without+20)
		r.api.Remove(ownPolicy)
		assert.InDelta(r, without, count("watch", 10*time.Minute), 8)
	})
}

func TestAnUnusedObjectWaitsForTheTickAfterItsTimeAndCountsForTheBreaker(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply(settings)
		r.api.Apply(userPod, mounting)
		r.api.Apply("ConfigMap ci/kube-root-ca.crt")
		r.api.Apply("ConfigMap ci/idle")
		r.api.Apply(ownPolicy, unusedFor("1m"), "spec: {schedule: '@every 5m', limits: {maxDeletes: 1, per: 1m}}")
		r.takeLead()
		r.requireGoesIn("ConfigMap ci/idle", 5*time.Minute, time.Second)
		fakeapi.Pass(4*time.Minute + 29*time.Second)
		r.api.Remove(userPod)
		r.requireGoesIn(settings, 5*time.Minute+30*time.Second, time.Second)
		assert.NotNil(r, r.api.Get("ConfigMap ci/kube-root-ca.crt"))
	})
}

func TestAWatchThatHasStalledHoldsTheDeletionUpAndItsSilenceIsAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		for i := range 150 {
			r.api.Apply(fmt.Sprint("Pod ci/other-", i))
		}
		r.api.Apply(settings)
		r.api.Apply("ConfigMap ci/idle")
		r.api.Apply(ownPolicy, unusedFor("25s"))
		r.takeLead()
		fakeapi.Pass(24 * time.Second)
		r.api.Apply("Pod ci/other-0", "status: {phase: Running}") // the last sign of life
		fakeapi.Pass(0)
		r.api.Stall("pods")
		r.api.Apply(userPod, mounting)
		r.requireGoesIn("ConfigMap ci/idle", 27*time.Second+25*time.Second, 3*time.Second)
		assert.NotNil(r, r.api.Get(settings))
	})
}

func TestAUseThatHasComeAndGoneBehindAStalledWatchRestartsTheClock(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply(settings)
		r.api.Apply(ownPolicy, unusedFor("1m"))
		r.takeLead()
		fakeapi.Pass(58 * time.Second)
		r.api.Stall("pods")
		r.api.Apply(userPod, mounting)
		r.api.Remove(userPod)
		r.requireStays(settings, 8*time.Second)
	})
}

func TestAnUnusedObjectThatOwnsAnotherStays(t *testing.T) {
	for _, dependent := range []string{"ConfigMap ci/dependent", "Secret ci/dependent", "Deployment ci/dependent", "Widget ci/dependent"} {
		withRig(t, func(r *rig) {
			r.api.Apply(settings)
			r.api.Apply(dependent, r.api.OwnedBy(settings))
			r.api.Apply(ownPolicy, unusedFor("1m"))
			r.takeLead()
			r.requireStays(settings, 2*time.Minute)
			r.api.Remove(dependent)
			r.requireGoesIn(settings, time.Minute, 2*time.Second)
		})
	}
}
