package scheduler

import (
	"iter"
	"maps"

	"github.com/kube-lapse/lapse/decide"
)

// Place is where a key is.
type Place string

// The places of a key.
const (
	InHeap     Place = "in the heap"
	Ready      Place = "in the ready queue"
	WithWorker Place = "with a worker"
	Parked     Place = "parked"
)

// Places returns where each key is. It is there to check that none is in two places, or in none.
func (s *Scheduler) Places() map[decide.Key][]Place {
	s.mu.Lock()
	defer s.mu.Unlock()
	places := map[decide.Key][]Place{}
	note := func(place Place, keys iter.Seq[decide.Key]) {
		for key := range keys {
			places[key] = append(places[key], place)
		}
	}
	note(Ready, maps.Keys(s.ready.waiting))
	note(WithWorker, maps.Keys(s.working.keys))
	note(Parked, maps.Keys(s.parked.keys))
	s.deadlines.RemoveFunc(func(key decide.Key) bool {
		if _, isTimeLimit := s.parked.keys[key]; !isTimeLimit {
			places[key] = append(places[key], InHeap)
		}
		return false
	})
	return places
}
