package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// unusedBy is the context and the condition of a policy for ConfigMaps that have no namesake of the resource.
// Both fallbacks would delete, were they taken after a failure.
func unusedBy(resource string) string {
	return fmt.Sprintf(`context: [{name: users, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/%s", jmesPath: "items[].metadata.name", default: []}}], `, resource) +
		all("{key: '{{ target.metadata.name }}', operator: AnyNotIn, value: '{{ users || `[]` }}'}")
}

// lookupsOf leaves out the lists of protected objects.
func lookupsOf(resource string) filter {
	return func(r request) bool { return sent(http.MethodGet, "/"+resource)(r) && !r.query.Has("labelSelector") }
}

func (s *scene) pod(name string, metadata ...string) object {
	s.Helper()
	return s.apply(manifest("v1", "Pod", name, "spec: {"+containers+"}", metadata...))
}

func TestALookupThatReadsTheObjectIsMadeForEachObject(t *testing.T) {
	for kind, fields := range map[string][]string{
		"CleanupPolicy": {cleanupDoomed, all(`{key: "{{ user }}", operator: Equals, value: none}`), `context: [{name: user, apiCall: {default: none,
			urlPath: "/api/v1/namespaces/{{ request.namespace }}/pods/{{ target.data.user }}", jmesPath: metadata.name}}]`},
		"NamespacedDeletingPolicy": {deleteDoomed, condition("resource.Get('v1', 'pods', object.data.user) == null")},
	} {
		t.Run(kind, func(t *testing.T) {
			s := kyvernoScene(t, "configmaps")
			s.grant("get", "pods")
			s.pod("alive")
			first, used, last := s.withData("a", "user: gone", doomed), s.withData("b", "user: alive", doomed), s.withData("c", "user: lost", doomed)
			steering := s.withData("d", `user: "../pods/gone"`, doomed)
			policy := s.missedItsTick(s.apply(manifest(versionOf(kind), kind, "unused", spec(append(fields, nightly())...))))
			s.start()
			s.requireDeleted(first, last)
			assert.NotContains(t, readiness(s.awaitCatchUp(policy)).Message, "..")
			assert.Contains(t, s.awaitReason(policy, "EvaluationError"), "/d: ")
			s.requirePresent(used, steering)
		})
	}
}

func TestAFailedLookupDeletesNothingAndShowsInStatus(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	s.grant("list", "services", "endpoints")
	s.grant("get", "pods")
	proxy := s.throughProxy()
	proxy.inject(lookupsOf("services"), hang)
	heal := proxy.inject(lookupsOf("endpoints"), answer(http.StatusInternalServerError, ""))
	proxy.inject(sent(http.MethodGet, "/pods/user"), answer(http.StatusNotFound, ""))
	o := s.configMap("subject", doomed)
	policies := map[object]string{
		s.cleanupPolicy("forbidden", everySecond, cleanupDoomed, unusedBy("pods")):                                          "the lookup of pods fails: lapse is forbidden to list them: grant list",
		s.cleanupPolicy("unknown", everySecond, cleanupDoomed, unusedBy("widgets")):                                         "the lookup of widgets fails: the cluster does not serve it",
		s.cleanupPolicy("failing", `schedule: "*/5 * * * * * *"`, cleanupDoomed, unusedBy("endpoints")):                     "the lookup of endpoints fails: the API server fails",
		s.missedItsTick(s.cleanupPolicy("silent", nightly(), cleanupDoomed, unusedBy("services"))):                          "no answer within 5s",
		s.deletingPolicy("absorbed", everySecond, deleteDoomed, condition("size(resource.List('v1', 'pods')) > 0 || true")): "forbidden to list",
		s.deletingPolicy("lost-route", everySecond, deleteDoomed, condition("resource.Get('v1', 'pods', 'user') == null")):  `answers "Not Found"`,
	}
	s.start()
	for policy, message := range policies {
		assert.Contains(t, s.awaitReason(policy, "EvaluationError"), message)
	}
	s.requirePresent(o)
	heal()
	s.requireDeleted(o)
	assert.Equal(t, "CleanupPolicy/"+s.namespace+"/failing", s.auditOf(o)[0].Rule)
}

func TestARunIsRepeatedAfterALookupFailsOnce(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	s.grant("list", "services")
	proxy, lookups := s.throughProxy(), lookupsOf("services")
	proxy.inject(lookups, func(response http.ResponseWriter, r *http.Request, pass func()) {
		if len(proxy.seen(lookups)) > 1 {
			pass()
		} else {
			answer(http.StatusServiceUnavailable, "")(response, r, pass)
		}
	})
	s.configMaps(50, asDoomed)
	s.missedItsTick(s.cleanupPolicy("nightly", nightly(), cleanupDoomed, unusedBy("services")))
	s.start()
	s.until("all are gone", func() bool { return len(s.configMapsLeft()) == 0 })
	assert.Less(t, len(proxy.seen(lookups)), 10, "the objects of a run share a lookup")
}

