package e2e

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

func TestWhatFellDueWhileAPolicyWasSwitchedOffGoesThoughDiscoveryFailed(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"suspend": decide.SuspendAnnotation, "dry-run": decide.DryRunAnnotation} {
		t.Run(name, func(t *testing.T) {
			s := policyScene(t, "configmaps")
			proxy, policy := s.throughProxy(), s.policy("doomed", doomedConfigMaps, "expire: {after: 1s}")
			s.start()
			s.awaitReason(policy, "Active")
			heal := proxy.inject(sent(http.MethodGet, "/api"), answer(http.StatusInternalServerError, ""))
			s.patch(policy, annotation(key, "true"))
			s.passTime(2)
			o := s.configMap("due-meanwhile", doomed)
			s.passTime(3)
			s.requirePresent(o)
			s.patch(policy, "annotations: null")
			s.passTime(2)
			heal()
			s.requireDeleted(o)
		})
	}
}

// compacted answers a list's next page as the API server does once the list's version is gone: with a 410 whose token
// goes on from the same key at the latest version.
func compacted(t *testing.T, count *atomic.Int64) fault {
	t.Helper()
	return func(response http.ResponseWriter, r *http.Request, pass func()) {
		var token map[string]any
		text, err := base64.RawURLEncoding.DecodeString(r.URL.Query().Get("continue"))
		if !assert.NoError(t, err) || !assert.NoError(t, json.Unmarshal(text, &token)) || token["rv"] == -1.0 {
			pass()
			return
		}
		token["rv"] = -1
		text, _ = json.Marshal(token) // it has just been parsed
		count.Add(1)
		answerStatus(metav1.Status{
			Code: http.StatusGone, Reason: metav1.StatusReasonExpired, ListMeta: metav1.ListMeta{Continue: base64.RawURLEncoding.EncodeToString(text)},
		})(response, r, pass)
	}
}

func TestAPolicyThatReadsTheClockEndsARunThatOutlastsItsNextTick(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.configMaps(600, asDoomed) // three pages
	o := s.withData("subject", "done: yes-it-is", doomed)
	s.throughProxy().inject(func(r request) bool { return readsOf(s.namespace+"/configmaps")(r) && r.query.Has("continue") }, func(_ http.ResponseWriter, _ *http.Request, pass func()) {
		<-time.After(1500 * time.Millisecond)
		pass()
	})
	s.policy("slow", doomedConfigMaps, `schedule: "@every 2s"`, condition("has(object.data) && now > timestamp(0)"), "limits: {maxDeletes: 5}")
	s.start()
	s.requireDeleted(o) // a breaker waits for a whole run
	later := s.withData("later", "done: yes-it-is", doomed)
	s.requireDeleted(later)
	assert.Len(t, s.configMapsLeft(), 600)
}

func TestAScanThatOutlastsItsContinueTokenFinishes(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	s.grant("list", "services")
	s.configMaps(600, func(configMap *corev1.ConfigMap) {
		asDoomed(configMap)
		configMap.Data = map[string]string{"service": "web"}
	})
	s.apply(manifest("v1", "Service", "web", "spec: {ports: [{port: 80}]}"))
	first, last := s.withData("a-first", "service: gone", doomed), s.withData("z-last", "service: gone", doomed)
	var expiries atomic.Int64
	s.throughProxy().inject(func(r request) bool { return readsOf(s.namespace+"/configmaps")(r) && r.query.Has("continue") }, compacted(t, &expiries))
	policy := s.missedItsTick(s.cleanupPolicy("unused", nightly(), cleanupDoomed,
		`context: [{name: users, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/services", jmesPath: "items[].metadata.name"}}]`,
		all("{key: '{{ target.data.service }}', operator: AnyNotIn, value: '{{ users }}'}")))
	s.start()
	s.requireDeleted(first, last)
	s.awaitCatchUp(policy)
	assert.Positive(t, expiries.Load())
	assert.Len(t, s.configMapsLeft(), 600)
}
