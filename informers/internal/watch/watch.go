// Package watch keeps one dynamic informer's list and watch going, and says how far it can be trusted. It is given a
// reducer and a handler, and knows nothing of what a watch is for.
package watch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// stableAfter is how long an informer must last for the next failure to count as a first one.
const stableAfter = 30 * time.Second

// Access is how a watch reads.
type Access uint8

// A watch that does not have the right reads once, and again on Relist.
const (
	ByWatch Access = iota
	ByList
	ByGet // of its one object
)

// Spec says what a watch reads.
type Spec struct {
	decide.Area
	Selector string
	Name     string // of its one object, if it has just one
	Access   Access
}

// Observer hears of a watch's state. Neither function may block.
type Observer struct {
	// Changed follows each change that calls for another report.
	Changed func(*Health)
	// Failed follows each informer that ends for more than an interruption.
	Failed func(*decide.Resource)
}

// Watch is the part of a Watcher that does not depend on its entries. It is safe for concurrent use.
type Watch struct {
	Spec
	clock    clock.WithDelayedExecution
	observer Observer
	// inform runs one informer until its first failure, which it returns. stopped follows the last.
	inform  func(context.Context) error
	stopped func()
	cancel  context.CancelFunc

	health    atomic.Pointer[Health]
	hasListed atomic.Bool
	heard     atomic.Int64 // the last sign of life, in Unix milliseconds
	relist    wake.Signal

	mu       sync.Mutex
	listedAt time.Time     // when the last list began that was delivered
	nextList chan struct{} // closed when the next has been
}

// Health returns the present state.
func (w *Watch) Health() *Health { return w.health.Load() }

// HasListed reports whether the watch has ever had entries to show, or shown that there are none.
func (w *Watch) HasListed() bool { return w.hasListed.Load() }

func (w *Watch) setHealth(phase phase, err error) {
	next := &Health{area: w.Area, phase: phase, Err: err, since: w.clock.Now()}
	// A silence is noticed late, and a process that was frozen notices anything late.
	if heard := time.UnixMilli(w.heard.Load()); w.Health().Live() && next.since.Sub(heard) >= SilenceLimit {
		next.since = heard
	}
	if w.health.Swap(next).kind() != next.kind() {
		w.observer.Changed(next)
	}
}

// Start runs the watch as one of the goroutines, from after the delay until Stop or the end of ctx.
func (w *Watch) Start(ctx context.Context, goroutines *sync.WaitGroup, delay time.Duration) {
	ctx, w.cancel = context.WithCancel(ctx)
	goroutines.Go(func() {
		wake.Sleep(ctx, w.clock, delay)
		w.run(ctx)
		w.stopped()
	})
}

// Stop does not wait.
func (w *Watch) Stop() { w.cancel() }

func (w *Watch) run(ctx context.Context) {
	for backoff := wake.NewBackoff(); ctx.Err() == nil; {
		began := w.clock.Now()
		switch err := w.inform(ctx); {
		case ctx.Err() != nil, errors.Is(err, errNewTerm):
			continue
		case errors.Is(err, errListedOnce):
			w.noteList(began)
			w.relist.Await(ctx)
			continue
		case !errors.Is(err, errInterrupted):
			w.observer.Failed(w.Resource)
		}
		if w.clock.Since(began) > stableAfter {
			backoff = wake.NewBackoff()
		}
		wake.Sleep(ctx, w.clock, backoff.Step())
	}
}

func (w *Watch) noteList(began time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.nextList)
	w.listedAt, w.nextList = began, make(chan struct{})
}

// RelistSoon is Relist without the wait.
func (w *Watch) RelistSoon() { w.relist.Send() }

// Relist returns once a watch that lacks the right has read since the time, or counts as failing. Roles written for
// Kyverno often lack it, and without this a protection that came after the start would not keep its owners.
func (w *Watch) Relist(ctx context.Context, since time.Time) {
	ctx, cancel := context.WithTimeout(ctx, listSilence)
	defer cancel()
	for {
		w.mu.Lock()
		began, next := w.listedAt, w.nextList
		w.mu.Unlock()
		health := w.Health()
		if began.After(since) || !errors.Is(health.Err, errListedOnce) { // one that fails is retrying by itself
			return
		}
		w.relist.Send()
		select {
		case <-next:
		case <-ctx.Done():
			// The list that was asked for sets the state again when it ends.
			if silent := (&Health{area: w.Area, phase: failing, Err: errSilent, since: w.clock.Now()}); w.health.CompareAndSwap(health, silent) {
				w.observer.Changed(silent)
			}
			return
		}
	}
}
