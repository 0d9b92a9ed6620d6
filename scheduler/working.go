package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// working holds the keys that are with a worker, and what has happened since each was handed on. A worker may have
// read the state from before that, so its answer cannot be trusted to cover it.
type working struct {
	keys map[decide.Key]work
	// woken has the number of each dependency's last announcement, for as long as a worker may have missed it.
	woken         map[decide.Dependency]uint64
	announcements uint64
	pruneAt       int
}

type work struct {
	after   uint64 // the announcements before the key was handed on
	changed bool
	due     time.Time // as the last change has set it
}

func newWorking() working {
	return working{keys: map[decide.Key]work{}, woken: map[decide.Dependency]uint64{}}
}

func (w *working) begin(key decide.Key) { w.keys[key] = work{after: w.announcements} }

// noteChange reports whether the key is with a worker.
func (w *working) noteChange(key decide.Key, due time.Time) bool {
	held, ok := w.keys[key]
	if ok {
		w.keys[key] = work{held.after, true, due}
	}
	return ok
}

func (w *working) noteWake(dependency decide.Dependency) {
	if len(w.keys) == 0 {
		return
	}
	w.announcements++
	if w.woken[dependency] = w.announcements; len(w.woken) > w.pruneAt {
		oldest := w.announcements
		for _, held := range w.keys {
			oldest = min(oldest, held.after)
		}
		maps.DeleteFunc(w.woken, func(_ decide.Dependency, number uint64) bool { return number <= oldest })
		w.pruneAt = 2*len(w.woken) + len(w.keys)
	}
}

// end reports whether something has happened that the worker's answer may not cover, and the deadline of any change.
func (w *working) end(key decide.Key, wait decide.Wait) (again bool, due time.Time) {
	held := w.keys[key]
	delete(w.keys, key)
	if held.changed {
		return !held.due.IsZero() || !wait.IsZero(), held.due
	}
	return slices.ContainsFunc(wait.On, func(on decide.Dependency) bool { return w.woken[on] > held.after }), due
}
