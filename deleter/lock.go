package deleter

import (
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// abandonedAfter is how long a lock that this process did not make is left alone. Another install may be at work.
	abandonedAfter = 20 * time.Second
	unlockRetry    = 10 * time.Second

	notLocked decide.Reason = "NotLocked"
)

// lock keeps upgrades out of a release. It is no error if one has come first: the next confirm finds its revision.
// Without the lock, that check before each DELETE is all there is.
func (d *Deleter) lock(t task, verdict decide.Verdict) error {
	lock, err := d.config.Releases.NewLock(t.ctx, verdict.Record)
	if err != nil {
		return fmt.Errorf("cannot lock it: %v", err) //nolint:errorlint // the failure of a read is no answer to a DELETE
	}
	d.locks.Store(t.key, true) // one that times out may yet arrive
	switch err := d.client.create(t.requests, lock); {
	case err == nil || apierrors.IsAlreadyExists(err):
	case isRefusal(err):
		d.config.Reporter.Log(verdict.Record, decide.Warning{Reason: notLocked, Message: fmt.Sprintf(
			"the release goes without a lock, so an upgrade at this moment may need repeating: let lapse create Secrets (%.512v)", err)})
	default:
		return fmt.Errorf("cannot lock it: %v", err) //nolint:errorlint // as above
	}
	return nil
}

// unlockAt returns when the release's lock is to go unless the release does, or zero if it has none.
func (d *Deleter) unlockAt(key decide.Key, records []*decide.Record, now time.Time) (at time.Time) {
	if !key.Resource.IsReleases() {
		return at
	}
	if _, own := d.locks.Load(key); own && len(records) > 0 {
		return now
	} else if own {
		d.locks.Delete(key)
	}
	for _, record := range records {
		if locked := record.LockedAt(); !locked.IsZero() {
			at = locked.Add(abandonedAfter)
		}
	}
	return at
}

// unlockIfKept lets upgrades at a release again whose removal has been called off. It returns when to come back, or zero.
func (d *Deleter) unlockIfKept(t task) time.Time {
	now, records := d.config.Clock.Now(), d.config.Reader.Records(t.key)
	at := d.unlockAt(t.key, records, now)
	if at.IsZero() || at.After(now) {
		return at
	}
	switch verdict := d.config.Judge.Judge(records, now); {
	case verdict.Deletes() || verdict.Transient || verdict.Reason == decide.ProtectedNamespace || d.config.DryRun || d.ledger.historyOf(verdict.Record).deleted:
		return time.Time{}
	case d.unlock(t, verdict):
		return time.Time{}
	default:
		return now.Add(unlockRetry)
	}
}

// unlock reports whether the release has no lock now.
func (d *Deleter) unlock(t task, verdict decide.Verdict) bool {
	if !d.throttle.Wait(t.ctx, t.late) {
		return false
	}
	lock, err := d.config.Releases.FindLock(t.ctx, t.key)
	if !d.config.Policies.Leads() {
		return false
	} else if lock != nil {
		err = d.client.delete(t.requests, decide.Verdict{Record: lock, Rule: &decide.Rule{}, Propagation: metav1.DeletePropagationBackground}, inEarnest)
	}
	if err != nil && !isGone(err) {
		if first := d.ledger.update(verdict.Record, func(history *history) { history.failedUnlocks++ }).failedUnlocks == 1; first {
			d.config.Reporter.Warn(verdict.Record, decide.Warning{Reason: decide.Unknown, Message: fmt.Sprintf(
				`cannot remove the lock that keeps upgrades out, and will try again; "helm rollback" also ends it: %.512v`, err)})
		}
		return false
	}
	d.locks.Delete(t.key)
	return true
}
