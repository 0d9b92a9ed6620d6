package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// withHome gives lapse a namespace of its own with the rights that the chart grants there, and returns its name.
func (s *scene) withHome() string {
	s.Helper()
	home := s.apply(namespaceManifest(unique("home"))).GetName()
	s.grantIn(home, "get,list,watch,create,patch", "configmaps")
	s.grantIn(home, "get,update,create", "leases.coordination.k8s.io")
	s.environment = []string{"POD_NAMESPACE=" + home}
	return home
}

// replica returns the scene for a further process with the same account. It comes before throughProxy.
func (s *scene) replica() *scene {
	other := *s
	other.credentials = rest.CopyConfig(s.credentials)
	return &other
}

// elect starts the scene's lapse as the leader, and then the other's as a standby.
func (s *scene) elect(standby *scene, flags ...string) {
	s.Helper()
	flags = append(flags, "--leader-elect")
	s.launch(flags...)
	s.awaitLog("leading")
	standby.launch(flags...)
	standby.awaitLog("standing by")
}

func isDelete(r request) bool { return r.verb == http.MethodDelete }

func aboutLeases(r request) bool { return strings.Contains(r.path, "/leases") }

func TestAStandbyIsWarmDeletesNothingAndTakesOver(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Lapse){"SIGKILL": (*harness.Lapse).Kill, "SIGTERM": func(l *harness.Lapse) { _ = l.Stop() }} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps")
			s.withHome()
			standby := s.replica()
			proxy := standby.throughProxy()
			s.configMaps(20, withTTL("1h"))
			s.elect(standby)
			held := s.configMap("held", protectedExpired)
			s.requireKept(held, "Protected")
			s.passTime(1)
			standby.awaitMetric(21, "lapse_heap_depth")
			status, _ := standby.fetch("/readyz")
			assert.Equal(t, http.StatusOK, status)
			assert.Equal(t, []float64{1, 0}, []float64{s.metric("lapse_leader"), standby.metric("lapse_leader")})
			require.Empty(t, proxy.seen(isDelete))
			require.Empty(t, standby.lapse.Audit())

			lists := func(r request) bool { return readsOf("configmaps")(r) && !renewsAWatch(r) }
			reads := len(proxy.seen(lists))
			end(s.lapse)
			standby.requireDeleted(s.configMap("due", expired))
			standby.requireKept(held, "Protected")
			assert.Len(t, proxy.seen(lists), reads, "it had all that it needs")
			assert.Empty(t, standby.complaints())
		})
	}
}

