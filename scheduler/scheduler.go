// Package scheduler owns when each key is next looked at, and knows nothing of why. A key is in at most one place: in
// the heap, in the ready queue, with a worker, or parked. One goroutine owns the one timer.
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
	"github.com/kube-lapse/lapse/scheduler/wake"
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
}

// Workers take the keys that are due. No method may block.
type Workers interface {
	// Room reports whether they can take a key now, and whether it may be one of the backlog.
	Room() (some, forLate bool)
	// Freed is sent to when Room may have a better answer.
	Freed() <-chan struct{}
	// Take must be followed by a call of Done.
	Take(key decide.Key, late bool)
	// RuleOf returns the rule under which a due key takes its turn. It must not call the Scheduler.
	RuleOf(decide.Key) *decide.Rule
}

// Scheduler is safe for concurrent use. It accepts deadlines before Run starts.
type Scheduler struct {
	config Config
	sooner wake.Signal
	// awakeAt is nil unless the timer goroutine runs.
	awakeAt atomic.Pointer[time.Time]

	mu sync.Mutex
	// deadlines is in Unix milliseconds, as nanoseconds overflow in 2262. It also has the time limits of parked keys.
	deadlines heap.Heap[decide.Key]
	ready     readyQueue
	working   working
	parked    parking
	// workers is nil while Run does not run. No key is ready then, as only a queue that moves sheds those that are cancelled.
	workers   Workers
	runsSince int64
}

// New returns an empty Scheduler.
func New(config Config) *Scheduler {
	return &Scheduler{config: config, sooner: wake.NewSignal(), working: newWorking()}
}

// Set follows each change to the key's object, with its deadline or the zero time for none. Whatever the key was
// waiting for is void.
func (s *Scheduler) Set(key decide.Key, due time.Time) {
	s.mu.Lock()
	defer s.unlock()
	if !s.working.noteChange(key, due) {
		s.parked.remove(key)
		s.placeLocked(key, due)
	}
}

// Done takes a key back from its worker.
func (s *Scheduler) Done(key decide.Key, wait decide.Wait) {
	s.mu.Lock()
	defer s.unlock()
	now := s.config.Clock.Now()
	switch again, due := s.working.end(key, wait); {
	case again:
		s.placeLocked(key, decide.Earliest(due, now))
	case wait.IsZero():
	case !wait.Until.IsZero() && !wait.Until.After(now):
		s.placeLocked(key, wait.Until)
	default:
		s.placeLocked(key, wait.Until)
		s.parked.add(key, wait.On)
	}
}

// Wake announces that a dependency has changed. The keys that wait on it are due at once, and no others.
func (s *Scheduler) Wake(dependency decide.Dependency) {
	s.mu.Lock()
	defer s.unlock()
	s.working.noteWake(dependency)
	now := s.config.Clock.Now()
	for key := range s.parked.waiters[dependency] {
		s.parked.remove(key)
		s.placeLocked(key, now)
	}
}

// Sweep drops each key for which gone returns true. gone must not call the Scheduler.
func (s *Scheduler) Sweep(gone func(decide.Key) bool) {
	s.mu.Lock()
	defer s.unlock()
	s.deadlines.RemoveFunc(gone)
	maps.DeleteFunc(s.ready.waiting, func(key decide.Key, _ waiter) bool { return gone(key) })
	for key := range s.parked.keys {
		if gone(key) {
			s.parked.remove(key)
		}
	}
	for key := range s.working.keys {
		if gone(key) {
			s.working.noteChange(key, time.Time{})
		}
	}
}

// placeLocked puts the key in the heap or the ready queue or, for the zero time, in neither.
func (s *Scheduler) placeLocked(key decide.Key, at time.Time) {
	millis := at.Add(time.Millisecond - 1).UnixMilli() // rounded up, so never early
	switch now := s.config.Clock.Now(); {
	case at.IsZero():
		s.deadlines.Remove(key)
		delete(s.ready.waiting, key)
	case !at.After(now) && s.workers != nil:
		s.deadlines.Remove(key)
		s.ready.add(key, waiter{s.workers.RuleOf(key), millis, now.UnixMilli()}, now)
		s.sooner.Send()
	default:
		delete(s.ready.waiting, key)
		if _, earliest, waiting := s.deadlines.Peek(); !waiting || millis < earliest {
			s.sooner.Send()
		}
		s.deadlines.Set(key, millis)
	}
}

// Run hands each key that falls due to the workers, until ctx ends.
// While they have no room, the backlog stays here, where it can still be moved or cancelled.
// It may be called again once it has returned and each key is Done. What was parked is then looked at afresh.
func (s *Scheduler) Run(ctx context.Context, workers Workers) {
	s.begin(workers)
	defer s.end()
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
		case <-s.sooner:
		case <-workers.Freed():
		case <-ctx.Done():
		}
	}
}

func (s *Scheduler) begin(workers Workers) {
	s.mu.Lock()
	defer s.unlock()
	s.workers, s.runsSince = workers, s.config.Clock.Now().UnixMilli()
	for key := range s.parked.keys {
		s.deadlines.Set(key, s.runsSince)
	}
	s.parked = parking{}
}

func (s *Scheduler) end() {
	s.mu.Lock()
	defer s.unlock()
	for key, w := range s.ready.waiting {
		s.deadlines.Set(key, w.deadline)
	}
	s.workers, s.ready = nil, readyQueue{}
}

// Healthy returns an error if the timer goroutine has hung.
func (s *Scheduler) Healthy() error {
	if since := s.awakeAt.Load(); since != nil && s.config.Clock.Since(*since) > maxSilence {
		return fmt.Errorf("the timer has not woken since %s", since.UTC().Format(time.RFC3339))
	}
	return nil
}

// popDue moves some due keys from the heap to the ready queue, and returns how long it is until there are more.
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
		s.parked.remove(key)
		s.ready.add(key, waiter{s.workers.RuleOf(key), millis, max(millis, s.runsSince)}, now)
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
	if key, late, ok = s.ready.next(now, forLate); ok {
		s.working.begin(key)
		s.config.Metrics.TimerLateness.Observe(max(0, now.Sub(time.UnixMilli(s.ready.leave(key).since)).Seconds()))
	}
	return key, late, ok
}

func (s *Scheduler) unlock() {
	s.config.Metrics.HeapDepth.Set(float64(s.deadlines.Len() + len(s.ready.waiting)))
	s.mu.Unlock()
}
