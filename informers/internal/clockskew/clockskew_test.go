package clockskew

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"k8s.io/utils/clock"
)

// server has a clock that is so far behind.
type server struct{ behind atomic.Int64 }

func (s *server) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody, Header: http.Header{"Date": {time.Now().Add(-time.Duration(s.behind.Load())).UTC().Format(http.TimeFormat)}}}, nil
}

func TestTheClockIsAheadFromAnAnswerThatShowsItUntilOneShowsTheOpposite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, detector, paused := &server{}, New(clock.RealClock{}, 5*time.Second), prometheus.NewGauge(prometheus.GaugeOpts{Name: "paused"})
		ask := func(path string) {
			response, err := detector.Dated(api).RoundTrip(&http.Request{URL: &url.URL{Path: path}})
			assert.NoError(t, errors.Join(err, response.Body.Close()))
		}
		var ends atomic.Int64
		go detector.Run(t.Context(), Recovery{
			Ask:       func(context.Context) { ask("/version") },
			Corrected: func() { assert.True(t, detector.IsAhead(), "nothing may go before the schedules have started over") },
			Ended:     func() { ends.Add(1) }, Paused: paused, Log: slog.New(slog.DiscardHandler),
		})
		api.behind.Store(int64(time.Minute))
		ask("/apis/metrics.k8s.io/v1beta1")
		assert.False(t, detector.IsAhead(), "an aggregated server has a clock of its own")
		ask("/api/v1/pods")
		time.Sleep(time.Hour)
		assert.True(t, detector.IsAhead())
		assert.InDelta(t, 1, testutil.ToFloat64(paused), 0)

		api.behind.Store(int64(-time.Hour)) // a clock that is behind deletes nothing early
		time.Sleep(2 * skewRecheck)
		assert.False(t, detector.IsAhead())
		assert.Equal(t, int64(1), ends.Load())
	})
}
