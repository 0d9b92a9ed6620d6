package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

func TestACRDThatComesAndGoesExpiresEachTimeOnOneVersion(t *testing.T) {
	const group = "again.example.com"
	s := newScene(t, "configmaps", "widgets."+group)
	s.grant("list,watch", "customresourcedefinitions.apiextensions.k8s.io")
	proxy := s.throughProxy()
	s.start("--discovery-interval=1h") // so only the cue from the CRD can do it
	for range 2 {
		definition := s.definition(group, "Namespaced")
		s.requireDeleted(s.apply(manifest(group+"/v1beta1", "Widget", "widget", "", ttl("1s"))))
		s.remove(definition)
		s.until("lapse has let go of widgets", func() bool {
			_, metrics := s.fetch("/metrics")
			return !strings.Contains(metrics, `lapse_watch_healthy{resource="widgets.`+group)
		})
	}
	assert.Len(t, s.lapse.Audit(), 2)
	assert.Empty(t, proxy.seen(func(r request) bool { return strings.Contains(r.path, group+"/v1beta1") }))
	assert.Empty(t, s.complaints())
}

func TestAMissingWatchRightIsNamedOnceAndCanBeGrantedWithoutARestart(t *testing.T) {
	s := parallelScene(t, "secrets")
	s.grant("get,list,delete", "configmaps")
	o := s.configMap("due", expired)
	s.start("--discovery-interval=1s")
	s.requireDeleted(s.secret("marker", ttl("3s")))
	s.requirePresent(o)
	require.Len(t, s.complaints(), 1)
	assert.Equal(t, "cannot watch configmaps: grant watch with a ClusterRole labelled lapse.dev/aggregate-to-controller=true", s.complaints()[0].Msg)
	s.awaitMetric(1, "lapse_resource_uncovered", `resource="configmaps"`, `reason="MissingRight"`)

	s.grant("watch", "configmaps")
	s.requireDeleted(o)
	s.awaitMetric(0, "lapse_resource_uncovered")
}

func TestWithdrawnRightsDropTheirDeadlines(t *testing.T) {
	s := parallelScene(t, "secrets")
	binding := s.grant(deleting, "configmaps")
	s.configMap("later", ttl("1h"))
	s.configMap("held", protectedExpired)
	s.start("--ttlReconciliationInterval=1s")
	s.awaitMetric(1, "lapse_objects_protected")
	s.awaitMetric(1, "lapse_heap_depth")
	s.remove(binding)
	for _, name := range []string{"lapse_heap_depth", "lapse_objects_protected", "lapse_objects_tracked"} {
		s.awaitMetric(0, name)
	}
	assert.Contains(t, s.awaitLog("cannot be listed").Resources, "pods")
}

func TestRolesInTheChosenNamespacesAreEnough(t *testing.T) {
	s := parallelScene(t)
	other := s.otherNamespace()
	for _, namespace := range s.scope {
		s.grantIn(namespace, deleting, "configmaps")
	}
	s.start()
	s.requireDeleted(s.configMap("here", expired), s.configMap("there", in(other), expired))
	assert.Empty(t, s.complaints())
}

func TestAnIdleRoundReviewsNoRightAndListsNothing(t *testing.T) {
	s := newScene(t, "*.*")
	s.scope = nil
	proxy := s.throughProxy()
	s.start("--discovery-interval=1s", "--dry-run")
	costly := func(r request) bool {
		return r.path != "/api" && r.path != "/apis" && !strings.HasSuffix(r.path, "rulesreviews") && !renewsAWatch(r)
	}
	rounds := sent(http.MethodPost, "/selfsubjectrulesreviews")
	s.awaitRequests(len(proxy.seen(rounds))+2, rounds)
	before := len(proxy.seen(costly))
	s.awaitRequests(len(proxy.seen(rounds))+3, rounds)
	assert.Empty(t, proxy.seen(costly)[before:])
	assert.Empty(t, proxy.seen(func(r request) bool { return strings.HasPrefix(r.path, "/apis/events.k8s.io") }), "Events are watched once")
	if streamsLists(t) {
		assert.Empty(t, proxy.seen(func(r request) bool { return r.verb == http.MethodGet && r.query.Has("labelSelector") }))
	}
}

func TestWithoutStreamingListsTheListIsPaged(t *testing.T) {
	const count = 2100
	s := newScene(t, "configmaps")
	s.configMaps(count, withTTL("1000h"))
	last := s.configMap("on-the-last-page", expired)
	proxy := s.throughProxy()
	proxy.inject(func(r request) bool { return r.query.Has("sendInitialEvents") }, answer(http.StatusUnprocessableEntity, ""))
	s.start()
	s.requireDeleted(last)
	s.awaitMetric(count, "lapse_objects_tracked")
	s.passTime(0)

	pages := slices.DeleteFunc(proxy.seen(sent(http.MethodGet, "/configmaps")), func(r request) bool { return r.query.Get("labelSelector") != decide.TTLLabel })
	require.Len(t, pages, 2)
	assert.True(t, pages[0].query.Has("limit") && !pages[0].query.Has("resourceVersion") && pages[1].query.Has("continue"))
	assert.Empty(t, s.complaints())
}

