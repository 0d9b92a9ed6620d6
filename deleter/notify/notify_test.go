package notify

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/metrics"
)

// receiver gives its statuses in turn, and then 200.
type receiver struct {
	mu       sync.Mutex
	statuses []int
	posts    []message
}

func (r *receiver) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var posted message
	err := json.NewDecoder(request.Body).Decode(&posted)
	r.posts, r.statuses = append(r.posts, posted), append(r.statuses, http.StatusOK)
	return &http.Response{StatusCode: r.statuses[len(r.posts)-1], Body: http.NoBody}, err
}

func TestEventsAreBatchedAndPostedAgainOnlyAfterAFailureThatMayPass(t *testing.T) {
	for status, want := range map[int]int{http.StatusOK: 1, http.StatusBadGateway: 2, http.StatusBadRequest: 1} {
		synctest.Test(t, func(t *testing.T) {
			to, log := &receiver{statuses: []int{status}}, &fakeapi.Output{}
			n := New(Config{Channel: Channel{URL: "http://fake.invalid/secret"}, Clock: clock.RealClock{}, Outcomes: metrics.New(prometheus.NewRegistry()).Notifications, Log: log.Log()})
			n.client.Transport = to
			go n.Run(t.Context())
			subject := decide.NewDocument(&decide.Resource{}, &metav1.ObjectMeta{Name: "<!channel>"}, nil)
			for _, kind := range append(slices.Repeat([]Kind{Deleted}, maxLines), Warning, Tripped) {
				n.Send(NewEvent(kind, subject, decide.Verdict{Rule: decide.LabelRule()}))
			}
			fakeapi.Pass(time.Hour)
			require.Len(t, to.posts, want)
			last := to.posts[want-1]
			assert.Len(t, last.Events, maxLines+2)
			assert.Equal(t, Tripped, last.Events[0].Kind)
			assert.Contains(t, last.Text, "and 2 more")
			assert.NotContains(t, last.Text, "<!")
			assert.NotContains(t, log.String(), "secret")
		})
	}
}
