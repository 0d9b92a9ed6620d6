package deleter

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/notify"
)

const expiresSoon decide.Reason = "ExpiresSoon"

// warned holds the deadline, in Unix milliseconds, of which each object has been warned.
type warned struct {
	mu        sync.Mutex
	deadlines map[decide.Key]int64
}

// WakeAt returns the time for the heap of an object with that deadline, which is zero for none: that of its warning,
// unless it has had it. The object keeps its one place there.
func (d *Deleter) WakeAt(key decide.Key, deadline, now time.Time) time.Time {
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
	return latest(now, deadline.Add(-d.config.WarnBefore))
}

// ForgetWarnings drops what is known of the objects that are gone.
func (d *Deleter) ForgetWarnings(gone func(decide.Key) bool) {
	d.warned.mu.Lock()
	defer d.warned.mu.Unlock()
	maps.DeleteFunc(d.warned.deadlines, func(key decide.Key, _ int64) bool { return gone(key) })
}

// forewarn warns of a deletion that is near, or comes back for that. A reason that may pass by then spares no warning.
func (d *Deleter) forewarn(ctx context.Context, key decide.Key) {
	if d.config.WarnBefore == 0 {
		return
	}
	now := d.config.Clock.Now()
	coming := d.config.Judge.Forecast(d.config.Reader.Records(key), now)
	if !mayGo(coming, now) {
		return
	}
	if at := coming.Deadline.Add(-d.config.WarnBefore); at.After(now) {
		d.config.Scheduler.NoLaterThan(key, at)
		return
	}
	if _, mayBeCopy := coming.Record.MayBeCopy(); mayBeCopy {
		d.config.Reader.Recheck(ctx, coming)
		if coming = d.config.Judge.Forecast(d.config.Reader.Records(key), now); !mayGo(coming, now) {
			return
		}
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
		d.record(outcomeWarned, coming, now)
		d.events.send(coming.Record, decide.Warning{Reason: expiresSoon, Message: coming.Detail})
		d.notify(notify.Warning, coming)
	}
}

func mayGo(coming decide.Verdict, now time.Time) bool {
	return coming.Deadline.After(now) && (coming.Deletes() || coming.Reason.Halts() || coming.Reason == decide.Unknown || coming.Reason == decide.InUse)
}

func (d *Deleter) notify(kind notify.Kind, verdict decide.Verdict) {
	if key := verdict.Record.Key(); d.config.Notifier != nil {
		d.config.Notifier.Send(notify.Event{
			Kind: kind, Time: d.config.Clock.Now().UTC(), Resource: key.Resource.String(), Namespace: key.Namespace(), Name: key.Name(),
			UID: string(verdict.Record.UID()), Rule: verdict.Rule.Name, Deadline: verdict.Deadline.UTC(), Detail: verdict.Detail,
		})
	}
}
