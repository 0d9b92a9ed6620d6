package watch

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	// listSilence is how long a first list may make no progress, or a closed watch take to reopen.
	listSilence = 10 * time.Second
	// urgentGap takes its place for reopening a watch that is urgent.
	urgentGap = time.Second
)

// attempt is one list and the unbroken watch after it. It ends at the first gap in what it has seen.
type attempt[T Entry] struct {
	*Watcher[T]
	ctx      context.Context
	cancel   context.CancelCauseFunc
	feed     *feed[T]
	silence  clock.Timer
	position position

	mu     sync.Mutex
	listed bool
}

// inform makes one attempt, and returns what has ended it.
func (w *Watcher[T]) inform(parent context.Context) error {
	a := &attempt[T]{Watcher: w, position: position{moved: wake.NewSignal()}}
	a.ctx, a.cancel = context.WithCancelCause(parent)
	a.feed = newFeed(a.ctx, w)
	var term int64
	if w.config.Term != nil {
		var over context.Context
		term, over = w.config.Term()
		defer context.AfterFunc(over, func() { a.fail(errNewTerm) })()
	}
	version, err := a.firstList()
	if err == nil {
		err = a.feed.flush()
	}
	if err == nil {
		w.deliver(a.feed.store, term)
		a.position.set(version)
		w.following.Store(a)
		err = a.follow(version)
		w.following.Store(nil)
	}
	a.fail(err)
	a.feed.close()
	w.config.Handler.Ended()
	return context.Cause(a.ctx)
}

// deliver makes a complete list the last known state. The store must answer before the handler hears of its contents.
func (w *Watcher[T]) deliver(store *Store[T], term int64) {
	var none T
	before := w.store.Load()
	w.publish(store)
	for _, entry := range store.All() {
		w.config.Handler.Put(before.Get(entry.Key().Path), none, entry)
	}
	w.term.Store(term)
	w.config.Handler.Listed(store)
}

// firstList fills the feed, by a streaming list or else page by page, and returns the version to watch from.
func (a *attempt[T]) firstList() (version string, err error) {
	streaming, stopStream := context.WithCancel(a.ctx)
	defer stopStream()
	// Pages may go on: a list that is merely slow must be able to finish.
	a.silence = a.clock.AfterFunc(listSilence, func() {
		a.unlessEnded(func() {
			if !a.listed {
				a.setHealth(failing, errSilent)
			}
		})
		stopStream()
	})
	defer a.silence.Stop()
	a.config.Source.OnProgress(func() { a.silence.Reset(listSilence) })
	if a.Access == ByWatch {
		version, err = a.config.Source.StreamList(streaming, a.Selector, a.takeListed)
	}
	if a.Access != ByWatch || err != nil {
		a.feed.close()
		a.feed = newFeed(a.ctx, a.Watcher)
		version, err = a.list(a.ctx, a.takeListed)
	}
	a.unlessEnded(func() { a.listed = true })
	if err == nil {
		err = a.ctx.Err() // an object may have been left out
	}
	return version, err
}

// takeListed counts as progress, however long the reducer waits.
func (a *attempt[T]) takeListed(read source.Item) {
	a.silence.Stop()
	a.take(apiwatch.Added, read)
	a.silence.Reset(listSilence)
}

func (a *attempt[T]) take(change apiwatch.EventType, read source.Item) {
	switch entry, keep := a.config.Reduce(a.ctx, read, a.store.Load()); {
	case entry == *new(T): // the attempt is ending
	case keep:
		a.feed.send(change, entry)
	case change != apiwatch.Added:
		a.feed.send(apiwatch.Deleted, entry)
	}
}

// follow passes on the changes after the list, until it fails.
func (a *attempt[T]) follow(version string) error {
	gap := listSilence
	if a.Access != ByWatch {
		return errListedOnce
	} else if a.config.Urgent {
		gap = urgentGap
	}
	return follow(a.ctx, following{
		Open: a.config.Source.Watch, Selector: a.Selector, Version: version, MaxGap: gap, Clock: a.clock,
		Opened: sync.OnceFunc(func() { a.unlessEnded(func() { a.setHealth(live, nil) }) }),
		Heard:  func() { a.heard.Store(a.clock.Now().UnixMilli()) },
		Take: func(event source.Event) {
			if event.Live, event.Gone = true, event.Type == apiwatch.Deleted; event.Type != apiwatch.Bookmark {
				a.take(event.Type, event.Item)
			}
			a.position.set(event.Version())
		},
	})
}

func (a *attempt[T]) fail(err error) {
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		err = errInterrupted
	}
	a.unlessEnded(func() {
		a.setHealth(failing, err)
		a.cancel(err)
	})
}

func (a *attempt[T]) unlessEnded(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ctx.Err() == nil {
		change()
	}
}
