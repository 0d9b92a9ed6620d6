package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

type post struct {
	Text   string
	Events []struct{ Type, Namespace, Name, Command string }
}

// receiver is a webhook that answers with status, or never if that is 0.
type receiver struct {
	url      string
	status   atomic.Int64
	requests atomic.Int64

	mu    sync.Mutex
	posts []post
}

func (s *scene) receiver(status int64) *receiver {
	r := &receiver{}
	r.status.Store(status)
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		var body post
		assert.NoError(s, json.NewDecoder(request.Body).Decode(&body))
		assert.Equal(s, "application/json", request.Header.Get("Content-Type"))
		status := int(r.status.Load())
		r.requests.Add(1)
		if _, _ = io.Copy(io.Discard, request.Body); status == 0 {
			<-request.Context().Done()
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if response.WriteHeader(status); status == http.StatusOK {
			r.posts = append(r.posts, body)
		}
	}))
	s.Cleanup(server.Close)
	r.url = server.URL + "/hooks/secret-token"
	return r
}

// heard returns each event as its type and name, and each post's text.
func (r *receiver) heard() (events, texts []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, each := range r.posts {
		texts = append(texts, each.Text)
		for _, event := range each.Events {
			events = append(events, event.Type+" "+event.Name)
		}
	}
	return events, texts
}

func (s *scene) awaitHeard(r *receiver, event string) {
	s.Helper()
	s.until("the webhook hears "+event, func() bool {
		events, _ := r.heard()
		return slices.Contains(events, event)
	})
}

func (s *scene) warningsOf(o object) []harness.Line {
	return slices.DeleteFunc(s.auditOf(o), func(line harness.Line) bool { return line.Outcome != "warned" })
}

func TestAWarningComesOnceForEachDeadlineAndMovesNone(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.policy("doomed", doomedConfigMaps, "expire: {after: 30m}")
	s.start("--warn-before=1h", "--relabel-grace=0")
	near, far, matched := s.configMap("near", ttl("3603s")), s.configMap("far", ttl("2h")), s.configMap("matched", doomed)
	held := s.configMap("held", `labels: {cleanup.kyverno.io/ttl: 30m, lapse.dev/protect: "true"}`)
	warning := s.awaitAudit(near, "warned", "NotYetDue")
	assert.False(t, warning.Time.Before(warning.Deadline.Add(-time.Hour)), "it came early")
	assert.Contains(t, s.awaitEvent(near, "ExpiresSoon").Message, "lapse will delete it at "+warning.Deadline.Format(time.RFC3339)+" by ttl-label")
	s.awaitEvent(matched, "ExpiresSoon")

	s.patch(near, annotation("touched", "yes"))
	s.patch(matched, annotation("touched", "yes"))
	s.passTime(2)
	assert.Len(t, s.warningsOf(near), 1)
	assert.Len(t, s.warningsOf(matched), 1)
	assert.Empty(t, slices.Concat(s.auditOf(far), s.auditOf(held)))
	s.patch(near, ttl("20m"))
	s.until("the new deadline has its warning", func() bool { return len(s.warningsOf(near)) == 2 })
	s.patch(held, unprotected)
	s.awaitAudit(held, "warned", "NotYetDue")
	s.requirePresent(near, far, matched, held)
	s.patch(near, ttl("1s"))
	s.requireDeleted(near)
}

func TestWarningsDeletionsAndTrippedBreakersArePostedInBatches(t *testing.T) {
	s := policyScene(t, "configmaps", "roles.rbac.authorization.k8s.io")
	hook := s.receiver(http.StatusOK)
	s.configMaps(60, withTTL("0"))
	s.configMap("soon", ttl("30m"))
	s.configMap("one", doomed)
	s.configMap("two", doomed)
	s.policy("limited", doomedConfigMaps, atOnce, "limits: {maxDeletes: 1}")
	s.environment = []string{"LAPSE_NOTIFY_URL=" + hook.url + "\n"}
	s.start("--warn-before=1h")
	s.awaitMetric(62, "lapse_notifications_total", `outcome="sent"`)
	events, texts := hook.heard()
	assert.Subset(t, events, []string{"warning soon", "breaker limited", "deleted " + numbered(0), "deleted " + numbered(59)})
	assert.Less(t, len(texts), 20)

	s.requireDeleted(s.apply(manifest("rbac.authorization.k8s.io/v1", "Role", `"<!channel>"`, "", expired)))
	require.NoError(t, s.lapse.Stop())
	_, texts = hook.heard()
	assert.Contains(t, texts[len(texts)-1], "&lt;!channel&gt;", "the last deletion is told at the stop, and mentions nobody")
}

func TestAReceiverThatHangsOrFailsHoldsUpNoDeletionAndHearsOfItLater(t *testing.T) {
	s := parallelScene(t, "configmaps")
	hook := s.receiver(0)
	s.start("--notify-url="+hook.url, "--workers=1")
	s.requireDeleted(s.configMap("first", expired))
	s.until("a post hangs", func() bool { return hook.requests.Load() > 0 })
	s.requireDeleted(s.configMap("second", expired))
	events, _ := hook.heard()
	require.Empty(t, events)
	s.awaitLog("cannot post to --notify-url")
	hook.status.Store(http.StatusOK)
	s.awaitHeard(hook, "deleted first")
	s.awaitHeard(hook, "deleted second")
	for _, line := range s.lapse.Log() {
		assert.NotContains(t, line.Text, "secret-token")
	}
}
