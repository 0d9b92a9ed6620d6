// Package limits says how fast deletions may go: in all, within an API group, under a policy, and in a loop of
// re-creation. It knows nothing of what is deleted, or how.
package limits

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// Throttle is the token bucket, and the pause that an overloaded API server asks of the whole pool.
type Throttle struct {
	clock  clock.Clock
	bucket *rate.Limiter
	waited prometheus.Observer
	// reserve is the part of the bucket that the backlog leaves to fresh deadlines, which bunch on whole seconds.
	reserve float64
	backlog chan struct{} // held by the one worker that may wait for a token on the backlog's behalf

	mu          sync.Mutex
	pausedUntil time.Time
}

// NewThrottle returns a full bucket. waited is told how long each Wait has taken.
func NewThrottle(clock clock.Clock, perSecond float64, burst int, waited prometheus.Observer) *Throttle {
	return &Throttle{
		clock: clock, bucket: rate.NewLimiter(rate.Limit(perSecond), burst), waited: waited,
		reserve: min(perSecond, float64(burst/4)), backlog: make(chan struct{}, 1),
	}
}

// Wait takes one token and sits out any pause. It reports false if ctx ended first.
func (t *Throttle) Wait(ctx context.Context, late bool) bool {
	began := t.clock.Now()
	if late {
		select {
		case t.backlog <- struct{}{}:
			defer func() { <-t.backlog }()
		case <-ctx.Done():
			return false
		}
		// Below the reserve the backlog slows to half the rate and no further, or fresh deadlines could starve it.
		missing := min(t.reserve+1-t.bucket.TokensAt(t.clock.Now()), 2)
		if t.reserve > 0 && missing > 0 && !wake.Sleep(ctx, t.clock, time.Duration(missing/float64(t.bucket.Limit())*float64(time.Second))) {
			return false
		}
	}
	// The bucket mints tokens if it is handed times out of order, so the clock is read under the lock.
	t.mu.Lock()
	now := t.clock.Now()
	delay := t.bucket.ReserveN(now, 1).DelayFrom(now)
	t.mu.Unlock()
	for delay = max(delay, t.pauseLeft()); delay > 0; delay = t.pauseLeft() {
		if !wake.Sleep(ctx, t.clock, delay) {
			return false
		}
	}
	t.waited.Observe(t.clock.Since(began).Seconds())
	return ctx.Err() == nil
}

// Pause holds every Wait for that long.
func (t *Throttle) Pause(duration time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pausedUntil = decide.Latest(t.pausedUntil, t.clock.Now().Add(duration))
}

func (t *Throttle) pauseLeft() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pausedUntil.Sub(t.clock.Now())
}
