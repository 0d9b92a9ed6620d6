package deleter

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
)

// maxConflicts is how often in a row a worker answers a 409 with GET, verdict and DELETE.
const maxConflicts = 8

// task is one due key in the hands of a worker, or of a sideline.
type task struct {
	// No new step is taken once ctx has ended. A DELETE that is already sent runs on under requests.
	ctx, requests context.Context
	key           decide.Key
	late          bool // it is one of the backlog
	aside         bool // it holds no worker, and so may take long
}

// process takes one due key as far as it can go. Every path ends in a deletion, a hold, a new time in the heap, the
// knowledge that the object is no longer tracked, or the sideline that it returns.
func (d *Deleter) process(t task) (detour sideline) {
	ctx, key := t.ctx, t.key
	defer func() {
		// The object may have been dropped, and forgotten, before this worker wrote to the ledger.
		if len(d.config.Reader.Records(key)) == 0 {
			d.ledger.forget(key)
		}
	}()
	// This first verdict only spares the bucket: an object that is kept costs no token.
	verdict := d.judge(key)
	if verdict.Record != nil && verdict.Record.FromPolicies() {
		defer d.accounts.touch()
	}
	if verdict.Recheck > 0 {
		d.config.Reader.Recheck(ctx, verdict)
		verdict = d.judge(key)
	}
	if !verdict.Deletes() {
		d.keep(verdict)
		d.forewarn(ctx, key)
		return sideline{}
	}
	known := d.ledger.historyOf(verdict.Record)
	if detour = d.sidelineOf(verdict, known); detour != (sideline{}) && !t.aside {
		return detour
	}
	if known.sent || !d.backsOff(verdict) {
		d.pursue(t, verdict)
	}
	return sideline{}
}

// pursue holds a verdict that deletes against the limits, and makes an attempt if they allow one now.
func (d *Deleter) pursue(t task, verdict decide.Verdict) {
	key, history := t.key, d.ledger.attempt(verdict.Record)
	if history.deleted {
		return
	}
	if next := latest(history.retryAt, d.lanes.opensAt(key.Resource)); next.After(d.config.Clock.Now()) {
		d.config.Scheduler.NoLaterThan(key, next)
	} else if turn := d.awaitTurn(verdict, history); !turn.IsZero() {
		d.putOff(verdict, turn)
	} else if verdict.Rule.Limits.MaxDeletes == 0 || history.sent {
		d.attempt(t, verdict)
	} else if admitted, retryAt := d.admit(t.ctx, verdict); admitted {
		d.settle(verdict, d.attempt(t, verdict))
	} else {
		d.putOff(verdict, retryAt)
	}
}

// putOff is for a wait that is one rule's alone, which another rule's deadline cuts short.
func (d *Deleter) putOff(verdict decide.Verdict, until time.Time) {
	if !verdict.Next.IsZero() && verdict.Next.Before(until) {
		until = verdict.Next
	}
	d.config.Scheduler.NoLaterThan(verdict.Record.Key(), until)
}

// attempt takes a token, confirms the verdict and deletes the object. It reports whether it sent a DELETE.
func (d *Deleter) attempt(t task, first decide.Verdict) (sent bool) {
	ctx, key := t.ctx, t.key
	if !d.throttle.wait(ctx, t.late) {
		return false
	}
	d.intake.done(key)
	// The wait for a token can be long, so the work starts from the latest version.
	which := latestSeen
	switch {
	case t.aside:
		d.ledger.update(first.Record, func(history *history) {
			if history.contended {
				which, history.contended = fetchedVersion, false
			}
		})
	case !d.lanes.enter(ctx, key.Resource):
		d.config.Scheduler.NoLaterThan(key, d.lanes.opensAt(key.Resource))
		return false
	default:
		defer d.lanes.leave(key.Resource)
	}
	verdict, ok := d.confirm(ctx, first, which)
	return ok && d.delete(t, verdict)
}

func (d *Deleter) judge(key decide.Key) decide.Verdict {
	return d.config.Judge.Judge(d.config.Reader.Records(key), d.config.Clock.Now())
}

// delete takes a confirmed verdict, and reports whether it sent a DELETE.
func (d *Deleter) delete(t task, verdict decide.Verdict) (sent bool) {
	ctx := t.ctx
	var err error
	var ok bool
	for tries := 1; ; tries++ {
		if d.config.Archiving.Archive != nil {
			if err = d.archive(ctx, verdict); err == nil {
				if verdict, ok = d.confirm(ctx, verdict, sameVersion); !ok {
					return sent
				}
			}
		}
		if err == nil {
			sent, err = true, d.send(t.requests, verdict)
		}
		if apierrors.IsConflict(err) && verdict.Record.FromPolicies() && !t.aside {
			d.ledger.update(verdict.Record, func(history *history) { history.contended = true })
			d.config.Scheduler.NoLaterThan(t.key, d.config.Clock.Now())
			return sent
		}
		if !apierrors.IsConflict(err) || tries == maxConflicts || !d.throttle.wait(ctx, false) {
			break
		}
		if verdict, ok = d.confirm(ctx, verdict, fetchedVersion); !ok {
			return sent
		}
		err = nil
	}
	switch {
	case err == nil:
		d.deleted(verdict)
	case isGone(err):
		d.alreadyGone(verdict)
	case !sent && ctx.Err() != nil:
		d.retryLater(verdict.Record, 0, false)
	default:
		d.failed(verdict, err)
	}
	return sent
}

func (d *Deleter) send(ctx context.Context, verdict decide.Verdict) error {
	d.ledger.update(verdict.Record, func(history *history) {
		if history.sent {
			d.config.Metrics.Retries.WithLabelValues(verdict.Record.Key().Resource.String()).Inc()
		}
		history.sent = true
	})
	return d.client.delete(ctx, verdict)
}
