package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

const dueLabel = `metadata: {labels: {cleanup.kyverno.io/ttl: "0"}}`

func inTime(wait time.Duration) string { return time.Now().Add(wait).UTC().Format(time.RFC3339) }

func protectedUntil(end string) string {
	return fmt.Sprintf(`metadata: {labels: {lapse.dev/protect: "true"}, annotations: {lapse.dev/protect-until: %q}}`, end)
}

// requireGoesAt passes the time until then, and checks that the objects last until just before it.
func (r *rig) requireGoesAt(at time.Time, objects ...string) {
	r.Helper()
	fakeapi.Pass(time.Until(at) - 100*time.Millisecond)
	for _, object := range objects {
		require.NotNil(r, r.api.Get(object), "%s went early", object)
	}
	fakeapi.Pass(3 * time.Second)
	for _, object := range objects {
		require.Nil(r, r.api.Get(object), "%s is late", object)
	}
}

// leadOnceSeen lets the watches deliver first.
func (r *rig) leadOnceSeen() {
	fakeapi.Pass(0)
	r.takeLead()
}

// restart has a new process take over, once this one has stored its state.
func (r *rig) restart() *rig {
	fakeapi.Pass(10 * time.Second)
	r.kill()
	next := r.another()
	next.takeLead()
	return next
}

func TestAProtectionHoldsWhatItReachesUntilTheLastOfThemEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		began := time.Now()
		r.api.Apply("ConfigMap ci/alone", dueLabel, protectedUntil(inTime(time.Minute)))
		r.api.Apply("Deployment ci/owner", dueLabel)
		r.api.Apply("ConfigMap ci/short", r.api.OwnedBy("Deployment ci/owner"), protectedUntil(inTime(time.Minute)))
		r.api.Apply("ConfigMap ci/long", r.api.OwnedBy("Deployment ci/owner"), protectedUntil(inTime(2*time.Minute)))
		r.api.Apply("Namespace covered", protectedUntil(inTime(3*time.Minute)))
		r.api.Apply("ConfigMap covered/inside", dueLabel)
		r.api.Apply("Namespace holder", dueLabel)
		r.api.Apply("ConfigMap holder/inside", protectedUntil(inTime(4*time.Minute)))
		r.api.Apply("ConfigMap ci/moved", dueLabel, protectedUntil(inTime(time.Minute)))
		r.leadOnceSeen()
		fakeapi.Pass(30 * time.Second)
		r.api.Apply("ConfigMap ci/moved", protectedUntil(inTime(270*time.Second)))
		for i, object := range []string{"ConfigMap ci/alone", "Deployment ci/owner", "ConfigMap covered/inside", "Namespace holder", "ConfigMap ci/moved"} {
			r.requireGoesAt(began.Add(time.Duration(i+1)*time.Minute), object)
		}
	})
}

func TestAProtectionDoesNotEndUnlessAllOfItDoes(t *testing.T) {
	withRig(t, func(r *rig) {
		passed := protectedUntil(inTime(-time.Minute))
		stay := []string{"ConfigMap ci/annotated", "Deployment ci/owner", "Namespace both"}
		for i, end := range []string{"", "tomorrow", "2001-01-01", "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "1999-02-30T00:00:00Z", "1999-01-01T00:00:00"} {
			stay = append(stay, fmt.Sprint("ConfigMap ci/unreadable-", i))
			r.api.Apply(stay[len(stay)-1], dueLabel, protectedUntil(end))
		}
		r.api.Apply("ConfigMap ci/annotated", dueLabel, passed, `metadata: {annotations: {lapse.dev/protect: "true"}}`)
		r.api.Apply("Deployment ci/owner", dueLabel)
		r.api.Apply("ConfigMap ci/ended", r.api.OwnedBy("Deployment ci/owner"), passed)
		r.api.Apply("ConfigMap ci/never", r.api.OwnedBy("Deployment ci/owner"), passed, "metadata: {labels: {cleanup.kyverno.io/ttl: never}}")
		r.api.Apply("Namespace both", dueLabel, passed)
		r.api.Apply("ConfigMap both/a-ended", passed)
		r.api.Apply("ConfigMap both/b-annotated", `metadata: {annotations: {lapse.dev/protect: "true"}}`)
		stay = append(stay, "ConfigMap ci/rolled-back", "ConfigMap ci/for-good", "ConfigMap ci/annotated-later")
		r.api.Apply("ConfigMap ci/rolled-back", dueLabel, passed, fakeapi.Label("lapse.dev/protect-until", "2099-01-02T030405Z"))
		r.api.Apply("ConfigMap ci/for-good", dueLabel, passed, fakeapi.Label("lapse.dev/protect-until", "never"))
		r.api.Apply("ConfigMap ci/annotated-later", dueLabel, protectedUntil(farAhead), fakeapi.Label("lapse.dev/protect-until", "1999-01-02T030405Z"))
		r.api.Apply("ConfigMap ci/typed", dueLabel, protectedUntil(" "+strings.ToLower(inTime(-time.Minute))+" "))
		r.leadOnceSeen()
		fakeapi.Pass(5 * time.Minute)
		for _, object := range stay {
			assert.NotNil(t, r.api.Get(object), object)
		}
		assert.Nil(t, r.api.Get("ConfigMap ci/typed"))
	})
}

