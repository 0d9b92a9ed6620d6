package deleter

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
)

// maxConflicts is how often in a row a worker answers a 409 with GET, verdict and DELETE.
const maxConflicts = 8

// attempt takes a token, confirms the verdict and deletes the object. It reports whether it sent a DELETE.
func (d *Deleter) attempt(t task, first decide.Verdict) (wait decide.Wait, sent bool) {
	if t.key.Resource.IsReleases() {
		return d.uninstall(t, first)
	}
	if !d.throttle.Wait(t.ctx, t.late) {
		return d.atOnce(), false
	}
	d.pool.release(t.key)
	// The wait for a token can be long, so the work starts from the latest version.
	which := latestSeen
	switch {
	case !t.holdsWorker():
		d.ledger.update(first.Record, func(history *history) {
			if history.contended {
				which, history.contended = fetchedVersion, false
			}
		})
	case !d.groups.Enter(t.ctx, t.key.Resource):
		return decide.Wait{Until: decide.Latest(d.config.Clock.Now(), d.groups.OpensAt(t.key.Resource))}, false
	default:
		defer d.groups.Leave(t.key.Resource)
	}
	return d.delete(t, first, which)
}

// delete goes round again after a conflict, as a busy object would otherwise never go.
func (d *Deleter) delete(t task, verdict decide.Verdict, which version) (wait decide.Wait, sent bool) {
	for tries := 1; ; tries, which = tries+1, fetchedVersion {
		var confirmed bool
		var err error
		if verdict, wait, confirmed = d.confirm(t.ctx, verdict, which); confirmed && d.config.Archiving.Archive != nil {
			if err = d.archive(t.ctx, verdict); err == nil {
				verdict, wait, confirmed = d.confirm(t.ctx, verdict, sameVersion)
			}
		}
		if !confirmed {
			return wait, sent
		} else if err == nil {
			sent, err = true, d.send(t.requests, verdict)
		}
		switch conflict := apierrors.IsConflict(err); {
		case err == nil:
			return d.deleted(verdict), sent
		case isGone(err):
			return d.alreadyGone(verdict), sent
		case errors.Is(err, decide.ErrCensusPending):
			return decide.Wait{On: []decide.Dependency{decide.OnCensus(t.key.Namespace())}}, sent
		case conflict && verdict.Record.FromPolicies() && t.holdsWorker():
			d.ledger.update(verdict.Record, func(history *history) { history.contended = true })
			return d.atOnce(), sent
		case conflict && tries < maxConflicts && d.throttle.Wait(t.ctx, false):
		case !sent && t.ctx.Err() != nil:
			return d.atOnce(), sent
		default:
			return d.failed(verdict, err), sent
		}
	}
}

func (d *Deleter) send(ctx context.Context, verdict decide.Verdict) error {
	d.noteSent(verdict.Record)
	return d.client.delete(ctx, verdict, inEarnest)
}

func (d *Deleter) noteSent(record *decide.Record) {
	d.ledger.update(record, func(history *history) {
		if history.sent {
			d.config.Metrics.Retries.WithLabelValues(record.Key().Resource.String()).Inc()
		}
		history.sent = true
	})
}
