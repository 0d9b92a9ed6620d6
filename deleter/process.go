package deleter

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
)

// maxConflicts is how often in a row a worker answers a 409 with GET, verdict and DELETE.
const maxConflicts = 8

// process takes one due key as far as it can go. Every path ends in a deletion, a hold, a new time in the heap, or the
// knowledge that the object is no longer tracked.
func (d *Deleter) process(ctx, requests context.Context, key decide.Key) {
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
		return
	}
	if !d.ledger.wasSent(verdict.Record) && d.backsOff(verdict) {
		return
	}
	history := d.ledger.attempt(verdict.Record)
	if history.deleted {
		return
	}
	if next := latest(history.retryAt, d.lanes.opensAt(key.Resource)); next.After(d.config.Clock.Now()) {
		d.config.Scheduler.NoLaterThan(key, next)
	} else if turn := d.awaitTurn(verdict, history); !turn.IsZero() {
		d.putOff(verdict, turn)
	} else if verdict.Rule.Limits.MaxDeletes == 0 || history.sent {
		d.attempt(ctx, requests, verdict)
	} else if admitted, retryAt := d.admit(ctx, verdict); admitted {
		d.settle(verdict, d.attempt(ctx, requests, verdict))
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
func (d *Deleter) attempt(ctx, requests context.Context, first decide.Verdict) (sent bool) {
	key := first.Record.Key()
	if !d.throttle.wait(ctx, d.intake.isLate(key)) {
		return false
	}
	d.intake.done(key)
	if !d.lanes.enter(ctx, key.Resource) {
		d.config.Scheduler.NoLaterThan(key, d.lanes.opensAt(key.Resource))
		return false
	}
	defer d.lanes.leave(key.Resource)
	// The wait for a token can be long, so the work starts from the latest version.
	verdict, ok := d.confirm(ctx, first, latestSeen)
	return ok && d.delete(ctx, requests, verdict)
}

func (d *Deleter) judge(key decide.Key) decide.Verdict {
	return d.config.Judge.Judge(d.config.Reader.Records(key), d.config.Clock.Now())
}

// delete takes a confirmed verdict, and reports whether it sent a DELETE.
func (d *Deleter) delete(ctx, requests context.Context, verdict decide.Verdict) (sent bool) {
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
			sent, err = true, d.send(requests, verdict)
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
