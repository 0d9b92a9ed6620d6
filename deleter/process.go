package deleter

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// maxConflicts is how often in a row a worker answers a 409 with GET, verdict and DELETE.
	maxConflicts = 8
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = time.Minute
	// maxRetryAfter caps what a Retry-After header can ask for.
	maxRetryAfter = 5 * time.Minute
)

// process takes one due key as far as it can go. Every path ends in a deletion, a hold, a new time in the heap, or the
// knowledge that the object is no longer tracked.
func (d *Deleter) process(ctx, requests context.Context, key decide.Key) {
	defer func() {
		// The object may have been dropped, and forgotten, before this worker wrote to the ledger.
		if d.config.Reader.Record(key) == nil {
			d.ledger.forget(key)
		}
	}()
	// This first verdict only spares the bucket: an object that is kept costs no token.
	record, verdict := d.judge(key)
	if verdict.Reason == decide.ProtectedDependent {
		d.config.Reader.RereadOwners(ctx, record)
	}
	if !verdict.Deletes() {
		d.keep(record, verdict)
		return
	}
	history := d.ledger.attempt(record)
	if history.deleted {
		return
	}
	if next := latest(history.retryAt, d.lanes.opensAt(key.Resource)); next.After(d.config.Clock.Now()) {
		d.config.Scheduler.NoLaterThan(key, next)
		return
	}
	if !d.throttle.wait(ctx) {
		return
	}
	if !d.lanes.enter(ctx, key.Resource) {
		d.config.Scheduler.NoLaterThan(key, d.lanes.opensAt(key.Resource))
		return
	}
	defer d.lanes.leave(key.Resource)
	d.config.Reader.RereadOwners(ctx, record)
	// The waits above can be long, so the verdict that counts comes after them.
	if record, verdict = d.judge(key); !verdict.Deletes() {
		d.keep(record, verdict)
	} else if ctx.Err() == nil {
		d.delete(ctx, requests, record, verdict)
	}
}

func (d *Deleter) judge(key decide.Key) (*decide.Record, decide.Verdict) {
	record := d.config.Reader.Record(key)
	if record == nil {
		return nil, decide.Verdict{}
	}
	return record, d.config.Judge.Judge(record, d.config.Clock.Now())
}

func (d *Deleter) delete(ctx, requests context.Context, record *decide.Record, verdict decide.Verdict) {
	err := d.send(requests, record, verdict)
	for conflicts := 1; apierrors.IsConflict(err) && conflicts < maxConflicts && d.throttle.wait(ctx); conflicts++ {
		// GET, verdict and DELETE come back to back, or an object that changes all the time would never go.
		current, readErr := d.config.Reader.Reread(ctx, record)
		if readErr != nil {
			if apierrors.IsNotFound(readErr) {
				err = readErr
			}
			break
		}
		fresh := d.config.Judge.Judge(current, d.config.Clock.Now())
		if !fresh.Deletes() || current.UID() != record.UID() {
			// The watch is about to bring this version, which is then judged like any other.
			d.retryLater(record, 0, false)
			return
		}
		record, verdict = current, fresh
		err = d.send(requests, record, verdict)
	}
	switch {
	case err == nil:
		d.deleted(record, verdict)
	case apierrors.IsNotFound(err):
		d.alreadyGone(record, verdict)
	default:
		d.failed(record, verdict, err)
	}
}

func (d *Deleter) send(ctx context.Context, record *decide.Record, verdict decide.Verdict) error {
	d.ledger.update(record, func(history *history) {
		if history.sent {
			d.config.Metrics.Retries.WithLabelValues(record.Key().Resource.String()).Inc()
		}
		history.sent = true
	})
	return d.client.delete(ctx, record, verdict)
}

func (d *Deleter) deleted(record *decide.Record, verdict decide.Verdict) {
	now := d.config.Clock.Now()
	d.ledger.update(record, func(history *history) { history.deleted = true })
	d.config.Metrics.Deleted.WithLabelValues(record.Key().Resource.String(), verdict.Rule.Name).Inc()
	d.config.Metrics.DeleteLateness.Observe(now.Sub(verdict.Deadline).Seconds())
	d.record(outcomeDeleted, record, verdict, now)
}

// alreadyGone is success, but not lapse's deletion. The watch will drop the object; should it not, the 404 came from a
// server that had lost the route, and the retry covers that.
func (d *Deleter) alreadyGone(record *decide.Record, verdict decide.Verdict) {
	d.recordOnce(outcomeGone, record, verdict)
	d.retryLater(record, 0, true)
}

func (d *Deleter) failed(record *decide.Record, verdict decide.Verdict, err error) {
	key := record.Key()
	var retryAfter time.Duration
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		retryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	verdict.Reason, verdict.Detail = "ServerError", fmt.Sprintf("cannot delete %s, and will try again: %.512v", key, err)
	switch {
	case apierrors.IsTooManyRequests(err):
		verdict.Reason = "Throttled"
		d.throttle.pause(max(retryAfter, firstBackoff))
	case apierrors.IsConflict(err):
		verdict.Reason = "Conflict"
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		verdict.Reason = decide.Forbidden
		verdict.Detail += "; check lapse's rights and the cluster's admission rules"
	default:
		// The trouble may be one API group's alone, so the others go on.
		d.lanes.pause(key.Resource, retryAfter)
	}
	d.config.Metrics.Failed.WithLabelValues(key.Resource.String(), verdict.Rule.Name, string(verdict.Reason)).Inc()
	if d.recordOnce(outcomeFailed, record, verdict) && verdict.Reason == decide.Forbidden {
		d.events.send(record, decide.Warning{Reason: verdict.Reason, Message: verdict.Detail})
	}
	d.retryLater(record, retryAfter, !apierrors.IsConflict(err))
}

// retryLater puts the object back in the heap with capped backoff. Unless the wait is binding, a new version of the
// object is tried as soon as the watch brings it.
func (d *Deleter) retryLater(record *decide.Record, atLeast time.Duration, binding bool) {
	var at time.Time
	d.ledger.update(record, func(history *history) {
		history.backoff = min(max(2*history.backoff, firstBackoff), maxBackoff)
		at = d.config.Clock.Now().Add(max(wait.Jitter(history.backoff, 0.1), atLeast))
		if binding {
			history.retryAt = at
		}
	})
	d.config.Scheduler.NoLaterThan(record.Key(), at)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
