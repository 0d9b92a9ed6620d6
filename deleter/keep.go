package deleter

import (
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// ownersRecheck is how often an owner of a protected object is looked at again. The end of a protection is announced,
// but a change to a link in between is not.
const ownersRecheck = time.Minute

// keep deals with a verdict that deletes nothing. The record is nil if the object is no longer tracked.
func (d *Deleter) keep(record *decide.Record, verdict decide.Verdict) {
	if record == nil {
		return
	}
	key, now := record.Key(), d.config.Clock.Now()
	switch {
	case verdict.Deadline.IsZero():
		d.ledger.forget(key)
		return
	case verdict.Reason == decide.NotYetDue || verdict.Deadline.After(now):
		d.ledger.forget(key)
		d.config.Scheduler.NoLaterThan(key, verdict.Deadline)
		return
	}

	history := d.ledger.hold(record, verdict.Reason)
	switch {
	case verdict.Reason == decide.Terminating:
		d.awaitFinalizers(record, verdict, history)
	case verdict.Reason == decide.DryRun:
		d.recordOnce(outcomeDryRun, record, verdict)
	case !verdict.Brief:
		if d.recordOnce(outcomeKept, record, verdict) && verdict.Reason != decide.Inherited {
			d.events.send(record, decide.Warning{Reason: verdict.Reason, Message: verdict.Detail})
		}
	}
	if verdict.Reason == decide.ProtectedDependent {
		d.config.Scheduler.NoLaterThan(key, now.Add(ownersRecheck))
	}
	// The reason may have ended, and its end been announced, before the hold was in the ledger.
	if current, again := d.judge(key); current != nil && (again.Reason != verdict.Reason || again.Brief != verdict.Brief) {
		d.config.Scheduler.NoLaterThan(key, now)
	}
}

// awaitFinalizers reports an object that stays long after its deletion. It sends nothing and takes no token.
func (d *Deleter) awaitFinalizers(record *decide.Record, verdict decide.Verdict, history history) {
	since, finalizers := record.Deletion()
	if stuckAt := since.Add(d.config.StuckAfter); stuckAt.After(d.config.Clock.Now()) {
		if !history.sent {
			d.recordOnce(outcomeKept, record, verdict)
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
	if d.recordOnce(outcomeStuck, record, verdict) {
		d.events.send(record, decide.Warning{Reason: "Stuck", Message: verdict.Detail})
	}
}
