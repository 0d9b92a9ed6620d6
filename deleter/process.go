package deleter

import (
	"context"
	"errors"
	"fmt"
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
	if verdict.Reason == decide.ProtectedDependent {
		d.config.Reader.RereadSurroundings(ctx, verdict.Record)
	}
	if !verdict.Deletes() {
		d.keep(verdict)
		d.forewarn(key)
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
	d.config.Reader.RereadSurroundings(ctx, first.Record)
	// The waits above can be long, so the verdict that counts comes after them.
	verdict := d.judge(key)
	var err error
	if d.outdated(verdict) {
		_, err = d.config.Reader.Reread(ctx, verdict.Record)
		verdict = d.judge(key)
	}
	switch {
	case !verdict.Deletes():
		d.keep(verdict)
	case apierrors.IsNotFound(err):
		d.alreadyGone(verdict)
	case d.outdated(verdict):
		verdict.Reason, verdict.Detail = decide.Unknown, fmt.Sprintf("it and its lookups cannot be read again within %s; lapse keeps trying", decide.MaxLookupAge)
		d.recordOnce(outcomeKept, verdict)
		d.retryLater(verdict.Record, 0, true)
	case !confirms(verdict, first):
		d.config.Scheduler.NoLaterThan(key, d.config.Clock.Now())
	case ctx.Err() == nil && d.lease.Err() == nil:
		return d.delete(ctx, requests, verdict)
	}
	return false
}

// outdated reports whether the verdict would delete on the strength of a lookup that is too old.
func (d *Deleter) outdated(verdict decide.Verdict) bool {
	return verdict.Deletes() && verdict.Record.Outdated(d.config.Clock.Now())
}

// confirms reports whether the fresh verdict deletes what the first did, under the rule whose limits were applied.
func confirms(fresh, first decide.Verdict) bool {
	return fresh.Deletes() && fresh.Rule == first.Rule && fresh.Record.UID() == first.Record.UID()
}

func (d *Deleter) judge(key decide.Key) decide.Verdict {
	return d.config.Judge.Judge(d.config.Reader.Records(key), d.config.Clock.Now())
}

// delete reports whether it sent a DELETE, which it does not if the archive fails.
func (d *Deleter) delete(ctx, requests context.Context, verdict decide.Verdict) (sent bool) {
	try := func() error {
		if d.config.Archiving.Archive != nil {
			if err := d.archive(ctx, verdict); err != nil {
				return err
			}
		}
		sent = true
		return d.send(requests, verdict)
	}
	err := try()
	for conflicts := 1; apierrors.IsConflict(err) && conflicts < maxConflicts && d.throttle.wait(ctx, false); conflicts++ {
		// GET, verdict and DELETE come back to back, or an object that changes all the time would never go.
		current, readErr := d.config.Reader.Reread(ctx, verdict.Record)
		if readErr != nil {
			if apierrors.IsNotFound(readErr) {
				err = readErr
			}
			break
		}
		fresh := d.config.Judge.Judge(current, d.config.Clock.Now())
		if !confirms(fresh, verdict) || d.outdated(fresh) || d.lease.Err() != nil {
			// The watch is about to bring this version, or the scanner has it now. It is then judged like any other.
			d.retryLater(verdict.Record, 0, false)
			return sent
		}
		verdict = fresh
		err = try()
	}
	switch {
	case err == nil:
		d.deleted(verdict)
	case apierrors.IsNotFound(err):
		d.alreadyGone(verdict)
	case errors.Is(err, errOvertaken) || !sent && ctx.Err() != nil:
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
