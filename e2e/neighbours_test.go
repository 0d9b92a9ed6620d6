package e2e

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/scheduler/wake"
)

// reads is the API server's own count of those of PodTemplates. No other client reads that resource, so they are lapse's.
type reads struct{ gets, lists float64 }

func (s *scene) templateReads() reads {
	body, err := cluster.Clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(s.Context())
	require.NoError(s, err)
	count := func(name string, labels ...string) float64 {
		return sumSeries(s, string(body), name, append(labels, `resource="podtemplates"`)...)
	}
	// A streaming list counts as one too.
	return reads{count("apiserver_request_total", `verb="GET"`), count("apiserver_request_total", `verb="LIST"`) + count("apiserver_watch_list_duration_seconds_count")}
}

// readsDuring returns the least of three tries, since what is held is also read again once a minute.
func (s *scene) readsDuring(change func()) (least reads) {
	for try := range 3 {
		before := s.templateReads()
		change()
		after := s.templateReads()
		if made := (reads{after.gets - before.gets, after.lists - before.lists}); try == 0 || made.gets+made.lists < least.gets+least.lists {
			least = made
		}
	}
	return least
}

func (s *scene) template(name string, metadata ...string) object {
	return s.apply(manifest("v1", "PodTemplate", name, "template: {spec: {"+containers+"}}", metadata...))
}

// crowdedScene has a cluster to itself, in which each tenant has a protected object two links below one that is due.
func crowdedScene(tb testing.TB, tenants int, withPolicies bool) *scene {
	tb.Helper()
	ownCluster(tb)
	s := clusterPolicyScene(tb, "podtemplates", "configmaps")
	for range tenants {
		place := in(s.otherNamespace())
		link := s.template("link", place, ownedBy(s.template("due", place, expired)))
		s.template("precious", place, ownedBy(link), protected)
		if withPolicies {
			s.apply(manifest(policyVersion, "ExpiryPolicy", "own", spec("match: {resources: [podtemplates], names: [link]}", "expire: {after: 1d}"), place))
		}
	}
	s.scope = nil
	s.asShipped().start()
	s.awaitMetric(float64(tenants), "lapse_objects_protected", `reason="ProtectedDependent"`)
	return s
}

// protectionComesAndGoes returns once lapse has dealt with its end.
func (s *scene) protectionComesAndGoes() {
	owner := s.configMap(unique("owner"))
	dependent := s.configMap(unique("dependent"), ownedBy(owner), protected)
	s.patch(owner, expired)
	s.awaitAudit(owner, "kept", "ProtectedDependent")
	s.remove(dependent)
	s.requireDeleted(owner)
}

// policyIsEdited returns once the new generation has deleted an object.
func (s *scene) policyIsEdited() {
	class := unique("class")
	subject := s.configMap(unique("subject"), "labels: {class: "+class+"}")
	s.policy("edited", "match: {resources: [configmaps], selector: {matchLabels: {class: "+class+"}}}", atOnce)
	s.requireDeleted(subject)
}

func TestOneTenantsChangeHasNothingOfItsNeighboursReadAgain(t *testing.T) {
	s := crowdedScene(t, 200, false)
	for name, change := range map[string]func(){"a protection": s.protectionComesAndGoes, "a policy": s.policyIsEdited} {
		assert.Zero(t, s.readsDuring(func() {
			change()
			s.passTime(1)
		}), name)
	}
}

// BenchmarkOneTenantsChange gives what a protection that comes and goes, and an edit of a policy, cost together.
func BenchmarkOneTenantsChange(b *testing.B) {
	for _, tenants := range []int{50, 500} {
		b.Run(fmt.Sprint(tenants), func(b *testing.B) {
			s := crowdedScene(b, tenants, true)
			s.awaitMetric(float64(tenants), "lapse_policy_ready")
			first := s.templateReads()
			var cpu, idling time.Duration
			for b.Loop() {
				_, before := s.usage()
				began := time.Now()
				s.protectionComesAndGoes()
				s.policyIsEdited()
				_, after := s.usage()
				time.Sleep(time.Since(began)) // an idle lapse renews its watches too
				_, idle := s.usage()
				cpu, idling = cpu+after-before, idling+idle-after
			}
			b.ReportMetric(float64(cpu.Milliseconds())/float64(b.N), "ms-CPU")
			b.ReportMetric(float64(idling.Milliseconds())/float64(b.N), "ms-CPU-as-long-after")
			b.ReportMetric(s.templateReads().lists-first.lists, "neighbours'-lists")
			b.ReportMetric(s.readsDuring(func() {
				s.protectionComesAndGoes()
				s.policyIsEdited()
			}).gets, "neighbours'-GETs")
		})
	}
}

// churn changes the Namespace five times a second, until the function that it returns is called.
func (s *scene) churn(namespace object, change func(round int) string) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var churning sync.WaitGroup
	churning.Go(func() {
		for round := 0; wake.Sleep(ctx, clock.RealClock{}, 200*time.Millisecond); round++ {
			assert.NoError(s, patchMetadata(s.Context(), namespace, change(round)))
		}
	})
	return func() {
		cancel()
		churning.Wait()
	}
}

func TestABusyNamespaceHoldsUpNoPolicyAndIsListedOnlyForWhatThePolicyReads(t *testing.T) {
	s := clusterPolicyScene(t, "podtemplates", "configmaps")
	busy, quiet := s.otherNamespace("labels: {stage: preview}"), s.otherNamespace("labels: {stage: preview}")
	s.template("stays", in(busy), doomed, "annotations: {stay: 'true'}")
	policy := s.clusterPolicy(unique("previews"), "match: {resources: [podtemplates], selector: {matchLabels: {class: doomed}}, namespaceSelector: {matchLabels: {stage: preview}}}",
		atOnce, condition("!has(object.metadata.annotations) && namespaceObject.metadata.?annotations.hold.orValue('') == ''"), "limits: {maxDeletes: 1000}")
	s.patch(busy, annotation("other", "any"))
	s.start()
	s.awaitCount(policy, "ConditionFalse", 1)
	goesOn := func() {
		s.passTime(2)
		s.requireDeleted(s.template(unique("due"), in(quiet), doomed))
	}

	before := s.templateReads()
	stop := s.churn(busy, func(round int) string {
		return fmt.Sprintf("annotations: {heartbeat: '%d'}, labels: {round: '%[1]d'}", round)
	})
	goesOn()
	s.requireDeleted(s.template("due", in(busy), doomed))
	stop()
	assert.InDelta(t, before.lists, s.templateReads().lists, 0)

	// What the policy does read costs a list of that one Namespace, twice a second at most.
	began := time.Now()
	stop = s.churn(busy, func(round int) string { return fmt.Sprintf("labels: {stage: stage-%d}", round) })
	goesOn()
	stop()
	lists := s.templateReads().lists - before.lists
	assert.Positive(t, lists)
	assert.LessOrEqual(t, lists, 6+2*time.Since(began).Seconds())
}