func TestOnlyAProtectionThatKubernetesHasCopiedEndsWithItsService(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Serve("v1 Service")
		r.api.Serve("v1 Endpoints")
		const labelled, managed = `metadata: {labels: {lapse.dev/protect: "true"}}`, "metadata: {labels: {endpoints.kubernetes.io/managed-by: endpoint-controller}}"
		fakeapi.Pass(time.Minute)
		for name, patches := range map[string][]string{"copy": {managed}, "by-hand": nil, "never": {managed, "metadata: {labels: {cleanup.kyverno.io/ttl: never}}"}} {
			r.api.Apply("Service ci/"+name, dueLabel, protectedUntil(inTime(time.Minute)))
			r.api.Apply("Endpoints ci/"+name, append(patches, labelled)...)
		}
		r.leadOnceSeen()
		r.requireGoesAt(time.Now().Add(time.Minute), "Service ci/copy")
		assert.NotNil(t, r.api.Get("Service ci/by-hand"))
		assert.NotNil(t, r.api.Get("Service ci/never"))
	})
}

func TestTheNewestStaysWhenItsProtectionEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ConfigMap ci/old")
		fakeapi.Pass(2 * time.Second)
		r.api.Apply("ConfigMap ci/new", protectedUntil(inTime(time.Minute)))
		r.api.Apply("ExpiryPolicy ci/last", "spec: {match: {resources: [configmaps]}, keep: {newest: 1}}")
		r.leadOnceSeen()
		fakeapi.Pass(3 * time.Minute)
		assert.NotNil(t, r.api.Get("ConfigMap ci/new"))
		assert.Nil(t, r.api.Get("ConfigMap ci/old"))
	})
}

func TestTheSitesCapEndsAProtectionAndOutlastsARestart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.leadOnceSeen()
		began := time.Now()
		for _, name := range []string{"far", "again"} {
			r.api.Apply("ConfigMap ci/"+name, dueLabel, protectedUntil("2099-01-01T00:00:00Z"))
		}
		r.api.Apply("ConfigMap ci/endless", dueLabel, `metadata: {labels: {lapse.dev/protect: "true"}}`)
		fakeapi.Pass(2 * time.Minute)
		r.api.Apply("ConfigMap ci/again", protectedUntil("2098-01-01T00:00:00Z"))
		r = r.restart()
		r.requireGoesAt(began.Add(5*time.Minute), "ConfigMap ci/far")
		r.requireGoesAt(began.Add(7*time.Minute), "ConfigMap ci/again")
		assert.NotNil(t, r.api.Get("ConfigMap ci/endless"))
	}, func(config *Config) { config.Guards.MaxProtection = 5 * time.Minute })
}

// warnings returns what the audit trail has warned the object of.
func (r *rig) warnings(name string) (lines []string) {
	for line := range strings.Lines(r.output.String()) {
		if strings.Contains(line, `"outcome":"warned"`) && strings.Contains(line, `"name":"`+name+`"`) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestAWarningComesBeforeTheEndOfAProtectionAndGivesTheTrueDeadline(t *testing.T) {
	withRig(t, func(r *rig) {
		end, owners, namespaces := inTime(3*time.Minute), inTime(150*time.Second), inTime(160*time.Second)
		const own = "metadata: {labels: {cleanup.kyverno.io/ttl: 3m}}"
		r.api.Apply("ConfigMap ci/held", dueLabel, protectedUntil(end))
		r.api.Apply("Deployment ci/owner", "metadata: {labels: {cleanup.kyverno.io/ttl: 150s}}")
		r.api.Apply("ReplicaSet ci/between", r.api.OwnedBy("Deployment ci/owner"))
		r.api.Apply("ConfigMap ci/owned", own, r.api.OwnedBy("ReplicaSet ci/between"))
		r.api.Apply("Namespace preview", "metadata: {labels: {cleanup.kyverno.io/ttl: 160s}}")
		r.api.Apply("ConfigMap preview/inside", own)
		r.leadOnceSeen()
		fakeapi.Pass(119 * time.Second)
		assert.Empty(t, r.warnings("held"))
		fakeapi.Pass(2 * time.Second)
		for name, want := range map[string][]string{
			"held":   {end, "lapse ttl configmaps/held -n ci --extend 1d"},
			"owned":  {owners, "with its owner deployments.apps/owner", "lapse ttl deployments.apps/owner -n ci --extend 1d"},
			"inside": {namespaces, "with its Namespace", "lapse ttl namespaces/preview --extend 1d"},
		} {
			require.Len(t, r.warnings(name), 1, name)
			for _, text := range want {
				assert.Contains(t, r.warnings(name)[0], text)
			}
		}
		r.api.Apply("Namespace preview", "metadata: {labels: {cleanup.kyverno.io/ttl: 1d}}")
		fakeapi.Pass(45 * time.Second)
		require.Len(t, r.warnings("inside"), 2, "the first has turned out wrong")
		assert.Contains(t, r.warnings("inside")[1], end)
	}, func(config *Config) { config.WarnBefore = time.Minute })
}
