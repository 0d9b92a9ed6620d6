package informers

import (
	"context"
	"errors"
	"sync"
	"time"
)

// relistAge is how old a list of protections may be when an object is deleted on the strength of it.
const relistAge = time.Second

// relists has a watcher that may only list do so again. Roles written for Kyverno often lack the right to watch, and
// without this a protection that came after the start would not keep its owners.
type relists struct {
	wanted signal

	mu    sync.Mutex
	began time.Time     // of the last list that was delivered
	next  chan struct{} // closed when the next has been
}

func newRelists() *relists { return &relists{wanted: newSignal(), next: make(chan struct{})} }

func (r *relists) delivered(began time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.next)
	r.began, r.next = began, make(chan struct{})
}

func (r *relists) latest() (began time.Time, next <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.began, r.next
}

// relistUnwatched returns once each resource that cannot be watched has been listed since the time, or counts as failing.
func (c *Cluster) relistUnwatched(ctx context.Context, since time.Time) {
	unwatched := c.layout.Load().unwatched
	if len(unwatched) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	var lists sync.WaitGroup
	defer lists.Wait()
	for _, w := range unwatched {
		lists.Go(func() { w.relist(ctx, since) })
	}
}

func (w *watcher) relist(ctx context.Context, since time.Time) {
	for {
		began, next := w.relists.latest()
		state := w.state.Load()
		if began.After(since) || !errors.Is(state.err, errListedOnce) { // one that fails is retrying by itself
			return
		}
		w.relists.wanted.send()
		select {
		case <-next:
		case <-ctx.Done():
			// The list that was asked for sets the state again when it ends.
			if w.state.CompareAndSwap(state, &watchState{failing, errSilent}) {
				w.cluster.coverageChanged()
			}
			return
		}
	}
}

// blindness says why the watcher could miss a protection. One that may only list does so again when it matters.
func (w *watcher) blindness() string {
	if errors.Is(w.state.Load().err, errListedOnce) {
		return ""
	}
	return w.problem()
}
