// Package holders watches all the resources that can show one kind of relation, for as long as some rule needs it, and
// knows when one could go unseen. It knows nothing of what they show.
package holders

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// Setting is what every Set of one process has in common.
type Setting struct {
	Sources   *source.Client
	Snapshots *snapshot.Store
	// Recall reads what the last process has stored. It must succeed before the holders count as known.
	Recall func(context.Context) error
	// DoubtChanged follows each change to what Doubt returns.
	DoubtChanged func()
	Observer     watch.Observer
	Clock        clock.WithDelayedExecution
}

// Config is what a Set needs.
type Config[T watch.Entry] struct {
	Setting
	// Relation names what the holders show, as in "a use".
	Relation string
	Holds    func(*decide.Resource) bool
	// GroupMayHold is asked of an API group whose resources are not all known.
	GroupMayHold func(group string) bool
	Selector     func(*decide.Resource) string
	// Parts is empty, and not nil, for a resource of which the metadata is enough.
	Parts func(*decide.Resource) decide.Parts

	// Reduce makes the entry, and reports whether it is worth keeping.
	Reduce func(*decide.Resource, source.Item) (T, bool)
	// Replace hears of each entry that comes, changes or goes. Either may be none. Calls may overlap.
	Replace func(old, next T)
	// Resumed follows each time in which a change may have been missed, with its start. That is zero for the first.
	Resumed func(blindSince time.Time)
	// Stopped follows the end of the need, while SeenUntil still answers for it.
	Stopped func()
}

// Set is safe for concurrent use.
type Set[T watch.Entry] struct {
	config   Config[T]
	cue      wake.Signal
	catchUps *fresh.Cache[struct{}, CatchUp]

	mu       sync.Mutex
	needed   bool
	watchers map[*decide.Resource]*watch.Watcher[T]
	sight
}

// New returns a Set that watches nothing.
func New[T watch.Entry](config Config[T]) *Set[T] {
	return &Set[T]{config: config, cue: wake.NewSignal(), catchUps: fresh.New[struct{}, CatchUp](config.Clock), sight: sight{doubt: starting}}
}

// Need says whether some rule needs the holders.
func (s *Set[T]) Need(needed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.needed = needed; needed || s.watchers != nil {
		s.cue.Send()
	}
}

// Review follows each change to what is served or granted.
func (s *Set[T]) Review() { s.cue.Send() }

// Watches returns those that run.
func (s *Set[T]) Watches() []*watch.Watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return snapshot.WatchesOf(slices.Collect(maps.Values(s.watchers)))
}

// Run watches the holders while they are needed, until ctx ends.
func (s *Set[T]) Run(ctx context.Context) {
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer s.loseSight(s.config.Clock.Now, starting)
	for recalled, backoff := false, wake.NewBackoff(); s.cue.Await(ctx); {
		if !s.follow(ctx, &goroutines) {
			recalled = false
			continue
		}
		if !recalled {
			if err := s.config.Recall(ctx); err != nil {
				s.loseSight(s.config.Clock.Now, decide.Veto{Reason: decide.Unknown, Detail: err.Error()})
				s.config.DoubtChanged()
				wake.Sleep(ctx, s.config.Clock, backoff.Step())
				s.cue.Send()
				continue
			}
			recalled, backoff = true, wake.NewBackoff()
		}
		s.settle()
	}
}

// follow starts and stops watches to match what is served, and reports whether any are needed.
func (s *Set[T]) follow(ctx context.Context, goroutines *sync.WaitGroup) (needed bool) {
	s.mu.Lock()
	before, needed := s.watchers, s.needed
	if s.watchers = nil; needed {
		s.watchers = map[*decide.Resource]*watch.Watcher[T]{}
		var pace watch.Pace
		for _, resource := range s.holding(s.config.Snapshots.Load()) {
			if s.watchers[resource] = before[resource]; before[resource] == nil {
				s.watchers[resource] = s.newWatcher(ctx, resource.Everywhere())
				s.watchers[resource].Start(ctx, goroutines, pace.Delay(resource))
			}
		}
	} else {
		s.loseSightLocked(s.config.Clock.Now, starting)
	}
	after := s.watchers
	s.mu.Unlock()
	if !needed && before != nil {
		s.config.Stopped()
		s.mu.Lock()
		s.blindSince = time.Time{}
		s.mu.Unlock()
	}
	for resource, w := range before {
		if after[resource] == nil {
			w.Stop()
		}
	}
	return needed
}

func (s *Set[T]) holding(current *snapshot.Snapshot) []*decide.Resource {
	return slices.DeleteFunc(current.SortedExpirable(), func(resource *decide.Resource) bool { return !s.config.Holds(resource) })
}

func (s *Set[T]) newWatcher(ctx context.Context, where decide.Area) *watch.Watcher[T] {
	var none T
	// An informer that ends discards what it has not delivered, so its store cannot say what Replace has had.
	delivered := map[string]T{}
	drop := func(gone func(path string) bool) {
		for path, entry := range delivered {
			if gone(path) {
				delete(delivered, path)
				s.config.Replace(entry, none)
			}
		}
	}
	return watch.New(watch.Config[T]{
		Spec: watch.Spec{Area: where, Selector: s.config.Selector(where.Resource)}, Clock: s.config.Clock,
		Source: s.config.Sources.Parts(where, s.config.Parts(where.Resource)).Fleeting(),
		Reduce: func(_ context.Context, read source.Item, _ *watch.Store[T]) (T, bool) {
			return s.config.Reduce(where.Resource, read)
		},
		Observer: watch.Observer{Failed: s.config.Observer.Failed, Changed: func(health *watch.Health) {
			if s.config.Observer.Changed(health); !health.Live() {
				s.loseSight(health.Since, s.doubtOf(health))
			}
			s.cue.Send()
		}},
		Handler: watch.Handler[T]{
			Put: func(_, _, current T) {
				s.config.Replace(delivered[current.Key().Path], current)
				delivered[current.Key().Path] = current
			},
			Remove: func(entry T) {
				if old := delivered[entry.Key().Path]; old != none {
					delete(delivered, entry.Key().Path)
					s.config.Replace(old, none)
				}
			},
			Listed:  func(store *watch.Store[T]) { drop(func(path string) bool { return store.Get(path) == none }) },
			Stopped: func() { drop(func(string) bool { return ctx.Err() == nil }) },
		},
	})
}
