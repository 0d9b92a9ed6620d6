package report

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/metrics"
)

type brokenOutput struct{ broken atomic.Bool }

func (o *brokenOutput) Write(line []byte) (int, error) {
	if o.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	return len(line), nil
}

func TestNoDeletionFollowsOneThatTheAuditTrailLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output := &brokenOutput{}
		r := New(Config{Audit: NewSpool(SpoolConfig{To: output, Clock: clock.RealClock{}})})
		verdict := decide.Verdict{Rule: decide.LabelRule(), Record: new(decide.Guards).Record(&decide.Resource{}, &metav1.ObjectMeta{})}
		output.broken.Store(true)
		r.Audit(Deleted, verdict, time.Now())
		assert.False(t, r.AwaitAudit(t.Context()))
		output.broken.Store(false)
		time.Sleep(time.Minute)
		assert.True(t, r.AwaitAudit(t.Context()))
	})
}

func TestEventsArePacedAndTheSameOneIsWrittenOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, log, measures := fakeapi.New(t), &fakeapi.Output{}, metrics.New(prometheus.NewRegistry())
		r := New(Config{Events: coreclient.NewForConfigOrDie(api.REST()), Clock: clock.RealClock{}, Metrics: measures, Log: log.Log()})
		subject := decide.NewDocument(api.Key("ConfigMap").Resource, &metav1.ObjectMeta{Namespace: "ci", Name: "subject"}, nil)
		count := func(outcome string) int { return int(testutil.ToFloat64(measures.Events.WithLabelValues(outcome))) }
		for i := range eventBacklog + 5 {
			r.Event(subject, decide.Warning{Message: strconv.Itoa(i / 2)})
		}
		go r.Run(t.Context())
		fakeapi.Pass(10*time.Second + time.Millisecond)
		assert.Equal(t, []int{5, (eventBurst + 10*eventRate) / 2}, []int{count("dropped"), count("written")})

		api.Fail(fakeapi.Request{Verb: "create"}, http.StatusForbidden)
		r.Warn(subject, decide.Warning{Message: "it is mistaken"})
		fakeapi.Pass(time.Hour)
		assert.Equal(t, 1, strings.Count(log.String(), "grant create on events"))
		assert.Contains(t, log.String(), "it is mistaken")
	})
}
