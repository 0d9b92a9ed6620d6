package informers

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// dateStep is the resolution of the Date header.
	dateStep = time.Second
	// skewRecheck is how often the API server is asked for the time while the local clock is ahead.
	skewRecheck = time.Second
)

// skew knows whether the local clock is ahead of the API server's. Each answer dates the server's clock, and the
// monotonic clock carries that forward, so a jump of the wall clock shows with no further request.
type skew struct {
	clock   clock.PassiveClock
	limit   time.Duration
	started time.Time
	found   signal

	mu sync.Mutex
	// serverStart is the latest that the server's clock can have read at started. It is zero until an answer has a date.
	serverStart time.Time
	ahead       bool // ends only in watchClock
}

func newSkew(clock clock.PassiveClock, limit time.Duration) *skew {
	return &skew{clock: clock, limit: limit, started: clock.Now(), found: newSignal()}
}

// observe takes the date of the answer to a request that was sent so long after started.
func (s *skew) observe(sent time.Duration, date time.Time) {
	serverStart, took := date.Add(dateStep-sent), s.clock.Since(s.started)-sent
	s.mu.Lock()
	defer s.mu.Unlock()
	// A slow answer leaves a wide range, which counts only if it lies on one side.
	if lead := s.leadOver(serverStart); took < dateStep || lead > s.limit || lead+took <= 0 {
		s.serverStart = serverStart
	}
}

func (s *skew) leadOver(serverStart time.Time) time.Duration {
	if serverStart.IsZero() {
		return 0
	}
	elapsed := s.clock.Since(s.started)
	return s.clock.Now().Round(0).Sub(serverStart.Add(elapsed))
}

// lead returns the least by which the local clock is ahead.
func (s *skew) lead() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leadOver(s.serverStart)
}

func (s *skew) isAhead() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ahead && s.leadOver(s.serverStart) > s.limit {
		s.ahead = true
		s.found.send()
	}
	return s.ahead
}

// Dated wraps a transport, so that its answers tell the API server's time.
func (c *Cluster) Dated(next http.RoundTripper) http.RoundTripper {
	return datedTransport{next, c.skew}
}

type datedTransport struct {
	next http.RoundTripper
	skew *skew
}

func (t datedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := t.skew.clock.Since(t.skew.started)
	response, err := t.next.RoundTrip(request)
	// Any other group may be served by an aggregated server, with a clock of its own.
	if _, group, _ := strings.Cut(request.URL.Path, "/apis/"); err == nil && (group == "" || strings.HasPrefix(group, "coordination.k8s.io/")) {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			t.skew.observe(sent, date)
			t.skew.isAhead()
		}
	}
	return response, err
}

// watchClock waits out each spell in which the local clock is ahead.
func (c *Cluster) watchClock(ctx context.Context) {
	paused := c.config.Metrics.Paused.WithLabelValues(string(decide.ClockSkew))
	for c.skew.found.await(ctx) {
		paused.Set(1)
		c.config.Log.Error(fmt.Sprintf("deletion is paused, as the local clock is at least %s ahead of the API server's: correct whichever is wrong",
			c.skew.lead().Round(time.Millisecond)), slog.String("reason", string(decide.ClockSkew)))
		// The step keeps a skew near the limit from pausing and resuming by turns.
		for c.askTime(ctx); c.skew.lead() > c.skew.limit-dateStep; c.askTime(ctx) {
			if !sleep(ctx, c.config.Clock, skewRecheck, nil) {
				return
			}
		}
		c.config.Sink.ClockCorrected()
		c.skew.mu.Lock()
		c.skew.ahead = false
		c.skew.mu.Unlock()
		paused.Set(0)
		c.config.Log.Info("the clocks agree again")
		c.config.Sink.Reconsider(decide.ClockSkew, "")
	}
}

func (c *Cluster) askTime(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c.discovery.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx) // any answer has a date
}
