package deleter

import (
	"fmt"
	"sync"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/notify"
	"github.com/kube-lapse/lapse/deleter/report"
)

const (
	expiresSoon decide.Reason = "ExpiresSoon"
	// usualDeploy is how long a pending release goes without a warning, as the end of the deploy may change its deadline.
	usualDeploy = 10 * time.Minute
)

// warned holds the deadline, in Unix milliseconds, of which each object has been warned.
type warned struct {
	mu        sync.Mutex
	deadlines map[decide.Key]int64
}

// withWarning returns the time for the heap of an object with that deadline, which is zero for none: that of its
// warning, unless it has had it. The object keeps its one place there.
func (d *Deleter) withWarning(key decide.Key, deadline, now time.Time) time.Time {
	if d.config.WarnBefore == 0 {
		return deadline
	}
	d.warned.mu.Lock()
	defer d.warned.mu.Unlock()
	if deadline.IsZero() {
		delete(d.warned.deadlines, key)
	}
	if !deadline.After(now) || d.warned.deadlines[key] == deadline.UnixMilli() {
		return deadline
	}
	return decide.Latest(now, deadline.Add(-d.config.WarnBefore))
}

// coming returns the verdict of a deletion that is still ahead. A reason that may pass by then spares no warning.
func (d *Deleter) coming(key decide.Key) (verdict decide.Verdict, mayGo bool) {
	if d.config.WarnBefore == 0 {
		return verdict, false
	}
	now := d.config.Clock.Now()
	verdict = d.config.Judge.Forecast(d.config.Reader.Records(key), now)
	return verdict, verdict.Deadline.After(now) && (verdict.Deletes() || verdict.Reason.Halts() || verdict.Reason == decide.Unknown || verdict.Reason == decide.InUse)
}

// rechecksToWarn reports whether the object's warning must wait for a read, as its TTL may be a copy.
func (d *Deleter) rechecksToWarn(key decide.Key) bool {
	if !key.Resource.IsPods() && !key.Resource.IsClaims() { // this spares the others a second forecast
		return false
	}
	coming, mayGo := d.coming(key)
	return mayGo && mayBeCopy(coming.Record)
}

func mayBeCopy(record *decide.Record) bool {
	_, may := record.MayBeCopy()
	return may
}

// forewarn warns of a deletion that is near, or returns the time to do that.
func (d *Deleter) forewarn(t task) (later time.Time) {
	key, now := t.key, d.config.Clock.Now()
	coming, mayGo := d.coming(key)
	at := coming.Deadline.Add(-d.config.WarnBefore)
	if mayGo && !coming.Record.PendingUntil().IsZero() {
		at = decide.Latest(at, coming.Record.Created().Add(usualDeploy))
	}
	if mayGo && at.After(now) {
		return at
	}
	if mayGo && mayBeCopy(coming.Record) {
		d.recheck(t, coming)
		coming, mayGo = d.coming(key)
	}
	if !mayGo {
		return later
	}
	d.warned.mu.Lock()
	// Under the lock, an object that is dropped now is either not noted or forgotten again.
	first := d.warned.deadlines[key] != coming.Deadline.UnixMilli() && len(d.config.Reader.Records(key)) > 0
	if first {
		d.warned.deadlines[key] = coming.Deadline.UnixMilli()
	}
	d.warned.mu.Unlock()
	if first {
		coming.Reason, coming.Detail = decide.NotYetDue, fmt.Sprintf(`lapse will delete it at %s by %s: to keep it, use "lapse ttl" or "lapse protect"`,
			coming.Deadline.UTC().Format(time.RFC3339), coming.Rule.Name)
		d.config.Reporter.Audit(report.Warned, coming, now)
		d.config.Reporter.Event(coming.Record, decide.Warning{Reason: expiresSoon, Message: coming.Detail})
		d.config.Notifier.Send(notify.Warning, coming.Record, coming)
	}
	return later
}