func TestALeaderThatEndsGivesUpItsLease(t *testing.T) {
	s := parallelScene(t, "configmaps")
	home := s.withHome()
	s.start("--leader-elect")
	s.awaitLog("leading")
	require.NoError(t, s.lapse.Stop())
	lease, err := cluster.Clientset.CoordinationV1().Leases(home).Get(t.Context(), "lapse", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Empty(t, *lease.Spec.HolderIdentity)
	assert.Equal(t, "true", lease.Labels["lapse.dev/protect"])
}

func TestALeaderThatCannotRenewStopsBeforeTheStandbyStartsAndTheBacklogCompletes(t *testing.T) {
	const count = 150
	s := parallelScene(t, "configmaps")
	s.withHome()
	standby := s.replica()
	old, next := s.throughProxy(), standby.throughProxy()
	s.elect(standby, "--delete-rate=8", "--delete-burst=1")
	s.configMaps(count, withTTL("0"))
	s.awaitRequests(3, isDelete)
	heal := old.inject(aboutLeases, hang)
	s.awaitLog("stopped deleting")
	s.awaitMetric(0, "lapse_leader")
	s.until("the backlog has gone", func() bool { return len(s.configMapsLeft()) == 0 })
	before, after := old.seen(isDelete), next.seen(isDelete)
	require.NotEmpty(t, after)
	assert.True(t, before[len(before)-1].at.Before(standby.awaitLog("leading").Time))

	// It stands again, and has forgotten nothing.
	heal()
	later := s.configMap("later", protectedExpired)
	require.NoError(t, standby.lapse.Stop())
	s.requireKept(later, "Protected")
	s.patch(later, unprotected)
	s.requireDeleted(later)
}

func TestALeaderThatSeesItsLeaseInOtherHandsAbandonsItsDeletes(t *testing.T) {
	s := parallelScene(t, "configmaps")
	home := s.withHome()
	proxy := s.throughProxy()
	s.start("--leader-elect")
	heal := proxy.inject(isDelete, hang)
	o := s.configMap("due", expired)
	underWay := s.awaitRequests(1, isDelete)[0]
	_, err := cluster.Clientset.CoordinationV1().Leases(home).Patch(t.Context(), "lapse", types.MergePatchType,
		fmt.Appendf(nil, `{"spec": {"holderIdentity": "other", "leaseDurationSeconds": 5, "renewTime": %q}}`, time.Now().UTC().Format(metav1.RFC3339Micro)), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.Contains(t, s.awaitLog("stopped deleting").Msg, "another process holds the Lease")
	s.until("the DELETE has ended", func() bool { return underWay.ctx.Err() != nil })
	heal()
	s.requireDeleted(o) // once it has won again
}

// Its timers and its workers all wake at once, and no worker may be first.
func TestALeaderThatWasFrozenPastItsLeaseSendsNothing(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.withHome()
	standby := s.replica()
	proxy, release := s.throughProxy(), standby.throughProxy().holdUp(isDelete)
	s.elect(standby)
	s.configMaps(50, withTTL("8s"))
	s.awaitMetric(50, "lapse_heap_depth")
	require.NoError(t, syscall.Kill(s.lapse.PID(), syscall.SIGSTOP))
	t.Cleanup(func() { _ = syscall.Kill(s.lapse.PID(), syscall.SIGCONT) })
	standby.awaitLog("leading")
	sentBefore := len(proxy.seen(isDelete))
	require.NoError(t, syscall.Kill(s.lapse.PID(), syscall.SIGCONT))
	s.awaitLog("stopped deleting")
	assert.Len(t, proxy.seen(isDelete), sentBefore)
	release()
	s.until("all have gone", func() bool { return len(s.configMapsLeft()) == 0 })
}

func TestWithoutTheRightsOnItsLeaseLapseDeletesNothingAndSaysWhy(t *testing.T) {
	s := parallelScene(t, "configmaps")
	o := s.configMap("due", expired)
	s.start("--leader-elect", "--leader-election-namespace="+s.namespace, "--leader-election-id=chosen")
	assert.Contains(t, s.awaitLog("cannot use the Lease").Msg, s.namespace+"/chosen")
	status, _ := s.fetch("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	s.requirePresent(o)
	s.grantIn(s.namespace, "get,update,create", "leases.coordination.k8s.io")
	s.requireDeleted(o)
}

func TestANewLeaderCarriesOnWithTheBreakersCountsAndSchedules(t *testing.T) {
	s := policyScene(t, "configmaps", "secrets").withKyverno()
	s.withHome()
	standby := s.replica()
	proxy := standby.throughProxy()
	s.elect(standby)
	limited := s.policy("limited", doomedConfigMaps, atOnce, "limits: {maxDeletes: 3, per: 1h}")
	scheduled := s.cleanupPolicy("scheduled", "match: {any: [{resources: {kinds: [Secret]}}]}", everySecond)
	s.requireDeleted(s.configMap("first", doomed))
	s.requireDeleted(s.configMap("second", doomed), s.secret("first"))
	require.Empty(t, proxy.seen(func(r request) bool { return strings.HasSuffix(r.path, "/status") }))
	require.NoError(t, s.lapse.Stop())

	standby.requireDeleted(s.configMap("third", doomed), s.secret("second"))
	standby.requireKept(s.configMap("fourth", doomed), "LimitReached")
	s.awaitStatus(limited, "counts both leaders' work", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == 3 })
	s.awaitRun(scheduled)
}

func TestTwoInstallsShareOutTheNamespacesEachWithItsOwnLease(t *testing.T) {
	first := policyScene(t, "configmaps")
	// The hash can never change, so these are fixed: sha256sum of each name shows its share.
	shares := [][]string{{"share-b", "share-f"}, {"share-a", "share-c"}}
	var labelled, matched [2][]object
	for i, namespaces := range shares {
		for _, name := range namespaces {
			namespace := first.apply(namespaceManifest(name))
			first.scope = append(first.scope, name)
			first.apply(manifest(policyVersion, "ExpiryPolicy", "doomed", spec(doomedConfigMaps, atOnce), in(namespace)))
			labelled[i] = append(labelled[i], first.configMap("labelled", in(namespace), expired))
			matched[i] = append(matched[i], first.configMap("matched", in(namespace), doomed))
		}
	}
	second := first.replica()
	for i, s := range []*scene{first, second} {
		s.withHome()
		s.start("--leader-elect", fmt.Sprintf("--shard=%d/2", i+1))
		s.requireDeleted(slices.Concat(labelled[i], matched[i])...)
		if s == first {
			s.requireDeleted(s.configMap("marker", "namespace: "+shares[0][0], ttl("2s")))
			s.requirePresent(slices.Concat(labelled[1], matched[1])...)
		}
	}
	assert.Equal(t, []float64{1, 1}, []float64{first.metric("lapse_leader"), second.metric("lapse_leader")})
}

// BenchmarkFailover measures from the leader's signal until the standby has deleted an object that fell due then.
func BenchmarkFailover(b *testing.B) {
	const tracked = 100_000
	leader := newScene(b, "configmaps")
	leader.withHome()
	leader.configMaps(tracked, withTTL("1000h"))
	standby := leader.replica()
	leader.elect(standby)
	for name, end := range map[string]func(*harness.Lapse){"SIGKILL": (*harness.Lapse).Kill, "SIGTERM": func(l *harness.Lapse) { _ = l.Stop() }} {
		b.Run(name, func(b *testing.B) {
			var all, worst time.Duration
			for b.Loop() {
				standby.awaitMetric(tracked, "lapse_heap_depth")
				began := time.Now()
				end(leader.lapse)
				took := standby.awaitAudit(standby.configMap(unique("due"), expired), "deleted", "Expired").Time.Sub(began)
				all, worst = all+took, max(worst, took)
				leader, standby = standby, leader
				standby.launch("--leader-elect")
				standby.awaitLog("standing by")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(all.Seconds()/float64(b.N), "mean-s")
			b.ReportMetric(worst.Seconds(), "worst-s")
		})
	}
}
