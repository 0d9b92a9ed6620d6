package deleter

import (
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// keep deals with a verdict that deletes nothing.
func (d *Deleter) keep(verdict decide.Verdict) {
	record := verdict.Record
	if record == nil {
		return
	}
	key, now := record.Key(), d.config.Clock.Now()
	if !verdict.Next.IsZero() {
		d.config.Scheduler.NoLaterThan(key, verdict.Next)
	}
	if verdict.Deadline.IsZero() || !verdict.Next.IsZero() && !verdict.Deadline.Before(verdict.Next) {
		// Nothing was due. A scan that is under way may make it due again, and what was reported then still stands.
		if !record.AwaitsScan(now) {
			d.ledger.forget(key)
		}
		return
	}

	history := d.ledger.hold(record, verdict.Reason)
	switch {
	case verdict.Reason == decide.Terminating:
		d.awaitFinalizers(verdict, history)
	case verdict.Reason == decide.DryRun:
		d.recordOnce(outcomeDryRun, verdict)
	case !verdict.Brief:
		// Whoever labels an object looks at its Events. A policy has its status.
		if d.recordOnce(outcomeKept, verdict) && verdict.Reason != decide.Inherited && !verdict.Reason.Halts() && verdict.Rule.Policy == nil {
			d.events.send(record, decide.Warning{Reason: verdict.Reason, Message: verdict.Detail})
		}
	}
	if verdict.Recheck > 0 {
		d.config.Scheduler.NoLaterThan(key, now.Add(verdict.Recheck))
	}
	if verdict.Reason.Guarded() {
		d.config.Reader.Defer(key)
	}
	// The reason may have ended, and its end been announced, before the hold was in the ledger.
	switch again := d.judge(key); {
	case again.Record == nil:
	case again.Reason != verdict.Reason || again.Brief != verdict.Brief || again.Recheck != verdict.Recheck:
		d.config.Scheduler.NoLaterThan(key, now)
	case !again.Next.IsZero():
		d.config.Scheduler.NoLaterThan(key, again.Next)
	}
}

// awaitFinalizers reports an object that stays long after its deletion. It sends nothing and takes no token.
func (d *Deleter) awaitFinalizers(verdict decide.Verdict, history history) {
	record := verdict.Record
	since, finalizers := record.Deletion()
	if stuckAt := since.Add(d.config.StuckAfter); stuckAt.After(d.config.Clock.Now()) {
		if !history.sent {
			d.recordOnce(outcomeKept, verdict)
		}
		d.config.Scheduler.NoLaterThan(record.Key(), stuckAt)
		return
	}
	verdict.Detail = fmt.Sprintf("it has been terminating since %s: check ", since.UTC().Format(time.RFC3339))
	if len(finalizers) > 0 {
		verdict.Detail += fmt.Sprintf("the controllers behind its finalizers %q, which lapse never removes", finalizers)
	} else {
		verdict.Detail += "its status for what it waits on"
	}
	d.ledger.markStuck(record)
	if d.recordOnce(outcomeStuck, verdict) {
		d.events.send(record, decide.Warning{Reason: "Stuck", Message: verdict.Detail})
	}
}
