package deleter

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/notify"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = time.Minute
	// maxRetryAfter caps what a Retry-After header can ask for.
	maxRetryAfter = 5 * time.Minute

	archiveFailed decide.Reason = "ArchiveFailed"
)

func (d *Deleter) deleted(verdict decide.Verdict) {
	record, now := verdict.Record, d.config.Clock.Now()
	d.accounts.update(verdict.Rule, func(a *account) { a.status.Deleted++ })
	d.ledger.update(record, func(history *history) { history.deleted = true })
	d.loops.deleted(verdict, now)
	d.config.Metrics.Deleted.WithLabelValues(record.Key().Resource.String(), verdict.Rule.Name).Inc()
	d.config.Metrics.DeleteLateness.Observe(now.Sub(verdict.Deadline).Seconds())
	d.record(outcomeDeleted, verdict, now)
	d.notify(notify.Deleted, verdict)
	d.config.Reader.Gone(record)
}

// isGone tells the API server's 404 from that of a proxy, or of a server that has lost the route.
func isGone(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// alreadyGone is success, but not lapse's deletion. The watch will drop the object; should it not, the retry covers that.
func (d *Deleter) alreadyGone(verdict decide.Verdict) {
	d.recordOnce(outcomeGone, verdict)
	d.retryLater(verdict.Record, 0, true)
	d.config.Reader.Gone(verdict.Record)
}

func (d *Deleter) failed(verdict decide.Verdict, err error) {
	record, key := verdict.Record, verdict.Record.Key()
	d.accounts.update(verdict.Rule, func(a *account) { a.status.Failed++ })
	var retryAfter time.Duration
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		retryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	verdict.Reason, verdict.Detail = "ServerError", fmt.Sprintf("cannot delete %s, and will try again: %.512v", key, err)
	switch {
	case errors.Is(err, errUnarchived):
		verdict.Reason = archiveFailed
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
	if d.recordOnce(outcomeFailed, verdict) && (verdict.Reason == decide.Forbidden || verdict.Reason == archiveFailed) {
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
