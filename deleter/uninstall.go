package deleter

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/report"
)

// Releases is how the deleter follows a Helm release that it removes. releases.Set documents the methods.
type Releases interface {
	Reread(ctx context.Context, release *decide.Record, part decide.Key)
	Gone(release, part *decide.Record)
	NewLock(ctx context.Context, release *decide.Record) (*corev1.Secret, error)
	FindLock(ctx context.Context, release decide.Key) (*decide.Record, error)
}

// errUnconfirmed ends an uninstall whose verdict no longer deletes.
var errUnconfirmed = errors.New("the verdict has changed")

// uninstall is one attempt at a release. It keeps no progress of its own: the highest record goes last, so the next
// attempt, in any process, finds the release still due and reads what is left of it.
type uninstall struct {
	*Deleter
	task
	verdict decide.Verdict
	wait    decide.Wait // goes with errUnconfirmed
	// archived holds the versions that the archive has.
	archived        map[types.UID]string
	sent, lockTried bool
}

// uninstall is attempt for a release.
func (d *Deleter) uninstall(t task, first decide.Verdict) (wait decide.Wait, sent bool) {
	u := &uninstall{Deleter: d, task: t, verdict: first, archived: map[types.UID]string{}}
	err := u.run()
	switch {
	case err == nil:
		u.verdict.Detail = u.verdict.Release.Leaves()
		return d.deleted(u.verdict), u.sent
	case errors.Is(err, errUnconfirmed):
		return u.wait, u.sent
	case errors.Is(err, decide.ErrCensusPending):
		return decide.Wait{On: []decide.Dependency{decide.OnCensus(t.key.Namespace()), decide.OnCensus("")}}, u.sent
	case t.ctx.Err() != nil:
		return d.atOnce(), u.sent
	case isRefusal(err) && u.verdict.Release.Lock != nil: // that may last, and an upgrade must be able to mend the release
		d.unlock(t, u.verdict)
	}
	return d.failed(u.verdict, err), u.sent
}

func (u *uninstall) run() error {
	if err := u.confirm(); err != nil {
		return err
	} else if err := u.rehearse(); err != nil {
		return err
	} else if err := u.archiveParts(u.verdict.Release.Parts()); err != nil {
		return err
	}
	for conflicts := 0; ; {
		part, last, err := u.prepareNext()
		if err == nil {
			err = u.remove(part)
		}
		switch {
		case err == nil && !last:
			conflicts = 0
		case apierrors.IsConflict(err) && conflicts < maxConflicts:
			conflicts++
			u.config.Releases.Reread(u.ctx, u.verdict.Record, part.Key())
		default:
			return err
		}
	}
}

// confirm judges the whole release again, with all that is left of it.
func (u *uninstall) confirm() error {
	verdict, wait, confirmed := u.Deleter.confirm(u.ctx, u.verdict, latestSeen)
	if !confirmed {
		u.wait = wait
		return errUnconfirmed
	}
	u.verdict = verdict
	return nil
}

func (u *uninstall) takeToken() error {
	if !u.throttle.Wait(u.ctx, u.late) {
		return context.Cause(u.ctx)
	}
	return nil
}

// rehearse sends each DELETE as a dry run, so that what admission would refuse keeps the release whole. One record
// stands for all. An object that changes meanwhile is read again, and left to the real DELETE if it keeps changing.
func (u *uninstall) rehearse() error {
	tries := map[decide.Key]int{}
	for i := 0; i <= len(u.verdict.Release.Members); i++ {
		part := u.verdict.Release.Records[len(u.verdict.Release.Records)-1]
		if i < len(u.verdict.Release.Members) {
			part = u.verdict.Release.Members[i]
		}
		if tries[part.Key] >= maxConflicts {
			continue
		} else if err := u.takeToken(); err != nil {
			return err
		}
		switch err := u.client.delete(u.ctx, u.verdict.Of(part.Record), asDryRun); {
		case err == nil || isGone(err):
			tries[part.Key] = maxConflicts
		case !apierrors.IsConflict(err):
			return fmt.Errorf("a dry run for %s fails: %w", part.Key, err)
		default:
			u.config.Releases.Reread(u.ctx, u.verdict.Record, part.Key)
			if tries[part.Key], i = tries[part.Key]+1, -1; u.confirm() != nil {
				return errUnconfirmed
			}
		}
	}
	return nil
}

// prepareNext returns what is to go now, once the verdict has been confirmed after all other steps.
func (u *uninstall) prepareNext() (part *decide.Record, last bool, err error) {
	err = u.takeToken()
	for archivings := 0; err == nil; {
		if err := u.confirm(); err != nil {
			return nil, false, err
		}
		release := u.verdict.Release
		parts := release.Parts()
		switch part, last = parts[0].Record, len(parts) == 1; {
		case last && release.Lock != nil: // a lock without a release would be a release that is pending for ever
			return release.Lock, false, nil
		case !last && release.Lock == nil && !u.lockTried:
			u.lockTried, err = true, u.lock(u.task, u.verdict)
		case u.config.Archiving.Archive == nil || u.archived[part.UID()] == part.Version():
			return part, last, nil
		case archivings > 0:
			err = apierrors.NewConflict(part.Key().Resource.GroupResource(), part.Key().Name(), errors.New("it changes faster than it can be archived"))
		default:
			archivings, err = 1, u.archiveParts(parts[:1])
		}
	}
	return part, false, err
}

func (u *uninstall) remove(part *decide.Record) error {
	verdict, isLock := u.verdict.Of(part), part == u.verdict.Release.Lock
	if !u.sent {
		u.sent = true
		u.noteSent(u.verdict.Record)
	}
	err := u.client.delete(u.requests, verdict, inEarnest)
	switch {
	case err != nil && !isGone(err):
		return fmt.Errorf("%s: %w", part.Key(), err)
	case isLock:
		u.locks.Delete(u.key)
	case err != nil:
		u.config.Reporter.Audit(report.Gone, verdict, u.config.Clock.Now())
	default:
		u.config.Metrics.Deleted.WithLabelValues(part.Key().Resource.String(), verdict.Rule.Name).Inc()
		u.config.Reporter.Audit(report.Deleted, verdict, u.config.Clock.Now())
		u.config.Reader.Gone(part)
	}
	u.config.Releases.Gone(u.verdict.Record, part)
	return nil
}
