package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

const released = "annotations: {lapse.dev/paused: null}"

func (s *scene) ownConfigMap(home string, metadata ...string) object {
	s.Helper()
	return s.configMap("lapse", append(metadata, "namespace: "+home)...)
}

func TestTheEmergencyStopHaltsABacklogAndOutlastsARestart(t *testing.T) {
	s := policyScene(t, "configmaps")
	home := s.withHome()
	own, proxy := s.ownConfigMap(home), s.throughProxy()
	s.policy("doomed", doomedConfigMaps, atOnce)
	s.configMaps(300, withTTL("0"))
	s.start("--delete-rate=5", "--delete-burst=1")
	s.awaitRequests(2, isDelete)
	s.patch(own, annotation(decide.PausedAnnotation, "true"))
	s.awaitMetric(1, "lapse_paused", `reason="Paused"`)
	labelled, matched := s.configMap("labelled", expired), s.configMap("matched", doomed)
	s.requireKept(labelled, "Paused")
	sentBefore := len(proxy.seen(isDelete))
	s.requireKept(matched, "Paused")
	s.requireKept(s.configMap("later", ttl("2s")), "Paused")

	s.lapse.Kill()
	s.start()
	s.requireKept(labelled, "Paused")
	require.Len(t, proxy.seen(isDelete), sentBefore)
	s.awaitStopCoOwned(home)
	s.patch(own, released)
	s.until("all have gone", func() bool { return len(s.configMapsLeft()) == 0 })
	assert.Zero(t, s.metric("lapse_paused"))
}

// BenchmarkEmergencyStop measures from sending the annotation until the last DELETE of a backlog has been sent.
func BenchmarkEmergencyStop(b *testing.B) {
	s := newScene(b, "configmaps")
	own, proxy := s.ownConfigMap(s.withHome()), s.throughProxy()
	s.configMaps(10_000, withTTL("0"))
	s.start("--delete-burst=20")
	var worst time.Duration
	for b.Loop() {
		s.awaitRequests(len(proxy.seen(isDelete))+100, isDelete)
		began := time.Now()
		s.patch(own, annotation(decide.PausedAnnotation, "true"))
		s.requireKept(s.configMap(unique("marker"), ttl("3s")), "Paused")
		requests := proxy.seen(isDelete)
		worst = max(worst, requests[len(requests)-1].at.Sub(began))
		s.patch(own, released)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(worst.Seconds()*1000, "worst-ms")
}

func TestNothingGoesWhileTheEmergencyStopCannotBeSeen(t *testing.T) {
	s := parallelScene(t, "configmaps")
	home := s.withHome()
	proxy := s.throughProxy()
	s.start()
	stop := func(r request) bool {
		return readsOf("configmaps")(r) && strings.Contains(r.path, home) && r.query.Has("fieldSelector")
	}
	heal := proxy.inject(stop, answer(http.StatusForbidden, ""))
	proxy.cut(stop)
	s.awaitLog("the emergency stop cannot be seen")
	o := s.configMap("due", expired)
	s.requireKept(o, "Unknown")
	heal()
	s.requireDeleted(o)
}

func TestLabelsWorkWithoutAnyRightInLapsesOwnNamespace(t *testing.T) {
	s := parallelScene(t, "secrets")
	s.environment = []string{"POD_NAMESPACE=" + accounts}
	s.start()
	s.requireDeleted(s.secret("due", expired))
	s.awaitLog("there is no emergency stop")
	s.awaitLog("cannot publish lapse's settings")
}

func TestTheSettingsArePublishedAgainIfLostAndLeaveTheStopAlone(t *testing.T) {
	s := parallelScene(t, "configmaps")
	home := s.withHome()
	own := s.ownConfigMap(home, annotation(decide.PausedAnnotation, "true"))
	s.start("--protect-selector=keep=true")
	published := func() (annotations map[string]string) {
		var settings struct{ Namespaces, ProtectSelectors []string }
		s.until("the settings are there", func() bool {
			configMap, err := cluster.Clientset.CoreV1().ConfigMaps(home).Get(t.Context(), "lapse", metav1.GetOptions{})
			annotations = configMap.Annotations
			return err == nil && json.Unmarshal([]byte(configMap.Data["settings.v1.json"]), &settings) == nil
		})
		assert.Equal(t, s.scope, settings.Namespaces)
		assert.Equal(t, []string{"keep=true"}, settings.ProtectSelectors)
		return annotations
	}
	assert.Contains(t, published(), decide.PausedAnnotation)
	s.remove(own)
	published()
}

// dated makes the API server's clock seem off by so much.
func dated(offset time.Duration) fault {
	return func(response http.ResponseWriter, _ *http.Request, pass func()) {
		response.Header().Set("Date", time.Now().Add(offset).UTC().Format(http.TimeFormat))
		pass()
	}
}

func everything(request) bool { return true }

func TestDeletionPausesWhileTheLocalClockIsAhead(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	proxy := s.throughProxy()
	policy := s.cleanupPolicy("scheduled", cleanupDoomed, everySecond)
	labelled, matched := s.configMap("labelled", expired), s.configMap("matched", doomed)
	heal := proxy.inject(everything, dated(-time.Minute))
	s.start("--discovery-interval=1s")
	s.requireKept(labelled, "ClockSkew")
	s.requireKept(matched, "ClockSkew")
	s.awaitMetric(1, "lapse_paused", `reason="ClockSkew"`)
	assert.Nil(t, s.statusOf(policy).LastRun)
	heal()
	s.requireDeleted(labelled, matched)

	// A clock that goes wrong later is noticed too, and one that is behind only makes lapse late.
	heal = proxy.inject(everything, dated(-time.Minute))
	s.awaitMetric(1, "lapse_paused", `reason="ClockSkew"`)
	again := s.configMap("again", expired)
	s.requireKept(again, "ClockSkew")
	proxy.inject(everything, dated(time.Minute))
	heal()
	s.requireDeleted(again)
}

func TestARestartOfTheAPIServerOrOfEtcdLosesNoDeadline(t *testing.T) {
	ownCluster(t)
	s := newScene(t, "configmaps").withPolicies("expirypolicies")
	s.withHome()
	s.policy("doomed", doomedConfigMaps, `expire: {after: 4s}`)
	s.start("--leader-elect")
	held := s.configMap("held", protectedExpired)
	for _, restart := range []func(func()) error{cluster.RestartEtcd, cluster.RestartAPIServer} {
		due := []object{s.configMap(unique("matched"), doomed)}
		for _, value := range []string{"1s", "2s", "4s", "8s"} {
			due = append(due, s.configMap(unique("labelled"), ttl(value)))
		}
		began := time.Now()
		require.NoError(t, restart(func() {
			s.until("deadlines have passed", func() bool { return time.Since(began) > 5*time.Second })
		}))
		s.until("all have gone", func() bool {
			left, err := cluster.Clientset.CoreV1().ConfigMaps(s.namespace).List(t.Context(), metav1.ListOptions{})
			return err == nil && len(left.Items) == 1
		})
		s.awaitGone(due...)
		s.passTime(0)
	}
	s.requirePresent(held)
}
