package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

func TestAFailedDeleteIsRetriedWithBackoffHoweverBusyTheObject(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	o := s.configMap("failing", expired)
	heal := proxy.inject(deleteOf(o), answer(http.StatusInternalServerError, ""))
	s.start()
	s.until("the fourth attempt", func() bool {
		s.patch(o, annotation("touched", time.Now().String()))
		return len(proxy.seen(deleteOf(o))) >= 4
	})
	attempts := proxy.seen(deleteOf(o))
	for i, least := range []time.Duration{250 * time.Millisecond, 500 * time.Millisecond, time.Second} {
		assert.GreaterOrEqual(t, attempts[i+1].at.Sub(attempts[i].at), least)
	}
	s.awaitAudit(o, "failed", "ServerError")
	assert.GreaterOrEqual(t, s.metric("lapse_objects_failed_total", `reason="ServerError"`), 3.0)
	heal()
	s.requireDeleted(o)
	assert.Len(t, s.auditOf(o), 2)
}

func TestRetryAfterPausesThePoolAndTheVerdictIsTakenAgain(t *testing.T) {
	const pause = 4 * time.Second
	s := parallelScene(t, "configmaps", "leases.coordination.k8s.io")
	proxy, other := s.throughProxy(), s.otherNamespace()
	o := s.configMap("throttled", in(other), expired)
	heal := proxy.inject(deleteOf(o), answer(http.StatusTooManyRequests, "4"))
	s.start()
	first := s.awaitRequests(1, deleteOf(o))[0]
	heal()
	s.patch(other, protected)
	s.awaitAudit(o, "failed", "Throttled")
	lease := s.apply(manifest("coordination.k8s.io/v1", "Lease", "bystander", "", expired))
	s.requireDeleted(lease)
	assert.GreaterOrEqual(t, proxy.seen(deleteOf(lease))[0].at.Sub(first.at), pause)
	s.requireKept(o, "Protected")
	assert.Len(t, proxy.seen(deleteOf(o)), 1)
}

func TestAGroupWhoseDeletesHangOrAskForPatienceLeavesWorkersForTheRest(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fault{"hang": hang, "503": answer(http.StatusServiceUnavailable, "300")} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps", "leases.coordination.k8s.io")
			proxy := s.throughProxy()
			broken := func(r request) bool { return r.verb == http.MethodDelete && strings.Contains(r.path, "/configmaps/") }
			heal := proxy.inject(broken, fault)
			s.configMaps(40, withTTL("0"))
			s.start("--workers=4")
			s.awaitRequests(1, broken)
			s.requireDeleted(s.apply(manifest("coordination.k8s.io/v1", "Lease", "bystander", "", expired)))
			assert.LessOrEqual(t, len(proxy.seen(broken)), 3)
			heal()
			proxy.cut(broken)
		})
	}
}

func TestARefusalByAdmissionIsReportedAndRetried(t *testing.T) {
	s := parallelScene(t, "configmaps")
	name := unique("refuse")
	s.apply(manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", name, `spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [configmaps]}]},
		validations: [{expression: "false", message: frozen for the audit}]}`))
	binding := s.apply(manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", name, "spec: {policyName: "+name+
		", validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "+s.namespace+"}}}}"))
	s.until("the policy is in force", func() bool { return cluster.Client.Delete(t.Context(), s.configMap("probe")) != nil })
	s.start()
	o := s.configMap("frozen", expired)
	assert.Contains(t, s.awaitEvent(o, "Forbidden").Message, "frozen for the audit")
	s.remove(binding)
	s.requireDeleted(o)
}

func TestAnObjectThatSomeoneElseDeletedFirstIsNoFailure(t *testing.T) {
	s := parallelScene(t, "configmaps")
	o := s.configMap("contested", expired)
	release := s.throughProxy().holdUp(deleteOf(o))
	s.start()
	s.awaitRequests(1, deleteOf(o))
	s.remove(o)
	release()
	s.awaitAudit(o, "gone", "Expired")
	s.awaitMetric(0, "lapse_heap_depth")
	assert.Zero(t, s.metric("lapse_objects_failed_total")+s.metric("lapse_objects_deleted_total"))
}

func TestAFalse404DoesNotMakeLapseForgetTheObject(t *testing.T) {
	s := parallelScene(t, "configmaps")
	o := s.configMap("misrouted", expired)
	heal := s.throughProxy().inject(deleteOf(o), answer(http.StatusNotFound, ""))
	s.start()
	s.awaitAudit(o, "failed", "ServerError")
	heal()
	s.requireDeleted(o)
}

func TestABacklogWaitsInTheSchedulerAndCanBeCancelledThere(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.configMaps(30, withTTL("2020-01-01"))
	s.start("--workers=2", "--delete-rate=0.001", "--delete-burst=1")
	s.awaitMetric(1, "lapse_objects_deleted_total")
	s.awaitMetric(30-1-1, "lapse_heap_depth") // less the deleted, and the one that waits for a token
	for _, configMap := range s.configMapsLeft() {
		require.NoError(t, cluster.Client.Delete(t.Context(), &configMap))
	}
	s.awaitMetric(0, "lapse_heap_depth")
}

func TestABacklogHoldsUpNoFreshDeadlineNoOtherNamespaceAndNoOtherRule(t *testing.T) {
	s := policyScene(t, "configmaps")
	other := s.otherNamespace()
	s.configMaps(400, withTTL("2020-01-01"))
	s.start("--workers=4", "--delete-rate=2", "--delete-burst=8")
	s.awaitLine("the backlog to start", func(line harness.Line) bool { return line.Outcome == "deleted" })
	s.policy("old", doomedConfigMaps, `expire: {at: "timestamp('2020-01-01T00:00:00Z')"}`)
	s.requireDeleted(s.configMap("fresh", ttl("2s")), s.configMap("elsewhere", ttl("2020-01-01"), in(other)), s.configMap("by-policy", doomed))
	assert.Greater(t, len(s.configMapsLeft()), 200)
}

func TestAStopFinishesTheDeleteUnderWayAndStartsNoOther(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	s.configMaps(5, withTTL("0"))
	release := proxy.holdUp(sent(http.MethodDelete, ""))
	s.start("--workers=1")
	s.awaitRequests(1, sent(http.MethodDelete, ""))
	stopped := make(chan error)
	go func() { stopped <- s.lapse.Stop() }()
	s.awaitLog("stopping")
	release()
	require.NoError(t, <-stopped)
	assert.Len(t, s.configMapsLeft(), 4)
	require.Len(t, s.lapse.Audit(), 1)
	assert.Equal(t, "deleted", s.lapse.Audit()[0].Outcome)
}

func TestEventsForManyObjectsShareOneRateLimit(t *testing.T) {
	const count, rate, burst = 130, 10, 100
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	s.configMaps(count, withTTL("30"))
	began := time.Now()
	s.start()
	for i, r := range s.awaitRequests(count, sent(http.MethodPost, "/events")) {
		assert.LessOrEqual(t, float64(i+1), burst+rate*r.at.Sub(began).Seconds())
	}
	assert.Len(t, proxy.seen(sent(http.MethodPost, "/events")), count)
}