func TestAScanThatOutlastsTheNextTickStillEndsItsRun(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	s.grant("list", "services")
	s.throughProxy().inject(lookupsOf("services"), func(_ http.ResponseWriter, _ *http.Request, pass func()) {
		<-time.After(2500 * time.Millisecond)
		pass()
	})
	o := s.configMap("subject", doomed)
	policy := s.cleanupPolicy("slow", `schedule: "*/2 * * * * * *"`, cleanupDoomed, unusedBy("services"))
	s.start("--max-deletes=10") // a breaker waits for a whole run
	s.requireDeleted(o)
	s.awaitCatchUp(policy)
}

func TestAnOldLookupIsRepeatedBeforeTheDelete(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	s.grant("list", "pods")
	objects := []object{s.configMap("a", doomed), s.configMap("b", doomed), s.configMap("c", doomed)}
	policy := s.missedItsTick(s.cleanupPolicy("unused", nightly(), cleanupDoomed, unusedBy("pods")))
	s.start("--delete-rate=0.16", "--delete-burst=1") // the second token comes after 6.25 seconds
	first := s.awaitLine("the first deletion", func(line harness.Line) bool { return line.Outcome == "deleted" })
	objects = slices.DeleteFunc(objects, func(o object) bool { return o.GetName() == first.Name })
	s.pod(objects[0].GetName())
	s.requireDeleted(objects[1])
	s.awaitCatchUp(policy)
	s.requirePresent(objects[0])
}

func TestALookupStaysInItsNamespaceAndReadsNoSecretsData(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	s.grant(reading, "secrets", "pods")
	proxy := s.throughProxy()
	s.apply(manifest("v1", "Secret", "used", "stringData: {key: hunter2}", annotation(corev1.LastAppliedConfigAnnotation, "hunter2")))
	used, unused := s.withData("used", "from: default", doomed), s.withData("unused", "from: default", doomed)
	s.start()
	for policy, message := range map[object]string{
		s.cleanupPolicy("everywhere", everySecond, cleanupDoomed, "context: [{name: pods, apiCall: {urlPath: /api/v1/pods}}]"): "nothing outside its namespace",
		s.cleanupPolicy("data", everySecond, cleanupDoomed, "context: [{name: keys, apiCall: {urlPath: /api/v1/namespaces/"+s.namespace+
			"/secrets, jmesPath: 'items[].data'}}]"): "only the metadata of Secrets",
	} {
		assert.Contains(t, s.awaitReason(policy, "InvalidPolicy"), message)
	}
	for policy, message := range map[object]string{
		s.cleanupPolicy("elsewhere", everySecond, cleanupDoomed, strings.Replace(unusedBy("pods"), "request.namespace", "target.data.from", 1)): "nothing outside its namespace",
		s.deletingPolicy("data", everySecond, deleteDoomed, condition("!has(resource.Get('v1', 'secrets', 'used').data)")):                      "only the metadata of Secrets",
	} {
		assert.Contains(t, s.awaitReason(policy, "EvaluationError"), message)
	}
	s.awaitRun(s.deletingPolicy("peek", everySecond, deleteDoomed, condition("json.marshal(resource.List('v1', 'secrets')).matches('hunter2|aHVudGVyMg')")))
	s.requirePresent(used, unused)

	policy := s.cleanupPolicy("names", everySecond, cleanupDoomed, unusedBy("secrets"))
	s.requireDeleted(unused)
	s.awaitRun(policy)
	s.requirePresent(used)
	for _, r := range s.awaitRequests(1, sent(http.MethodGet, s.namespace+"/secrets")) {
		assert.Contains(t, r.accept, "as=PartialObjectMetadata")
	}
	assert.Empty(t, proxy.seen(sent(http.MethodGet, "/default/pods")))
}

func TestALookupPastItsSizeLimitFails(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	s.configMaps(17, func(configMap *corev1.ConfigMap) {
		configMap.Data = map[string]string{"filler": strings.Repeat("x", 1_000_000)}
	})
	o := s.configMap("subject", doomed)
	policy := s.missedItsTick(s.deletingPolicy("large", nightly(), deleteDoomed, condition("size(resource.List('v1', 'configmaps').items) > 0")))
	s.start()
	require.Contains(t, s.awaitReason(policy, "EvaluationError"), "larger than 16 MiB")
	s.requirePresent(o)
}
