package holders

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

var starting = decide.Veto{Reason: decide.Unknown, Detail: "the objects that its deadline rests on are still being read", Transient: true}

// sight is how far the holders are known.
type sight struct {
	// doubt is the zero Veto while every change is seen. Only settle ends it.
	doubt decide.Veto
	// blindSince is when that last held, or zero if it never has.
	blindSince time.Time
	losses     int
	checked    *snapshot.Coverage
}

// Doubt is the zero Veto unless a change to a holder could go unseen.
func (s *Set[T]) Doubt() decide.Veto {
	known := s.config.Snapshots.Coverage()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doubt.Reason == "" && s.checked != known { // there may be a new resource
		s.checked = known
		if doubt := s.findDoubtLocked(known); doubt.Reason != "" {
			s.loseSightLocked(s.config.Clock.Now, doubt)
			s.cue.Send()
		}
	}
	return s.doubt
}

// SeenUntil returns the time up to which every change has been seen, or zero.
func (s *Set[T]) SeenUntil() time.Time {
	if s.Doubt().Reason == "" {
		return s.config.Clock.Now()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.blindSince
}

func (s *Set[T]) loseSight(since func() time.Time, doubt decide.Veto) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loseSightLocked(since, doubt)
}

func (s *Set[T]) loseSightLocked(since func() time.Time, doubt decide.Veto) {
	if s.doubt.Reason == "" {
		s.blindSince = since()
	} else if !s.blindSince.IsZero() {
		s.blindSince = decide.Earliest(s.blindSince, since())
	}
	s.doubt = doubt
	s.losses++
}

// settle ends the doubt once its causes have, and after Resumed has made up for it.
func (s *Set[T]) settle() {
	known := s.config.Snapshots.Coverage()
	s.mu.Lock()
	before, doubt := s.doubt, s.findDoubtLocked(known)
	if doubt.Reason != "" {
		s.loseSightLocked(s.config.Clock.Now, doubt)
	}
	blindSince, losses, resumes := s.blindSince, s.losses, doubt.Reason == "" && before.Reason != ""
	if resumes {
		s.blindSince = s.config.Clock.Now()
	}
	s.mu.Unlock()
	if resumes {
		s.config.Resumed(blindSince)
		s.mu.Lock()
		if s.losses == losses { // or else the cue has been sent again
			s.doubt, s.checked = decide.Veto{}, known
		}
		s.mu.Unlock()
	}
	if before.Reason != "" || doubt.Reason != "" {
		s.config.DoubtChanged()
	}
}

// findDoubtLocked prefers a lasting cause.
func (s *Set[T]) findDoubtLocked(known *snapshot.Coverage) (found decide.Veto) {
	note := func(doubt decide.Veto) {
		if doubt.Reason != "" && (found.Reason == "" || found.Transient && !doubt.Transient) {
			found = doubt
		}
	}
	note(s.undiscovered(known))
	for _, resource := range s.holding(known.Snapshot) {
		if w := s.watchers[resource]; w == nil {
			note(starting)
		} else {
			note(s.doubtOf(w.Health()))
		}
	}
	return found
}

// undiscovered is the zero Veto unless there may be holders that discovery lacks.
func (s *Set[T]) undiscovered(known *snapshot.Coverage) (found decide.Veto) {
	for _, group := range slices.Sorted(maps.Keys(known.Doubts)) {
		if doubt := known.Doubts[group]; s.config.GroupMayHold(group) && (found.Reason == "" || found.Transient && !doubt.Transient) {
			found = doubt
			found.Detail = fmt.Sprintf("%s could go unseen: %s", s.config.Relation, doubt.Detail)
		}
	}
	return found
}

func (s *Set[T]) doubtOf(health *watch.Health) decide.Veto {
	return health.Doubt(s.config.Relation + " could go unseen")
}
