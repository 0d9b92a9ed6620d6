package engine

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/election"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter"
)

// standby is the number of the term while this process does not lead.
const standby = -1

// terms says whose the policies' status is. A process carries on from the status that it read within its term, as
// after a restart. Without an election it begins in term 0.
type terms struct {
	current atomic.Int64

	mu   sync.Mutex
	last int64
}

// beginTerm does nothing in a standby, unless that has won.
func (e *Engine) beginTerm(won bool) {
	e.terms.mu.Lock()
	defer e.terms.mu.Unlock()
	if won || e.terms.current.Load() != standby {
		e.terms.last++
		e.terms.current.Store(e.terms.last)
		e.cluster.BeginTerm(e.terms.last)
	}
}

func (e *Engine) endTerm() {
	e.terms.mu.Lock()
	defer e.terms.mu.Unlock()
	e.terms.current.Store(standby)
}

// act deletes whenever this process may. A standby does all else, so its caches and its heap are full.
func (e *Engine) act(ctx context.Context) error {
	// Until then every verdict would be Unknown, and a standby that is warm should win.
	select {
	case <-e.cluster.Synced():
	case <-ctx.Done():
		return nil
	}
	if e.cluster.Refused() {
		return nil
	}
	return e.whileAuditable(ctx, func(ctx context.Context) error {
		if e.candidate == nil {
			e.lead(ctx, context.WithoutCancel(ctx))
			return nil
		}
		return e.candidate.Run(ctx, func(term *election.Term) {
			e.beginTerm(true)
			defer e.endTerm()
			e.lead(ctx, term)
		})
	})
}

// lead returns when either context has ended. The end of lease also ends the requests that are under way.
func (e *Engine) lead(ctx, lease context.Context) {
	e.metrics.Leader.Set(1)
	defer e.metrics.Leader.Set(0)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(lease, stop)()
	// The deleter stops last, to hand back whatever the scheduler has given it.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	var deleting sync.WaitGroup
	deleting.Go(func() { e.deleter.Run(working, lease) })
	e.scheduler.Run(ctx, workers{e.deleter, e.policies})
	stopWorking()
	deleting.Wait()
}

// workers is the deleter, but for the keys of ticks.
type workers struct {
	*deleter.Deleter
	policies *policySet
}

func (w workers) Take(key decide.Key, late bool) {
	if w.policies.isTick(key) {
		w.policies.tick(key)
	} else {
		w.Deleter.Take(key, late)
	}
}
