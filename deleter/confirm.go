package deleter

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/report"
)

// promptRefetch is how long reading an object again may take before its surroundings must be read again too. A policy
// can wait long for its turn.
const promptRefetch = 100 * time.Millisecond

// version says which version of an object is to be confirmed.
type version uint8

const (
	latestSeen     version = iota // the last that a watch or a scan has brought
	sameVersion                   // that of the earlier verdict, which the archive now has
	fetchedVersion                // the API server's, after a conflict
)

// confirm comes right before every DELETE. It reads again what no watch shows, and reports whether the object is still
// to go, under the rule whose limits were applied. If not, it returns what the key is to wait for.
func (d *Deleter) confirm(ctx context.Context, earlier decide.Verdict, which version) (_ decide.Verdict, _ decide.Wait, confirmed bool) {
	key, reader := earlier.Record.Key(), d.config.Reader
	if !d.config.Reporter.AwaitAudit(ctx) {
		return earlier, d.retryLater(earlier.Record, 0, false), false
	}
	if earlier.Rule.Relates() {
		if err := reader.CatchUp(ctx, earlier); err != nil {
			return earlier, d.keepUnconfirmed(ctx, earlier, fmt.Sprintf("%.512v", err)), false
		}
	}
	// This comes before the verdict: an object that changes all the time goes only if GET, verdict and DELETE come back to back.
	reader.RefreshSurroundings(ctx, earlier.Record)
	records := []*decide.Record{earlier.Record}
	if which == latestSeen {
		records = reader.Records(key)
	}
	verdict := d.config.Judge.Judge(records, d.config.Clock.Now())
	var err error
	if verdict.Deletes() && (which == fetchedVersion || d.outdated(verdict)) {
		began := d.config.Clock.Now()
		if records, err = reader.Refetch(ctx, verdict.Record); err == nil {
			if d.config.Clock.Since(began) > promptRefetch {
				reader.RefreshSurroundings(ctx, earlier.Record)
			}
			verdict = d.config.Judge.Judge(records, d.config.Clock.Now())
		}
	}
	switch {
	case isGone(err):
		return verdict, d.alreadyGone(verdict), false
	case d.outdated(verdict):
		return verdict, d.keepUnconfirmed(ctx, verdict, fmt.Sprintf("it and its lookups cannot be read again within %s", decide.MaxLookupAge)), false
	case err == nil && confirms(verdict, earlier) && (which != sameVersion || verdict.Record.Version() == earlier.Record.Version()):
		return verdict, d.atOnce(), ctx.Err() == nil && d.config.Policies.Leads()
	case which != latestSeen:
		// The watch is about to bring the newer version, or the scanner has it now. It is then judged like any other.
		return verdict, d.retryLater(earlier.Record, 0, false), false
	case verdict.Deletes():
		return verdict, d.atOnce(), false
	default:
		return verdict, d.keep(verdict), false
	}
}

// keepUnconfirmed reports an object that stays because a read has failed, and has it tried again.
func (d *Deleter) keepUnconfirmed(ctx context.Context, verdict decide.Verdict, cause string) decide.Wait {
	if verdict.Reason, verdict.Detail = decide.Unknown, cause+"; lapse keeps trying"; ctx.Err() == nil {
		d.auditOnce(report.Kept, verdict)
	}
	return d.retryLater(verdict.Record, 0, true)
}

// outdated reports whether the verdict would delete on the strength of a lookup that is too old.
func (d *Deleter) outdated(verdict decide.Verdict) bool {
	return verdict.Deletes() && verdict.Record.Outdated(d.config.Clock.Now())
}

func confirms(fresh, earlier decide.Verdict) bool {
	return fresh.Deletes() && fresh.Rule == earlier.Rule && fresh.Record.UID() == earlier.Record.UID() &&
		(!fresh.Rule.Relates() || !fresh.Deadline.After(earlier.Deadline)) // the watches have caught up with that deadline
}