func TestChangesDuringAGapInTheWatchAreCaughtUp(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	removed, shortened, replaced := s.configMap("removed", ttl("1h")), s.configMap("shortened", ttl("1h")), s.configMap("replaced", protectedExpired)
	old, invalid := s.yesterdaysConfigMap("old"), s.configMap("invalid", ttl("30"))
	s.start()
	s.requireKept(replaced, "Protected")
	heal := proxy.inject(readsOf("configmaps"), answer(http.StatusGone, ""))
	proxy.cut(readsOf("configmaps"))
	s.awaitMetric(0, "lapse_watch_healthy", `resource="configmaps"`)
	s.remove(removed)
	s.patch(shortened, expired)
	s.remove(replaced)
	replacement := s.configMap("replaced", expired)
	s.patch(old, ttl("2h"))
	heal()

	s.requireDeleted(shortened, replacement)
	s.awaitEvent(old, "RelabelGrace")
	s.awaitMetric(1, "lapse_heap_depth")
	s.awaitMetric(2, "lapse_objects_tracked")
	s.awaitMetric(0, "lapse_objects_protected")
	s.requirePresent(old, invalid)
	aboutObjects := slices.DeleteFunc(s.complaints(), func(line harness.Line) bool { return line.UID == "" })
	assert.Len(t, aboutObjects, 2, "one for the grace, and one for the invalid value")
}

func TestABrokenCustomResourceDoesNotStallTheRest(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fault{"403": answer(http.StatusForbidden, ""), "500": answer(http.StatusInternalServerError, ""), "hang": hang} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps")
			custom := s.ownGadgets("Namespaced")
			s.grant(deleting, custom.resource)
			heal := s.throughProxy().breakReads(custom.requests, fault)
			o := custom.create("due", expired)
			s.start()
			s.passTime(2)
			s.awaitMetric(1, "lapse_resource_uncovered", `resource="`+custom.resource+`"`)
			status, _ := s.fetch("/readyz")
			assert.Equal(t, http.StatusOK, status)
			require.Len(t, s.complaints(), 1)
			assert.Contains(t, s.complaints()[0].Msg, "cannot watch "+custom.resource)

			heal()
			s.requireDeleted(o)
		})
	}
}

func TestABuiltInResourceThatIsPlainlyRefusedIsReportedAndHoldsNoLabel(t *testing.T) {
	s := parallelScene(t, "configmaps", "secrets")
	heal := s.throughProxy().breakReads(readsOf("secrets"), answerStatus(metav1.Status{
		Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: "secrets is forbidden",
	}))
	secret := s.secret("due", expired)
	s.start()
	s.passTime(2)
	s.awaitMetric(1, "lapse_resource_uncovered", `resource="secrets"`)
	require.Len(t, s.complaints(), 1)
	assert.Contains(t, s.complaints()[0].Msg, "cannot watch secrets")
	heal()
	s.requireDeleted(secret)
}

func TestAnAPIServiceWithNoBackendHoldsBackOnlyNamespaces(t *testing.T) {
	const group = "broken.example.com"
	s := newScene(t, "configmaps", "namespaces", "widgets."+group)
	namespace := s.otherNamespace()
	service := s.removeAtEnd(s.apply(manifest("apiregistration.k8s.io/v1", "APIService", "v1."+group, "spec: {group: "+group+
		", version: v1, groupPriorityMinimum: 1000, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: "+s.namespace+", name: none}}")))
	s.start("--discovery-interval=1s")
	s.awaitMetric(1, "lapse_resource_uncovered", `resource="*.`+group+`"`, `reason="DiscoveryFailed"`)
	s.patch(namespace, expired)
	assert.Contains(t, s.requireKept(namespace, "Unknown").Detail, group)
	s.passTime(2)
	assert.Len(t, s.complaints(), 1)

	s.remove(service)
	s.awaitAudit(namespace, "deleted", "Expired")
}

func TestDeadlinesHoldWhileDiscoveryFails(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	s.start("--discovery-interval=1s")
	for _, status := range []int{http.StatusInternalServerError, http.StatusNotFound} {
		heal := proxy.inject(sent(http.MethodGet, "/api"), answer(status, ""))
		s.passTime(3)
		heal()
	}
	require.Len(t, s.complaints(), 1)
	s.awaitLog("answers again")
}

// A cloud's webhook authorizer grants rights that no rules review shows.
func TestRightsThatTheRulesReviewCannotListAreFoundAndRecheckedFewAtATime(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	rounds, reviews := sent(http.MethodPost, "/selfsubjectrulesreviews"), sent(http.MethodPost, "/selfsubjectaccessreviews")
	proxy.inject(rounds, func(response http.ResponseWriter, _ *http.Request, _ func()) {
		response.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(response, `{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "status": {"incomplete": true}}`)
	})
	s.start("--discovery-interval=1s")
	s.passTime(0)
	first := len(proxy.seen(reviews))
	s.awaitRequests(len(proxy.seen(rounds))+3, rounds)
	later := len(proxy.seen(reviews)) - first
	assert.Positive(t, later)
	assert.Less(t, later, first/2)
}

func TestDeletionStartsUnaidedAfterHalfAMinuteWithoutDiscovery(t *testing.T) {
	s := parallelScene(t, "configmaps")
	discovery := func(r request) bool { return r.path == "/api" || r.path == "/apis" }
	heal := s.throughProxy().inject(discovery, answer(http.StatusServiceUnavailable, ""))
	o := s.configMap("due", expired)
	s.launch()
	first := s.awaitRequests(1, discovery)[0].at
	s.until("half a minute has passed", func() bool { return time.Since(first) > 30*time.Second })
	heal()
	s.requireDeleted(o)
	assert.Len(t, s.complaints(), 1)
}
