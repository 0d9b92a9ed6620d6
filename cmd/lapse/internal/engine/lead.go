package engine

import (
	"context"
	"sync"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/election"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter"
	"github.com/kube-lapse/lapse/deleter/archive"
	"github.com/kube-lapse/lapse/deleter/policystatus"
)

// drainTimeout is how long a stop waits for the requests under way, so that their outcome reaches the audit trail.
const drainTimeout = 5 * time.Second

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
		return e.candidate.Run(ctx, func(term *election.Term) { e.lead(ctx, term) })
	})
}

// lead returns when either context has ended. The end of lease also ends the requests that are under way.
func (e *Engine) lead(ctx, lease context.Context) {
	e.metrics.Leader.Set(1)
	defer e.metrics.Leader.Set(0)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(lease, stop)()
	requests, abandon := context.WithCancel(lease)
	defer abandon()
	e.status.Lead(lease)

	// These stop after the scheduler, so that the deleter hands back whatever it has been given.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	parts.Go(func() { e.deleter.Run(working, requests) })
	parts.Go(func() {
		e.status.Publish(working, policystatus.Counting{Cluster: e.cluster, JudgeEach: e.decider.JudgeEach, Sent: e.deleter.Sent, Metrics: e.metrics})
	})
	if e.home != nil {
		parts.Go(func() { e.home.Run(working, requests) })
	}
	if archiving := e.config.Archiving; archiving.Archive != nil {
		halted := func() bool { return e.cluster.Halt().Reason != "" }
		parts.Go(func() {
			archiving.Tidy(working, archive.Upkeep{Retention: archiving.Retention, Halted: halted, Clock: e.clock, Log: e.config.Log})
		})
	}
	e.scheduler.Run(ctx, workers{e.deleter, e})
	stopWorking()
	defer time.AfterFunc(drainTimeout, abandon).Stop()
	parts.Wait()
	e.status.Resign(requests)
}

// workers is the deleter, but for the keys of ticks.
type workers struct {
	*deleter.Deleter
	engine *Engine
}

func (w workers) Take(key decide.Key, late bool) {
	if e := w.engine; e.status.IsTick(key) {
		e.scheduler.Done(key, e.status.Tick(key, e.cluster.Rescan))
	} else {
		w.Deleter.Take(key, late)
	}
}
