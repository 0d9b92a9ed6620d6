package deleter

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/notify"
	"github.com/kube-lapse/lapse/deleter/report"
)

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = time.Minute
	// maxRetryAfter caps what a Retry-After header can ask for.
	maxRetryAfter = 5 * time.Minute

	archiveFailed decide.Reason = "ArchiveFailed"
)

func (d *Deleter) deleted(verdict decide.Verdict) decide.Wait {
	record, now := verdict.Record, d.config.Clock.Now()
	d.config.Policies.Deleted(verdict.Rule)
	d.ledger.update(record, func(history *history) { history.deleted = true })
	d.loops.Deleted(verdict, now)
	d.config.Metrics.Deleted.WithLabelValues(record.Key().Resource.String(), verdict.Rule.Name).Inc()
	d.config.Metrics.DeleteLateness.Observe(now.Sub(verdict.Deadline).Seconds())
	d.config.Reporter.Audit(report.Deleted, verdict, now)
	d.config.Notifier.Send(notify.NewEvent(notify.Deleted, verdict.Record, verdict))
	d.config.Reader.Gone(record)
	return onItself()
}

// isGone tells the API server's 404 from that of a proxy, or of a server that has lost the route.
func isGone(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

// isRefusal reports whether authorization or admission has said no.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// alreadyGone is success, but not lapse's deletion. The watch will drop the object; should it not, the retry covers that.
func (d *Deleter) alreadyGone(verdict decide.Verdict) decide.Wait {
	d.auditOnce(report.Gone, verdict)
	d.config.Reader.Gone(verdict.Record)
	return d.retryLater(verdict.Record, 0, true)
}

func (d *Deleter) failed(verdict decide.Verdict, err error) decide.Wait {
	record, key := verdict.Record, verdict.Record.Key()
	d.config.Policies.Failed(verdict.Rule)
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
		d.throttle.Pause(max(retryAfter, firstBackoff))
	case apierrors.IsConflict(err):
		verdict.Reason = "Conflict"
	case isRefusal(err):
		verdict.Reason = decide.Forbidden
		verdict.Detail += "; check lapse's rights and the cluster's admission rules"
	default:
		// The trouble may be one API group's alone, so the others go on.
		d.groups.Pause(key.Resource, retryAfter)
	}
	d.config.Metrics.Failed.WithLabelValues(key.Resource.String(), verdict.Rule.Name, string(verdict.Reason)).Inc()
	if d.auditOnce(report.Failed, verdict) && (verdict.Reason == decide.Forbidden || verdict.Reason == archiveFailed) {
		d.config.Reporter.Event(record, decide.Warning{Reason: verdict.Reason, Message: verdict.Detail})
	}
	return d.retryLater(record, retryAfter, !apierrors.IsConflict(err))
}

// retryLater backs off, up to a cap. Unless the wait is binding, a new version of the
// object is tried as soon as the watch brings it.
func (d *Deleter) retryLater(record *decide.Record, atLeast time.Duration, binding bool) decide.Wait {
	var at time.Time
	d.ledger.update(record, func(history *history) {
		history.backoff = min(max(2*history.backoff, firstBackoff), maxBackoff)
		at = d.config.Clock.Now().Add(max(wait.Jitter(history.backoff, 0.1), atLeast))
		if binding {
			history.retryAt = at
		}
	})
	return decide.Wait{Until: at}
}
