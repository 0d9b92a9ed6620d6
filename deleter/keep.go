package deleter

import (
	"fmt"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/report"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// recheckAndKeep is for a first verdict that deletes nothing. What that rests on by no watch may be out of date.
func (d *Deleter) recheckAndKeep(t task, verdict decide.Verdict) decide.Wait {
	if verdict.Recheck > 0 {
		d.recheck(t, verdict)
		if verdict = d.judge(t.key); verdict.Deletes() {
			return d.atOnce()
		}
	}
	return d.keep(verdict).NoLaterThan(d.forewarn(t))
}

func (d *Deleter) recheck(t task, verdict decide.Verdict) {
	if wake.Token(t.ctx, d.config.Clock, d.rechecks) {
		d.config.Reader.Recheck(t.ctx, verdict)
	}
}

// keep reports a verdict that deletes nothing, and returns what could change it.
func (d *Deleter) keep(verdict decide.Verdict) decide.Wait {
	record, now := verdict.Record, d.config.Clock.Now()
	if record == nil {
		return decide.Wait{}
	}
	wait := onItself().NoLaterThan(verdict.Next)
	if verdict.Deadline.IsZero() || !verdict.Next.IsZero() && !verdict.Deadline.Before(verdict.Next) {
		// Nothing was due. A scan that is under way may make it due again, and what was reported then still stands.
		if !record.AwaitsScan(now) {
			d.ledger.forget(record.Key())
			wait.On = nil
		}
		return wait
	}

	switch history := d.ledger.hold(record, verdict.Reason); {
	case verdict.Reason == decide.Terminating:
		wait = wait.NoLaterThan(d.awaitFinalizers(verdict, history))
	case verdict.Reason == decide.DryRun:
		d.auditOnce(report.DryRun, verdict)
	case !verdict.Transient:
		// Whoever labels an object looks at its Events. A policy has its status.
		if d.auditOnce(report.Kept, verdict) && verdict.Reason != decide.Inherited && !verdict.Reason.Halts() && verdict.Rule.Policy == nil {
			d.config.Reporter.Event(record, decide.Warning{Reason: verdict.Reason, Message: verdict.Detail})
		}
	}
	if wait.On = append(wait.On, verdict.WaitsOn...); verdict.Recheck > 0 {
		wait = wait.NoLaterThan(now.Add(verdict.Recheck))
	}
	if verdict.Reason.Guarded() && d.config.Reader.Defer(record.Key()) {
		wait = wait.NoLaterThan(d.judge(record.Key()).Next)
	}
	return wait
}

// auditOnce writes the line unless the object has had one with this outcome, reason and rule. It reports whether it wrote.
func (d *Deleter) auditOnce(outcome report.Outcome, verdict decide.Verdict) (first bool) {
	line := auditLine{outcome, verdict.Reason, verdict.Rule.Name}
	// One watch can still show an object that has gone, and no line may then say that it stays.
	stays := outcome == report.Kept || outcome == report.DryRun
	d.ledger.update(verdict.Record, func(history *history) {
		if first = !slices.Contains(history.reported, line) && (!stays || !history.deleted); first {
			history.reported = append(history.reported, line)
		}
	})
	// The ledger forgets an object only after it is dropped, so a history that was lost in that way shows here.
	if first = first && (!stays || len(d.config.Reader.Records(verdict.Record.Key())) > 0); first {
		d.config.Reporter.Audit(outcome, verdict, d.config.Clock.Now())
	}
	return first
}

// backOffFromLoop returns the time until which the object is kept as part of a loop, or zero.
func (d *Deleter) backOffFromLoop(verdict decide.Verdict) time.Time {
	until, how, first := d.loops.Holds(verdict, d.config.Clock.Now())
	if until.IsZero() {
		return until
	}
	verdict.Reason, verdict.Detail = decide.RecreationLoop, fmt.Sprintf("something re-creates what lapse deletes under %s, so this one stays until %s: "+
		"change the manifest or template that it comes from, or let its owner expire instead", how, until.UTC().Format(time.RFC3339))
	d.ledger.hold(verdict.Record, verdict.Reason)
	warning := decide.Warning{Reason: verdict.Reason, Message: verdict.Detail}
	if unreported := d.auditOnce(report.Kept, verdict); first {
		d.config.Reporter.Warn(verdict.Record, warning)
	} else if unreported {
		d.config.Reporter.Event(verdict.Record, warning)
	}
	return until
}

// awaitFinalizers reports an object that stays long after its deletion, or returns the time to do that.
func (d *Deleter) awaitFinalizers(verdict decide.Verdict, history history) time.Time {
	record := verdict.Record
	since, finalizers := record.Deletion()
	if stuckAt := since.Add(d.config.StuckAfter); stuckAt.After(d.config.Clock.Now()) {
		if !history.sent {
			d.auditOnce(report.Kept, verdict)
		}
		return stuckAt
	}
	verdict.Detail = fmt.Sprintf("it has been terminating since %s: check ", since.UTC().Format(time.RFC3339))
	if len(finalizers) > 0 {
		verdict.Detail += fmt.Sprintf("the controllers behind its finalizers %q, which lapse never removes", finalizers)
	} else {
		verdict.Detail += "its status for what it waits on"
	}
	d.ledger.markStuck(record)
	if d.auditOnce(report.Stuck, verdict) {
		d.config.Reporter.Event(record, decide.Warning{Reason: "Stuck", Message: verdict.Detail})
	}
	return time.Time{}
}
