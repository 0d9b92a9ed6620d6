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
	// alongRecheck is how often an object is looked at whose owner or Namespace is overdue.
	alongRecheck = time.Minute
)

// warned holds what each object has been told.
type warned struct {
	mu        sync.Mutex
	deadlines map[decide.Key]told
}

// told is an object's own deadline, and the one in its warning, in Unix milliseconds. That is earlier if it goes along
// with another.
type told struct{ own, given int64 }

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
	if !deadline.After(now) || d.warned.deadlines[key] == (told{deadline.UnixMilli(), deadline.UnixMilli()}) {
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

// readsToWarn reports whether the object's warning must wait for a read, as its TTL may be a copy, or it may go along
// with an owner or a release.
func (d *Deleter) readsToWarn(verdict decide.Verdict) bool {
	if _, complete := verdict.Record.Ties(); complete && !verdict.Record.Key().Resource.IsClaims() && !mayBeCopy(verdict.Record) { // this spares the others a second forecast
		return false
	}
	_, mayGo := d.coming(verdict.Record.Key())
	return mayGo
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
	ending := d.endingOf(t, coming)
	news := told{coming.Deadline.UnixMilli(), ending.Deadline.UnixMilli()}
	if ending.Along && !ending.Deadline.After(now) { // it is going, or will be warned if that turns out otherwise
		return now.Add(min(alongRecheck, coming.Deadline.Sub(now)/2+time.Second))
	} else if ending.Along {
		later = ending.Deadline.Add(time.Second) // if that has been put off by then, the warning was wrong
	}
	d.warned.mu.Lock()
	// Under the lock, an object that is dropped now is either not noted or forgotten again.
	tracked := len(d.config.Reader.Records(key)) > 0
	first := d.warned.deadlines[key].given != news.given && tracked
	if tracked {
		d.warned.deadlines[key] = news
	}
	d.warned.mu.Unlock()
	if first {
		d.warn(coming, ending)
	}
	return later
}

func (d *Deleter) warn(own decide.Verdict, ending decide.Ending) {
	id, root := own.Record.Key().ID(), ending.Record.Key().ID()
	// Whoever reads the warning may know nothing beyond the namespace.
	within := root == decide.NamespaceID(id.Namespace) || root.Namespace == id.Namespace && id != decide.NamespaceID(id.Name)
	if own.Deadline = ending.Deadline; ending.Along && !within {
		d.announce(own, decide.With(decide.ObjectID{}, id), "", fmt.Sprintf("lapse protect %s --for 1d", id.Spelling()))
		return
	}
	if own.Rule = ending.Rule; ending.Along {
		d.announce(own, decide.With(root, id)+", by "+own.Rule.Name, root.String(), ending.Postponement())
	} else {
		d.announce(own, "by "+own.Rule.Name, "", ending.Postponement())
	}
}

func (d *Deleter) announce(verdict decide.Verdict, how, with, command string) {
	verdict.Reason, verdict.Detail = decide.NotYetDue, fmt.Sprintf(`lapse will delete it at %s %s: "%s" puts that off, and "lapse protect" keeps it`,
		verdict.Deadline.UTC().Format(time.RFC3339), how, command)
	d.config.Reporter.Audit(report.Warned, verdict, d.config.Clock.Now())
	d.config.Reporter.Event(verdict.Record, decide.Warning{Reason: expiresSoon, Message: verdict.Detail})
	event := notify.NewEvent(notify.Warning, verdict.Record, verdict)
	event.With, event.Command = with, command
	d.config.Notifier.Send(event)
}
