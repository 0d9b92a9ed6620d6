package notify

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/metrics"
)

type hanging struct{}

func (hanging) RoundTrip(request *http.Request) (*http.Response, error) {
	<-request.Context().Done()
	return nil, request.Context().Err()
}

func (r *receiver) names() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, post := range r.posts {
		for _, event := range post.Events {
			names = append(names, event.Name)
		}
	}
	return names
}

func TestEachEventGoesToItsNamespacesChannelOnTimeWhileAnotherIsDeadAndFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		picks := map[string]string{"shop": " Shop ", "down": "dead", "sly": "http://fake.invalid/mine", "plain": "", "lost": "no-address"}
		var warned []string
		router := NewRouter(RouterConfig{
			Channels: []Channel{{URL: "http://fake.invalid/all"}, {Name: "shop", URL: "http://fake.invalid/shop"}, {Name: "dead", URL: "http://fake.invalid/dead"}, {Name: "no-address"}},
			Namespace: func(name string) *decide.Namespace {
				return new(decide.Guards).Namespace(&decide.Resource{}, &metav1.ObjectMeta{Name: name, Annotations: map[string]string{decide.NotifyAnnotation: picks[name]}})
			},
			Warn:  func(subject decide.Subject, _ decide.Warning) { warned = append(warned, subject.Key().Name()) },
			Clock: clock.RealClock{}, Outcomes: metrics.New(prometheus.NewRegistry()).Notifications, Log: new(fakeapi.Output).Log(),
		})
		usual, shop := &receiver{}, &receiver{}
		router.channels[""].client.Transport, router.channels["shop"].client.Transport, router.channels["dead"].client.Transport = usual, shop, hanging{}
		go router.Run(t.Context())
		for range 2 * maxWaiting {
			router.Send(Event{Kind: Deleted, Namespace: "down", Name: "flood"})
		}
		fakeapi.Pass(3 * time.Second)
		for _, namespace := range []string{"shop", "sly", "sly", "plain", "lost"} {
			router.Send(Event{Kind: Deleted, Namespace: namespace, Name: "in-" + namespace})
		}
		router.Send(Event{Kind: Warning, Resource: "namespaces", Name: "shop"})
		fakeapi.Pass(gather)
		assert.Equal(t, []string{"in-shop", "shop"}, shop.names())
		assert.Equal(t, []string{"in-sly", "in-sly", "in-plain"}, usual.names())
		assert.Equal(t, []string{"sly"}, warned)
		t.Cleanup(func() { fakeapi.Pass(2 * lastPost) })
	})
}
