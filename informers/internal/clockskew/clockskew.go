// Package clockskew knows whether the local clock is ahead of the API server's.
package clockskew

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	// dateStep is the resolution of the Date header.
	dateStep = time.Second
	// skewRecheck is how often the API server is asked for the time while the local clock is ahead.
	skewRecheck = time.Second
)

// Detector is safe for concurrent use. Each answer dates the server's clock, and the monotonic clock carries that
// forward, so a jump of the wall clock shows with no further request.
type Detector struct {
	clock   clock.Clock
	limit   time.Duration
	started time.Time
	found   wake.Signal

	mu sync.Mutex
	// serverStart is the latest that the server's clock can have read at started. It is zero until an answer has a date.
	serverStart time.Time
	ahead       bool // ends only in Run
}

// New returns one that allows the local clock to be that far ahead.
func New(clock clock.Clock, limit time.Duration) *Detector {
	return &Detector{clock: clock, limit: limit, started: clock.Now(), found: wake.NewSignal()}
}

// observe takes the date of the answer to a request that was sent so long after started.
func (s *Detector) observe(sent time.Duration, date time.Time) {
	serverStart, took := date.Add(dateStep-sent), s.clock.Since(s.started)-sent
	s.mu.Lock()
	defer s.mu.Unlock()
	// A slow answer leaves a wide range, which counts only if it lies on one side.
	if lead := s.leadOver(serverStart); took < dateStep || lead > s.limit || lead+took <= 0 {
		s.serverStart = serverStart
	}
}

func (s *Detector) leadOver(serverStart time.Time) time.Duration {
	if serverStart.IsZero() {
		return 0
	}
	elapsed := s.clock.Since(s.started)
	return s.clock.Now().Round(0).Sub(serverStart.Add(elapsed))
}

// lead returns the least by which the local clock is ahead.
func (s *Detector) lead() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leadOver(s.serverStart)
}

// IsAhead reports whether the local clock is past its limit.
func (s *Detector) IsAhead() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ahead && s.leadOver(s.serverStart) > s.limit {
		s.ahead = true
		s.found.Send()
	}
	return s.ahead
}

// Dated wraps a transport, so that its answers tell the API server's time.
func (s *Detector) Dated(next http.RoundTripper) http.RoundTripper {
	return datedTransport{next, s}
}

type datedTransport struct {
	next http.RoundTripper
	skew *Detector
}

func (t datedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := t.skew.clock.Since(t.skew.started)
	response, err := t.next.RoundTrip(request)
	// Any other group may be served by an aggregated server, with a clock of its own.
	if _, group, _ := strings.Cut(request.URL.Path, "/apis/"); err == nil && (group == "" || strings.HasPrefix(group, "coordination.k8s.io/")) {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			t.skew.observe(sent, date)
			t.skew.IsAhead()
		}
	}
	return response, err
}

// Recovery is what Run needs.
type Recovery struct {
	// Ask makes a request through Dated.
	Ask func(context.Context)
	// Corrected comes before a spell ends, and Ended after.
	Corrected, Ended func()
	Paused           prometheus.Gauge
	Log              *slog.Logger
}

// Run waits out each spell in which the local clock is ahead, until ctx ends.
func (s *Detector) Run(ctx context.Context, recovery Recovery) {
	for s.found.Await(ctx) {
		recovery.Paused.Set(1)
		recovery.Log.Error(fmt.Sprintf("deletion is paused, as the local clock is at least %s ahead of the API server's: correct whichever is wrong",
			s.lead().Round(time.Millisecond)), slog.String("reason", string(decide.ClockSkew)))
		// The step keeps a skew near the limit from pausing and resuming by turns.
		for recovery.Ask(ctx); s.lead() > s.limit-dateStep; recovery.Ask(ctx) {
			if !wake.Sleep(ctx, s.clock, skewRecheck) {
				return
			}
		}
		recovery.Corrected()
		s.mu.Lock()
		s.ahead = false
		s.mu.Unlock()
		recovery.Paused.Set(0)
		recovery.Log.Info("the clocks agree again")
		recovery.Ended()
	}
}
