package holders

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/informers/internal/fresh"
)

const (
	concurrentReads = 128
	// A catch-up that had to wait serves for so many times as long as it took, so that a backlog does not wait for most of its time.
	catchUpReuse = 3
)

// CatchUp is the outcome of bringing some watches up to date.
type CatchUp struct {
	began time.Time
	err   error
}

// Shared has the watches brought up to date, unless that was done a moment ago and after the time. catchUp counts them.
func Shared[K comparable](earlier *fresh.Cache[K, CatchUp], key K, clock clock.PassiveClock, after time.Time, catchUp func() (watches int, err error)) error {
	return earlier.GetUnless(key, func(last CatchUp) bool { return last.began.Before(after) }, func() (CatchUp, int) {
		began := clock.Now()
		watches, err := catchUp()
		return CatchUp{began, err}, max(watches, fresh.Worth(catchUpReuse*clock.Since(began)))
	}).err
}

// CatchUp returns nil once Replace has heard of every change that was made before the time, and up to a moment ago.
func (s *Set[T]) CatchUp(ctx context.Context, after time.Time) error {
	return Shared(s.catchUps, struct{}{}, s.config.Clock, after, func() (int, error) {
		if doubt := s.Doubt(); doubt.Reason != "" {
			return 0, errors.New(doubt.Detail)
		}
		s.mu.Lock()
		watchers := s.watchers // it is replaced, and never changed
		s.mu.Unlock()
		reads, ctx := errgroup.WithContext(ctx)
		reads.SetLimit(concurrentReads)
		for _, w := range watchers {
			reads.Go(func() error { return w.CatchUp(ctx, true) })
		}
		return len(watchers), reads.Wait()
	})
}
