package informers

import (
	"context"
	"sync"
	"time"
)

// relists has a watcher that may only list do so again. Roles written for Kyverno often lack the right to watch, and
// without this a protection that came after the start would not keep its owners.
type relists struct {
	wanted  chan chan struct{}
	serving chan struct{} // to be closed after the list under way; it belongs to the watcher's goroutine

	mu    sync.Mutex // held while a list is awaited, so that the runs of one tick share it
	began time.Time
}

// await follows each list, and returns when another is wanted or ctx has ended.
func (r *relists) await(ctx context.Context) {
	if r.serving != nil {
		close(r.serving)
	}
	select {
	case r.serving = <-r.wanted:
	case <-ctx.Done():
	}
}

// relistUnwatched returns once the protections that cannot be watched are known as of the time, or have stayed silent
// for too long.
func (c *Cluster) relistUnwatched(ctx context.Context, since time.Time) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	var lists sync.WaitGroup
	defer lists.Wait()
	for _, w := range c.layout.Load().watchers {
		if w.listOnce {
			lists.Go(func() { w.relist(ctx, since) })
		}
	}
}

func (w *watcher) relist(ctx context.Context, since time.Time) {
	r, done := &w.relists, make(chan struct{})
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.began.After(since) {
		return
	}
	r.began = w.cluster.config.Clock.Now()
	select {
	case r.wanted <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}
