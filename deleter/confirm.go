package deleter

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// promptReread is how long reading an object again may take before its surroundings must be read again too. A policy
// can wait long for its turn.
const promptReread = 100 * time.Millisecond

// version says which version of an object is to be confirmed.
type version uint8

const (
	latestSeen     version = iota // the last that a watch or a scan has brought
	sameVersion                   // that of the earlier verdict, which the archive now has
	fetchedVersion                // the API server's, after a conflict
)

// confirm comes right before every DELETE. It reads again what no watch shows, and reports whether the object is still
// to go, under the rule whose limits were applied. If not, it has seen to the key's next step.
func (d *Deleter) confirm(ctx context.Context, earlier decide.Verdict, which version) (decide.Verdict, bool) {
	key, reader := earlier.Record.Key(), d.config.Reader
	if !d.awaitAudit(ctx) {
		d.retryLater(earlier.Record, 0, false)
		return earlier, false
	}
	// This comes before the verdict: an object that changes all the time goes only if GET, verdict and DELETE come back to back.
	reader.RereadSurroundings(ctx, earlier.Record)
	records := []*decide.Record{earlier.Record}
	if which == latestSeen {
		records = reader.Records(key)
	}
	verdict := d.config.Judge.Judge(records, d.config.Clock.Now())
	var err error
	if verdict.Deletes() && (which == fetchedVersion || d.outdated(verdict)) {
		began := d.config.Clock.Now()
		if records, err = reader.Reread(ctx, verdict.Record); err == nil {
			if d.config.Clock.Since(began) > promptReread {
				reader.RereadSurroundings(ctx, earlier.Record)
			}
			verdict = d.config.Judge.Judge(records, d.config.Clock.Now())
		}
	}
	switch {
	case isGone(err):
		d.alreadyGone(verdict)
	case d.outdated(verdict):
		verdict.Reason, verdict.Detail = decide.Unknown, fmt.Sprintf("it and its lookups cannot be read again within %s; lapse keeps trying", decide.MaxLookupAge)
		d.recordOnce(outcomeKept, verdict)
		d.retryLater(verdict.Record, 0, true)
	case err == nil && confirms(verdict, earlier) && (which != sameVersion || verdict.Record.Version() == earlier.Record.Version()):
		return verdict, ctx.Err() == nil && d.lease.Err() == nil
	case which != latestSeen:
		// The watch is about to bring the newer version, or the scanner has it now. It is then judged like any other.
		d.retryLater(earlier.Record, 0, false)
	case verdict.Deletes():
		d.config.Scheduler.NoLaterThan(key, d.config.Clock.Now())
	default:
		d.keep(verdict)
	}
	return verdict, false
}

// outdated reports whether the verdict would delete on the strength of a lookup that is too old.
func (d *Deleter) outdated(verdict decide.Verdict) bool {
	return verdict.Deletes() && verdict.Record.Outdated(d.config.Clock.Now())
}

func confirms(fresh, earlier decide.Verdict) bool {
	return fresh.Deletes() && fresh.Rule == earlier.Rule && fresh.Record.UID() == earlier.Record.UID()
}
