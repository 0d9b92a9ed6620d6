// Package scheduler holds every deadline in one heap, and hands each key on when its time comes.
// One goroutine owns the one timer.
package scheduler

import (
	"context"
	"fmt"
	"maps"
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
	// popBatch is how many due keys leave the heap between two hand-offs.
	popBatch = 64
)

// Config is what a Scheduler needs.
type Config struct {
	Clock   clock.Clock
	Metrics *metrics.Metrics
	// RuleOf returns the rule under which a due key takes its turn. It must not call the Scheduler.
	RuleOf func(decide.Key) *decide.Rule
}

// Workers take the keys that are due. No method may block.
type Workers interface {
	// Room reports whether they can take a key now, and whether it may be one of the backlog.
	Room() (some, forLate bool)
	// Freed is sent to when Room may have a better answer.
	Freed() <-chan struct{}
	Take(key decide.Key, late bool)
}

// Scheduler is safe for concurrent use. It accepts deadlines before Run starts.
type Scheduler struct {
	config Config
	wake   chan struct{}
	// awakeAt is nil unless the timer goroutine runs.
	awakeAt atomic.Pointer[time.Time]

	mu        sync.Mutex
	deadlines heap.Heap[decide.Key] // in Unix milliseconds: nanoseconds overflow in 2262
	line      line                  // a key is in one of the two at most
	// runsSince is 0 while Run does not run. Every key is then in the heap, as only a line that moves sheds those that
	// are cancelled.
	runsSince int64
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
	s.mu.Lock()
	defer s.unlock()
	if now := s.config.Clock.Now(); !at.After(now) && s.runsSince != 0 {
		s.deadlines.Remove(key)
		s.line.add(key, waiter{s.config.RuleOf(key), millis, now.UnixMilli()}, now)
		s.wakeUp()
		return
	}
	if !mayPostpone {
		if _, inLine := s.line.waiting[key]; inLine {
			return
		}
		if current, ok := s.deadlines.Get(key); ok {
			millis = min(millis, current)
		}
	}
	delete(s.line.waiting, key)
	if _, earliest, waiting := s.deadlines.Peek(); !waiting || millis < earliest {
		s.wakeUp()
	}
	s.deadlines.Set(key, millis)
}

func (s *Scheduler) wakeUp() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Cancel removes the key's deadline, if it has one.
func (s *Scheduler) Cancel(key decide.Key) {
	s.mu.Lock()
	defer s.unlock()
	s.deadlines.Remove(key)
	delete(s.line.waiting, key)
}

// CancelFunc removes the deadline of every key for which gone returns true. gone must not call the Scheduler.
func (s *Scheduler) CancelFunc(gone func(decide.Key) bool) {
	s.mu.Lock()
	defer s.unlock()
	s.deadlines.RemoveFunc(gone)
	maps.DeleteFunc(s.line.waiting, func(key decide.Key, _ waiter) bool { return gone(key) })
}

// Run hands each key that falls due to the workers, until ctx ends.
// While they have no room, the backlog stays here, where it can still be moved or cancelled.
// It may be called again once it has returned.
func (s *Scheduler) Run(ctx context.Context, workers Workers) {
	s.setRunning(s.config.Clock.Now().UnixMilli())
	defer s.setRunning(0)
	timer := s.config.Clock.NewTimer(maxSleep)
	defer timer.Stop()
	defer s.awakeAt.Store(nil)
	for ctx.Err() == nil {
		now := s.config.Clock.Now()
		s.awakeAt.Store(&now)
		sleep := s.popDue(now)
		if key, late, ok := s.next(now, workers); ok {
			workers.Take(key, late)
			continue
		}
		timer.Reset(sleep)
		select {
		case <-timer.C():
		case <-s.wake:
		case <-workers.Freed():
		case <-ctx.Done():
		}
	}
}

func (s *Scheduler) setRunning(since int64) {
	s.mu.Lock()
	defer s.unlock()
	for key, w := range s.line.waiting {
		s.deadlines.Set(key, w.deadline)
	}
	s.runsSince, s.line = since, line{}
}

// Healthy returns an error if the timer goroutine has hung.
func (s *Scheduler) Healthy() error {
	if since := s.awakeAt.Load(); since != nil && s.config.Clock.Since(*since) > maxSilence {
		return fmt.Errorf("the timer has not woken since %s", since.UTC().Format(time.RFC3339))
	}
	return nil
}

// popDue moves some due keys from the heap into line, and returns how long it is until there are more.
func (s *Scheduler) popDue(now time.Time) time.Duration {
	s.mu.Lock()
	defer s.unlock()
	for range popBatch {
		key, millis, ok := s.deadlines.Peek()
		if !ok {
			return maxSleep
		}
		left := time.UnixMilli(millis).Sub(now)
		if left > 0 {
			return min(left, maxSleep)
		}
		s.deadlines.Pop()
		s.line.add(key, waiter{s.config.RuleOf(key), millis, max(millis, s.runsSince)}, now)
	}
	return 0
}

func (s *Scheduler) next(now time.Time, workers Workers) (key decide.Key, late, ok bool) {
	some, forLate := workers.Room()
	if !some {
		return key, false, false
	}
	s.mu.Lock()
	defer s.unlock()
	if key, late, ok = s.line.next(now, forLate); ok {
		s.config.Metrics.TimerLateness.Observe(max(0, now.Sub(time.UnixMilli(s.line.leave(key).since)).Seconds()))
	}
	return key, late, ok
}

func (s *Scheduler) unlock() {
	s.config.Metrics.HeapDepth.Set(float64(s.deadlines.Len() + len(s.line.waiting)))
	s.mu.Unlock()
}
