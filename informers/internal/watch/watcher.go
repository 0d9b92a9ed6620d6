package watch

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// Config is what a Watcher needs.
type Config[T Entry] struct {
	Spec
	// Source reads the area.
	Source source.Source
	// Reduce makes the entry, and reports whether it is worth keeping. It may return none only once ctx has ended.
	Reduce  func(ctx context.Context, read source.Item, known *Store[T]) (entry T, keep bool)
	Handler Handler[T]
	// Urgent is for a watch on which every deletion rests. It counts as failing sooner.
	Urgent bool
	// Term, unless nil, returns a number for the list that is about to begin, and a context whose end calls for another.
	Term     func() (int64, context.Context)
	Observer Observer
	Clock    clock.WithDelayedExecution
}

// Handler takes what one watcher sees. Its calls come one at a time, and each function may be nil.
type Handler[T Entry] struct {
	// Put follows an entry's arrival in the store. replaced is the entry that the same informer had before, and previous
	// the one that the watcher had; they differ in the first list after a restart.
	Put    func(previous, replaced, current T)
	Remove func(T)
	// Listed follows the delivery of each informer's first list. An informer that ends discards the events that it has
	// not delivered, and this is the time to make up for them.
	Listed func(*Store[T])
	// Ended follows the end of each informer, and Stopped that of the last.
	Ended, Stopped func()
}

// Watcher keeps one watch going through a series of informers.
//
// An informer says nothing of its state once it has synced, and relists in secret. So each of these lives for one list
// and an unbroken watch, and any gap starts a new one.
type Watcher[T Entry] struct {
	*Watch
	config Config[T]
	// store is that of the newest informer that has listed. It outlives its informer, as the last known state.
	store atomic.Pointer[Store[T]]
	term  atomic.Int64
	// following is the attempt that has listed, until it ends.
	following  atomic.Pointer[attempt[T]]
	catchingUp sync.Mutex
}

// New returns a Watcher that has not started.
func New[T Entry](config Config[T]) *Watcher[T] {
	handler := &config.Handler
	if handler.Put == nil {
		handler.Put = func(_, _, _ T) {}
	}
	if handler.Remove == nil {
		handler.Remove = func(T) {}
	}
	if handler.Listed == nil {
		handler.Listed = func(*Store[T]) {}
	}
	for _, hook := range []*func(){&handler.Ended, &handler.Stopped} {
		if *hook == nil {
			*hook = func() {}
		}
	}
	config.Source = config.Source.Only(config.Name)
	w := &Watcher[T]{config: config}
	w.Watch = &Watch{
		Spec: config.Spec, clock: config.Clock, observer: config.Observer, inform: w.inform, stopped: handler.Stopped,
		relist: wake.NewSignal(), nextList: make(chan struct{}),
	}
	w.health.Store(&Health{area: config.Area})
	return w
}

// Get returns the last known entry with that decide.Key.Path, or none.
func (w *Watcher[T]) Get(path string) T { return w.store.Load().Get(path) }

// Only is Get for a watch on one object in a namespace.
func (w *Watcher[T]) Only() T { return w.Get(w.Namespace + "/" + w.Name) }

// All returns the last known entries.
func (w *Watcher[T]) All() []T { return w.store.Load().All() }

// Term returns the number that Config.Term gave the list which the entries come from.
func (w *Watcher[T]) Term() int64 { return w.term.Load() }

func (w *Watcher[T]) publish(store *Store[T]) {
	w.store.Store(store)
	w.hasListed.Store(true)
}

// list hands over what there is, and returns the version to watch from.
func (w *Watcher[T]) list(ctx context.Context, take func(source.Item)) (version string, err error) {
	if w.Access != ByGet {
		return w.config.Source.List(ctx, w.Selector, take)
	}
	read, err := w.config.Source.Get(ctx, w.Name)
	if err != nil {
		return "", err
	}
	take(read)
	return read.Meta.ResourceVersion, nil
}

// ListOnce takes the place of Start for a single look at a cluster. The watch then counts as live, or as failing.
func (w *Watcher[T]) ListOnce(ctx context.Context) error {
	entries, store, none := cache.NewStore(cache.MetaNamespaceKeyFunc), &Store[T]{}, *new(T)
	store.entries.Store(&entries)
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	// The list of a custom resource hangs while its conversion webhook is down.
	silence := w.config.Clock.AfterFunc(listSilence, func() {
		if w.Resource.Custom {
			giveUp(errSilent)
		}
	})
	defer silence.Stop()
	_, err := w.list(ctx, func(read source.Item) {
		silence.Reset(listSilence)
		if entry, keep := w.config.Reduce(ctx, read, nil); keep {
			_ = entries.Add(stored[T]{entry}) // an in-memory store has no errors
			w.config.Handler.Put(none, none, entry)
		}
	})
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		w.setHealth(failing, err)
		return err
	}
	w.publish(store)
	w.config.Handler.Listed(store)
	w.setHealth(live, nil)
	return nil
}
