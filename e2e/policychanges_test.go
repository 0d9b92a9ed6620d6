package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

func TestAChangeToAPolicyCancelsItsDeadlinesEvenThoseInAWorkersHands(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*scene, object){
		"edited":    func(s *scene, _ object) { s.policy("backlog", doomedConfigMaps, "expire: {after: 1h}") },
		"suspended": func(s *scene, _ object) { s.policy("backlog", doomedConfigMaps, atOnce, "suspend: true") },
		"broken":    func(s *scene, _ object) { s.policy("backlog", doomedConfigMaps, atOnce, condition("(")) },
		"deleted":   func(s *scene, policy object) { s.remove(policy) },
	} {
		t.Run(name, func(t *testing.T) {
			s := policyScene(t, "configmaps")
			proxy := s.throughProxy()
			s.configMaps(20, asDoomed)
			policy := s.policy("backlog", doomedConfigMaps, atOnce)
			s.start("--workers=2", "--delete-rate=0.3", "--delete-burst=1")
			s.awaitMetric(1, "lapse_objects_deleted_total")
			// With discovery down, no refresh can retire the rule: the watch on policies alone must do it.
			heal := proxy.inject(sent(http.MethodGet, "/api"), answer(http.StatusInternalServerError, ""))
			change(s, policy)
			s.passTime(0)
			assert.Len(t, s.configMapsLeft(), 19)
			heal()
			s.awaitMetric(map[bool]float64{true: 19}[name == "edited"], "lapse_heap_depth")
		})
	}
}

func TestAnEditSetsNewDeadlinesAndSuspensionEndsTheWatch(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.start()
	o := s.configMap("subject", doomed)
	s.awaitCount(s.policy("edited", doomedConfigMaps, "expire: {after: 1h}"), "NotYetDue", 1)
	s.awaitMetric(1, "lapse_heap_depth")
	s.awaitReason(s.policy("edited", doomedConfigMaps, atOnce, "suspend: true"), "Suspended")
	s.awaitMetric(0, "lapse_heap_depth")
	s.policy("edited", doomedConfigMaps, atOnce)
	s.requireDeleted(o)
	assert.EqualValues(t, 3, s.auditOf(o)[0].Generation)
}

func TestRelabellingANamespaceCancelsAndSetsDeadlines(t *testing.T) {
	for name, fields := range map[string][]string{
		"selector":  {"match: {resources: [cm], names: [subject], namespaceSelector: {matchLabels: {stage: preview}}}"},
		"exclusion": {doomedConfigMaps, "exclude: [{namespaceSelector: {matchLabels: {stage: live}}}]"},
		"condition": {doomedConfigMaps, condition("namespaceObject.metadata.labels.stage == 'preview'")},
	} {
		t.Run(name, func(t *testing.T) {
			s := clusterPolicyScene(t, "configmaps")
			proxy, promoted, demoted := s.throughProxy(), s.otherNamespace("labels: {stage: preview}"), s.otherNamespace("labels: {stage: live}")
			policy := s.clusterPolicy("previews", append(fields, atOnce)...)
			going := s.configMap("subject", in(demoted), doomed)
			s.start("--delete-rate=0.5", "--delete-burst=1")
			s.awaitReason(policy, "Active")

			s.passTime(0) // takes the token, so that the next object waits in a worker's hands
			staying := s.configMap("subject", in(promoted), doomed)
			s.awaitMetric(2, "lapse_timer_lateness_seconds_count")
			release := proxy.holdUp(sent(http.MethodGet, "/configmaps")) // the stamp alone must do it
			s.patch(promoted, "labels: {stage: live}")
			s.patch(demoted, "labels: {stage: preview}")
			s.passTime(0)
			s.requirePresent(staying, going)

			release()
			s.requireDeleted(going)
			s.requirePresent(staying)
		})
	}
}

func TestAPolicyWithASelectorOnNamespacesServesThoseThatComeLater(t *testing.T) {
	s := clusterPolicyScene(t, "secrets")
	s.scope = nil
	proxy := s.throughProxy()
	policy := s.clusterPolicy("previews", "match: {resources: [secrets], namespaceSelector: {matchLabels: {stage: later}}}", atOnce)
	s.start()
	s.awaitReason(policy, "Active")
	// The object arrives before its Namespace does.
	heal := proxy.inject(readsOf("namespaces"), hang)
	proxy.cut(readsOf("namespaces"))
	o := s.secret("subject", in(s.apply(namespaceManifest(unique("later"), "labels: {stage: later}"))))
	s.awaitCount(policy, "Unknown", 1)
	heal()
	proxy.cut(readsOf("namespaces"))
	s.requireDeleted(o)
}

