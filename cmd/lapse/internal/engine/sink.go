package engine

import (
	"slices"

	"github.com/kube-lapse/lapse/decide"
)

// sink turns what the informers see into deadlines. It is the hot path.
type sink struct{ *Engine }

func (s sink) Changed(previous, current *decide.Record) {
	for _, warning := range current.Warnings() {
		if previous == nil || previous.UID() != current.UID() || !slices.Contains(previous.Warnings(), warning) {
			s.deleter.Warn(current, warning)
		}
	}
	key, deadline := current.Key(), s.decider.Deadline(current)
	if deadline.IsZero() {
		s.Dropped(key)
		return
	}
	if previous != nil && deadline.After(s.clock.Now()) {
		s.deleter.Forget(key)
	}
	s.scheduler.Set(key, deadline)
}

func (s sink) Dropped(key decide.Key) {
	s.scheduler.Cancel(key)
	s.deleter.Forget(key)
}

func (s sink) Sweep() {
	gone := func(key decide.Key) bool { return s.cluster.Record(key) == nil }
	s.scheduler.CancelFunc(gone)
	s.deleter.ForgetFunc(gone)
}

func (s sink) Reconsider(reason decide.Reason, namespace string) {
	s.deleter.Reconsider(reason, namespace)
}
