package informers

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
)

// signal wakes one goroutine. Signals that it has not yet taken merge into one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await reports false if ctx ended first.
func (s signal) await(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

// sleep waits for the duration, or less if interrupt (which may be nil) is sent. It reports false if ctx ended.
func sleep(ctx context.Context, clock clock.Clock, duration time.Duration, interrupt signal) bool {
	timer := clock.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C():
	case <-interrupt:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// newBackoff paces the retries of a failed read.
func newBackoff() wait.Backoff {
	return wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.25, Steps: 6, Cap: 8 * time.Second}
}
