package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

func TestAPolicysRateHoldsUpNoWorkerAndNoOtherRule(t *testing.T) {
	const count, rate = 24, 4
	s := policyScene(t, "configmaps", "secrets")
	proxy := s.throughProxy()
	s.configMaps(count-1, asDoomed)
	s.policy("slow", doomedConfigMaps, atOnce, "limits: {deletesPerSecond: 4}")
	s.policy("slowest", "match: {resources: [secrets]}", atOnce, "limits: {deletesPerSecond: 1}")
	for range 100 {
		s.secret(unique("filler"))
	}
	last := s.configMap("last", doomed)
	began := time.Now()
	s.start("--workers=1")
	s.until("the slowest policy's objects are taking turns", func() bool { return s.metric("lapse_objects_deleted_total", `resource="secrets"`) >= 3 })
	both := s.secret("also-labelled", ttl("2s"))
	s.requireDeleted(both, last)
	assert.Equal(t, "ttl-label", s.auditOf(both)[0].Rule)
	s.awaitMetric(count, "lapse_objects_deleted_total", `resource="configmaps"`)
	for i, r := range proxy.seen(func(r request) bool { return r.verb == http.MethodDelete && strings.Contains(r.path, "/configmaps/") }) {
		assert.LessOrEqual(t, float64(i+1), rate+rate*r.at.Sub(began).Seconds())
	}
}

func TestABreakerDeletesNoneOfTooManyUntilThePolicyIsEdited(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.configMaps(11, asDoomed)
	s.configMap("not-counted", `labels: {class: doomed, lapse.dev/protect: "true"}`)
	policy := s.policy("typo", doomedConfigMaps, atOnce, "limits: {maxDeletes: 10}")
	s.start()
	assert.Contains(t, s.awaitReason(policy, "LimitReached"), "11 objects are due and 0 were deleted within 1h0m0s, which passes the limit of 10")
	s.awaitEvent(policy, "LimitReached")
	s.awaitMetric(11, "lapse_objects_protected", `reason="LimitReached"`)
	s.requireDeleted(s.configMap("by-its-label", `labels: {class: doomed, cleanup.kyverno.io/ttl: 1s}`))

	// Neither a crash nor fewer objects reset it.
	s.lapse.Kill()
	s.remove(s.configMap(numbered(0)))
	s.start()
	s.awaitMetric(10, "lapse_objects_protected", `reason="LimitReached"`)
	assert.Len(t, s.configMapsLeft(), 11)

	policy = s.policy("typo", doomedConfigMaps, atOnce, "limits: {maxDeletes: 10, per: 2h}")
	s.awaitStatus(policy, "has deleted them", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == 10 })
	s.awaitReason(policy, "Active")
}

func TestABreakerRemembersDeletionsThatACrashLeftUnreported(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	policy := s.policy("limited", doomedConfigMaps, atOnce)
	s.start("--max-deletes=3")
	s.awaitReason(policy, "Active")
	s.requireDeleted(s.configMap("first", doomed), s.configMap("second", doomed))
	// lapse dies with the third DELETE accepted and unanswered.
	accepted := make(chan error)
	proxy.inject(sent(http.MethodDelete, "/third"), func(_ http.ResponseWriter, r *http.Request, _ func()) {
		accepted <- cluster.Clientset.CoreV1().ConfigMaps(s.namespace).Delete(t.Context(), "third", metav1.DeleteOptions{})
		<-r.Context().Done()
	})
	s.configMap("third", doomed)
	s.awaitRequests(1, sent(http.MethodDelete, "/third"))
	require.NoError(t, <-accepted)
	s.lapse.Kill()

	fourth := s.configMap("fourth", doomed)
	s.start("--max-deletes=3")
	s.requireKept(fourth, "LimitReached")
	assert.Contains(t, s.awaitReason(policy, "LimitReached"), "1 objects are due and 3 were deleted")
}

