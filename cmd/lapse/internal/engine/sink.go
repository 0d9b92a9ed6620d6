package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// sink turns what the informers see into deadlines. It is the hot path.
type sink struct {
	*Engine
	// Several watches can see one object, and the deadline that is set last must be the one that was worked out last.
	mu sync.Mutex
}

func (s *sink) Changed(previous, current *decide.Record) {
	for _, warning := range current.Warnings() {
		if previous == nil || previous.UID() != current.UID() || !slices.Contains(previous.Warnings(), warning) {
			s.deleter.Warn(current, warning)
		}
	}
	s.reschedule(current.Key())
}

func (s *sink) Dropped(key decide.Key) { s.reschedule(key) }

func (s *sink) Rematched(key decide.Key) {
	s.reschedule(key)
	s.deleter.Recount()
}

func (s *sink) Recount() { s.deleter.Recount() }

func (s *sink) reschedule(key decide.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.clock.Now()
	deadline := s.deadline(key, now)
	if !due(deadline, now) {
		s.deleter.Forget(key)
	}
	if at := s.deleter.WakeAt(key, deadline, now); at.IsZero() {
		s.scheduler.Cancel(key)
	} else {
		s.scheduler.Set(key, at)
	}
}

func (s *sink) deadline(key decide.Key, now time.Time) time.Time {
	deadline, _ := s.decider.Deadline(s.cluster.Records(key), now)
	return deadline
}

func due(deadline, now time.Time) bool { return !deadline.IsZero() && !deadline.After(now) }

func (s *sink) Sweep() {
	gone := func(key decide.Key) bool { return !s.policies.isTick(key) && s.deadline(key, s.clock.Now()).IsZero() }
	s.scheduler.CancelFunc(gone)
	s.deleter.ForgetWarnings(gone)
	// What is held may have been waiting under a rule that is gone, with another rule due behind it.
	var held []decide.Key
	s.deleter.ForgetFunc(func(key decide.Key) bool {
		now := s.clock.Now()
		deadline := s.deadline(key, now)
		if !deadline.IsZero() {
			held = append(held, key)
		}
		return !due(deadline, now)
	})
	for _, key := range held {
		s.reschedule(key)
	}
}

func (s *sink) Reconsider(reason decide.Reason, namespace string) {
	s.deleter.Reconsider(reason, namespace)
}

// ClockCorrected has the schedules start over from the stored status, since ticks and scans went by the wrong clock.
func (s *sink) ClockCorrected() { s.beginTerm(false) }

func (s *sink) Republish() {
	if s.home != nil {
		s.home.Republish()
	}
}

func (s *sink) Remember() {
	if s.home != nil {
		s.home.Remember()
	}
}

func (s *sink) Warn(record *decide.Record, warning decide.Warning) { s.deleter.Warn(record, warning) }
