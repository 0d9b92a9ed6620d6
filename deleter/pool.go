package deleter

import (
	"context"
	"sync"

	"k8s.io/client-go/util/workqueue"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/internal/limits"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// pool is the workers' queue. It counts the keys of the backlog that have been handed on and have no token yet. They
// may occupy a quarter of the workers, so that a fresh deadline finds one that is not asleep.
type pool struct {
	freed wake.Signal

	mu   sync.Mutex
	due  workqueue.TypedInterface[task]
	late map[decide.Key]bool
}

func newPool() *pool {
	return &pool{freed: wake.NewSignal(), due: workqueue.NewTyped[task](), late: map[decide.Key]bool{}}
}

// Room reports whether the workers can take a key now, and whether it may be one of the backlog.
func (d *Deleter) Room() (some, forLate bool) {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	some = d.pool.due.Len() < d.config.Workers
	return some, some && len(d.pool.late) < max(1, d.config.Workers/4)
}

// Freed is sent to when Room may have a better answer.
func (d *Deleter) Freed() <-chan struct{} { return d.pool.freed }

// Take hands a due key to the workers. late says that it is one of the backlog. No call may come once the context of
// Run has ended, until that has returned.
func (d *Deleter) Take(key decide.Key, late bool) {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	if late {
		d.pool.late[key] = true
	}
	d.pool.due.Add(task{key: key, late: late})
	d.config.Metrics.QueueDepth.Set(float64(d.pool.due.Len()))
}

// release notes that the key waits for a token no longer.
func (p *pool) release(key decide.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.late[key] {
		delete(p.late, key)
		p.freed.Send()
	}
}

// Run works until ctx ends, and returns once each key is Done. A DELETE that is already sent runs on under requests.
// It may be called again.
func (d *Deleter) Run(ctx, requests context.Context) {
	queue := d.pool.due
	var workers sync.WaitGroup
	for range d.config.Workers {
		workers.Go(func() {
			for next, closed := queue.Get(); !closed; next, closed = queue.Get() {
				queue.Done(next) // the scheduler gives a key to one worker at a time
				d.config.Metrics.QueueDepth.Set(float64(queue.Len()))
				d.pool.freed.Send()
				next.ctx, next.requests = ctx, requests
				d.work(next)
			}
		})
	}
	<-ctx.Done()
	queue.ShutDown()
	workers.Wait()
	d.sideQueues.Wait()
	d.ledger.forgetAll() // what this process held and reported is the next leader's business
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	d.pool.due = workqueue.NewTyped[task]()
}

// work reconciles a key and hands it back, unless it must first move to a side queue.
func (d *Deleter) work(t task) {
	var wait decide.Wait
	var detour limits.SideQueue
	if d.config.Reporter.AwaitRoom(t.ctx); t.ctx.Err() == nil {
		wait, detour = d.reconcile(t)
	}
	switch d.pool.release(t.key); {
	case t.ctx.Err() != nil || !d.config.Policies.Leads():
		d.config.Done(t.key, d.atOnce())
	case detour != (limits.SideQueue{}):
		t.sideQueue = detour
		d.sideQueues.Add(detour, func() { d.work(t) })
	default:
		d.config.Done(t.key, wait)
	}
}
