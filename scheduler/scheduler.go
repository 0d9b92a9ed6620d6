// Package scheduler holds every deadline in one heap, and hands each key on when its time comes.
// One goroutine owns the one timer.
package scheduler

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/heap"
	"github.com/kube-lapse/lapse/metrics"
)

const (
	// Deadlines are wall-clock times, but timers are monotonic and stand still while a machine is suspended.
	// maxSleep bounds how late either kind of jump can make a deadline.
	maxSleep = time.Second
	// maxSilence is how long the timer goroutine may miss its wake-ups before it counts as hung.
	maxSilence = 30 * time.Second
)

// Config is what a Scheduler needs.
type Config struct {
	Clock   clock.Clock
	Metrics *metrics.Metrics
}

// Scheduler is safe for concurrent use. It accepts deadlines before Run starts.
type Scheduler struct {
	config Config
	wake   chan struct{}
	// asleepSince is nil unless the timer goroutine is between two hand-offs.
	asleepSince atomic.Pointer[time.Time]

	mu        sync.Mutex
	deadlines heap.Heap[decide.Key] // in Unix milliseconds: nanoseconds overflow in 2262
}

// New returns an empty Scheduler.
func New(config Config) *Scheduler {
	return &Scheduler{config: config, wake: make(chan struct{}, 1)}
}

// Set adds or moves the key's deadline.
func (s *Scheduler) Set(key decide.Key, at time.Time) { s.set(key, at, true) }

// NoLaterThan is Set, but leaves an earlier deadline in place. It is for callers whose knowledge may be older than
// that of the last Set: a key that is handed on too early is only judged again, while a late one is missed.
func (s *Scheduler) NoLaterThan(key decide.Key, at time.Time) { s.set(key, at, false) }

func (s *Scheduler) set(key decide.Key, at time.Time, mayPostpone bool) {
	millis := at.Add(time.Millisecond - 1).UnixMilli() // rounded up, so never early
	// What is overdue joins the end of the line, and keeps its place there however often it is updated.
	if now := s.config.Clock.Now(); !at.After(now) {
		millis, mayPostpone = now.UnixMilli(), false
	}
	s.mu.Lock()
	if !mayPostpone {
		if current, ok := s.deadlines.Get(key); ok {
			millis = min(millis, current)
		}
	}
	_, earliest, waiting := s.deadlines.Peek()
	s.deadlines.Set(key, millis)
	s.unlock()
	if !waiting || millis < earliest {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// Cancel removes the key's deadline, if it has one.
func (s *Scheduler) Cancel(key decide.Key) {
	s.mu.Lock()
	defer s.unlock()
	s.deadlines.Remove(key)
}

// CancelFunc removes the deadline of every key for which gone returns true. gone must not call the Scheduler.
func (s *Scheduler) CancelFunc(gone func(decide.Key) bool) {
	s.mu.Lock()
	defer s.unlock()
	s.deadlines.RemoveFunc(gone)
}

// Run calls handOn with each key that falls due, in order, until ctx ends.
// While handOn blocks, the backlog stays in the heap, where it can still be moved or cancelled.
func (s *Scheduler) Run(ctx context.Context, handOn func(context.Context, decide.Key)) error {
	timer := s.config.Clock.NewTimer(maxSleep)
	defer timer.Stop()
	defer s.asleepSince.Store(nil)
	for ctx.Err() == nil {
		now := s.config.Clock.Now()
		s.asleepSince.Store(&now)
		key, sleep := s.popDue(now)
		if sleep == 0 {
			s.asleepSince.Store(nil)
			handOn(ctx, key)
			continue
		}
		timer.Reset(sleep)
		select {
		case <-timer.C():
		case <-s.wake:
		case <-ctx.Done():
		}
	}
	return nil
}

// Healthy returns an error if the timer goroutine has hung.
func (s *Scheduler) Healthy() error {
	if since := s.asleepSince.Load(); since != nil && s.config.Clock.Since(*since) > maxSilence {
		return fmt.Errorf("the timer has not woken since %s", since.UTC().Format(time.RFC3339))
	}
	return nil
}

// popDue returns either a due key, or how long to sleep.
func (s *Scheduler) popDue(now time.Time) (decide.Key, time.Duration) {
	s.mu.Lock()
	defer s.unlock()
	key, millis, ok := s.deadlines.Peek()
	if !ok {
		return decide.Key{}, maxSleep
	}
	left := time.UnixMilli(millis).Sub(now)
	if left > 0 {
		return decide.Key{}, min(left, maxSleep)
	}
	s.deadlines.Pop()
	s.config.Metrics.TimerLateness.Observe(-left.Seconds())
	return key, 0
}

func (s *Scheduler) unlock() {
	s.config.Metrics.HeapDepth.Set(float64(s.deadlines.Len()))
	s.mu.Unlock()
}