func TestPoliciesPauseWhileTheirWatchIsDownAndLabelsGoOn(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	s.start()
	kept := s.policy("kept", `match: {resources: [cm], names: [due]}`, atOnce)
	withdrawn := s.policy("withdrawn", `match: {resources: [cm], names: [spared]}`, atOnce)
	s.awaitReason(kept, "Active")
	s.awaitReason(withdrawn, "Active")
	heal := proxy.inject(readsOf("expirypolicies"), answer(http.StatusInternalServerError, ""))
	proxy.cut(readsOf("expirypolicies"))
	assert.Contains(t, s.awaitReason(kept, "Unknown"), "cannot watch expirypolicies")
	s.remove(withdrawn)
	due, spared := s.configMap("due"), s.configMap("spared")
	s.requireKept(due, "Unknown")
	s.requireKept(spared, "Unknown")
	s.passTime(0)

	heal()
	s.requireDeleted(due)
	s.awaitMetric(0, "lapse_objects_protected")
	s.requirePresent(spared)
}

func TestPoliciesShareOneWatchThatWidensAndStops(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	s.start()
	awaitWatch := func(want ...string) {
		t.Helper()
		s.until(fmt.Sprint("the open watches are ", want), func() bool {
			var open []string
			for _, r := range proxy.seen(sent("WATCH", s.namespace+"/configmaps")) {
				if r.ctx.Err() == nil {
					open = append(open, fmt.Sprintf("%s bodies=%t", r.query.Get("labelSelector"), !strings.Contains(r.accept, "PartialObjectMetadata")))
				}
			}
			return slices.Equal(want, open)
		})
	}
	const later = "expire: {after: 1h}"
	o := s.configMap("subject", "labels: {team: a, class: x}")
	first := s.policy("first", "match: {resources: [cm], selector: {matchLabels: {team: a, class: x}}}", later, condition("object.metadata.name != ''"))
	awaitWatch("class=x,team=a bodies=false")
	second := s.policy("second", "match: {resources: [cm], selector: {matchLabels: {team: a, class: z}}}", later)
	awaitWatch("team=a bodies=false")
	third := s.policy("third", "match: {resources: [cm]}", later, condition("has(object.data)"))
	awaitWatch(" bodies=true")
	s.awaitCount(third, "ConditionFalse", 1)
	s.awaitMetric(1, "lapse_heap_depth")
	s.remove(third)
	s.remove(second)
	awaitWatch("class=x,team=a bodies=false")
	s.remove(first)
	awaitWatch()
	s.awaitMetric(0, "lapse_heap_depth")
	s.requirePresent(o)
}

func TestAPolicyReadsBodiesAsProtobufAndAnEditOfItsDeadlineListsNothing(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	s.start()
	subject, spared := s.withData("subject", "state: done", doomed), s.withData("spared", "state: busy", doomed)
	done := condition("object.data.state == 'done'")
	s.awaitCount(s.policy("edited", doomedConfigMaps, done, "expire: {after: 1h}"), "NotYetDue", 1)
	lists := func() []request {
		return proxy.seen(func(r request) bool { return readsOf(s.namespace+"/configmaps")(r) && !renewsAWatch(r) })
	}
	before := lists()
	assert.Equal(t, "application/vnd.kubernetes.protobuf,application/json", before[len(before)-1].accept)
	s.policy("edited", doomedConfigMaps, done, atOnce, "limits: {maxDeletes: 5}")
	s.requireDeleted(subject)
	s.passTime(0)
	s.requirePresent(spared)
	assert.Len(t, lists(), len(before))
}

func TestStatusWritesAreCoalesced(t *testing.T) {
	const count = 200
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	policy := s.policy("many", doomedConfigMaps, atOnce)
	s.start()
	s.configMaps(count, asDoomed)
	s.awaitStatus(policy, "has counted all", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == count && status.Matched == 0 })
	writes := proxy.seen(sent(http.MethodPatch, "/status"))
	for i := 1; i < len(writes); i++ {
		assert.GreaterOrEqual(t, writes[i].at.Sub(writes[i-1].at).Seconds(), 1.0)
	}
	s.passTime(3)
	require.Len(t, proxy.seen(sent(http.MethodPatch, "/status")), len(writes), "an idle policy is not written")
}
