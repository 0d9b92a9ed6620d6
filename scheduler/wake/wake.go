// Package wake has the ways in which lapse's goroutines wait: for a signal, for a time, or out a failure.
package wake

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
)

// Signal wakes one goroutine. Signals that it has not yet taken merge into one.
type Signal chan struct{}

// NewSignal returns one that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await reports false if ctx has ended.
func (s Signal) Await(ctx context.Context) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Sleep reports false if ctx has ended.
func Sleep(ctx context.Context, clock clock.Clock, duration time.Duration) bool {
	return Signal(nil).AwaitFor(ctx, clock, duration)
}

// AwaitFor is Await for no longer than the duration.
func (s Signal) AwaitFor(ctx context.Context, clock clock.Clock, duration time.Duration) bool {
	if duration <= 0 {
		return ctx.Err() == nil
	}
	timer := clock.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C():
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Token waits for one of the bucket's. It reports false if ctx has ended.
func Token(ctx context.Context, clock clock.Clock, bucket *rate.Limiter) bool {
	now := clock.Now()
	return Sleep(ctx, clock, bucket.ReserveN(now, 1).DelayFrom(now))
}

// NewBackoff paces the retries of a failed read.
func NewBackoff() wait.Backoff {
	return wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.25, Steps: 6, Cap: 8 * time.Second}
}