func TestABreakerLetsExactlyItsLimitPassAcrossACleanRestart(t *testing.T) {
	const count = 40
	s := policyScene(t, "configmaps")
	s.configMaps(count, asDoomed)
	policy := s.policy("exact", doomedConfigMaps, atOnce, "limits: {maxDeletes: 40}")
	s.start("--delete-rate=0.001", "--delete-burst=5")
	s.awaitMetric(5, "lapse_objects_deleted_total")
	require.NoError(t, s.lapse.Stop())
	s.start()
	s.awaitStatus(policy, "has deleted all", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == count })
	s.requireKept(s.configMap("one-more", doomed), "LimitReached")
}

func TestDeletionsLeaveTheBreakersWindow(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.policy("windowed", doomedConfigMaps, atOnce, "limits: {maxDeletes: 1, per: 1s}")
	s.start()
	s.requireDeleted(s.configMap("first", doomed))
	s.passTime(4)
	s.requireDeleted(s.configMap("second", doomed))
}

func TestABreakerCountsOnlyOnceEveryResourceIsListed(t *testing.T) {
	s := policyScene(t, "configmaps", "secrets")
	o := s.configMap("listed-first", doomed)
	s.secret("listed-late", doomed)
	release := s.throughProxy().holdUp(readsOf(s.namespace + "/secrets"))
	policy := s.policy("both", "match: {resources: [cm, secrets], selector: {matchLabels: {class: doomed}}}", atOnce, "limits: {maxDeletes: 1}")
	s.start()
	s.until("lapse has judged the first", func() bool { return s.metric("lapse_objects_protected")+s.metric("lapse_objects_deleted_total") > 0 })
	release()
	s.awaitReason(policy, "LimitReached")
	s.requirePresent(o)
}

func TestABreakerThatCannotBeStoredDeletesNothing(t *testing.T) {
	s := policyScene(t, "configmaps")
	heal := s.throughProxy().inject(sent(http.MethodPatch, "/status"), answer(http.StatusForbidden, ""))
	s.policy("limited", doomedConfigMaps, atOnce, "limits: {maxDeletes: 5}")
	o := s.configMap("due", doomed)
	s.start()
	s.awaitLog("cannot write the status of policies")
	s.passTime(2)
	s.requirePresent(o)
	heal()
	s.requireDeleted(o)
}

func TestALimitThatWaitsForTheListOfAnotherNamespaceLetsGoOnceThatIsRead(t *testing.T) {
	s := newScene(t, "configmaps").withClusterKyverno()
	proxy, slow := s.throughProxy(), s.otherNamespace()
	o := s.configMap("waiting", doomed)
	policy := s.missedItsTick(s.removeAtEnd(s.apply(manifest(deletingVersion, "DeletingPolicy", "scans", spec(nightly(), deleteDoomed, condition("time.now() > timestamp(0)"))))))
	scan := func(r request) bool {
		return sent(http.MethodGet, slow.GetName()+"/configmaps")(r) && r.query.Get("labelSelector") == "class=doomed"
	}
	release := proxy.holdUp(scan)
	s.start("--max-deletes=5")
	s.awaitRequests(1, scan)
	s.passTime(3)
	s.requirePresent(o)
	release()
	s.requireDeleted(o)
	s.awaitCatchUp(policy)
}

func TestAStatusWriteThatHangsHoldsUpNoWorker(t *testing.T) {
	s := policyScene(t, "configmaps")
	isStatus := sent(http.MethodPatch, "/status")
	release := s.throughProxy().holdUp(isStatus)
	s.configMaps(30, asDoomed)
	s.policy("limited", doomedConfigMaps, atOnce, "limits: {maxDeletes: 100}")
	s.start("--workers=1")
	// A worker that waited for the write would come to the labelled object only once lapse had given that write up.
	s.until("a labelled object has come and gone during one write of a reservation", func() bool {
		open := s.proxy.seen(func(r request) bool {
			return isStatus(r) && r.ctx.Err() == nil && strings.Contains(r.body, `"reserved"`)
		})
		if len(open) == 0 {
			return false
		}
		s.passTime(0)
		return open[0].ctx.Err() == nil
	})
	assert.Len(t, s.configMapsLeft(), 30)
	release()
	s.until("all have gone", func() bool { return len(s.configMapsLeft()) == 0 })
}
