// Package rollouts knows when something was last deployed in each namespace. That time never goes back, whatever is
// removed from the namespace afterwards.
package rollouts

import (
	"maps"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/rollout"
	"github.com/kube-lapse/lapse/informers/internal/clocks"
	"github.com/kube-lapse/lapse/informers/internal/holders"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// maxStored keeps the times within a ConfigMap's megabyte, beside the clocks of unused objects.
const maxStored = 20_000

// Config is what a Tracker needs.
type Config struct {
	holders.Setting
	// Changed hears of the namespaces whose time has moved or become known. No lock is held.
	Changed func(namespaces []string)
	Now     func() time.Time
}

// Tracker is safe for concurrent use.
type Tracker struct {
	// Holders is to be run, or listed once before Resume.
	Holders *holders.Set[*rollout.Workload]
	config  Config

	mu sync.RWMutex
	// known is set once all workloads have been read.
	known       bool
	byNamespace map[string]evidence
	purgeAt     int // the number of namespaces at which those that are gone are dropped
	stored      map[clocks.ID]int64
	storedUntil time.Time
}

// evidence is what the workloads of a namespace have shown.
type evidence struct {
	// seen is that of a rollout. written is that of a write that lapse did not see, and that may have been one.
	seen, written time.Time
}

// New returns a Tracker that knows of nothing.
func New(config Config) *Tracker {
	t := &Tracker{config: config, byNamespace: map[string]evidence{}, stored: map[clocks.ID]int64{}}
	t.Holders = holders.New(holders.Config[*rollout.Workload]{
		Setting: config.Setting, Relation: "a rollout", Holds: rollout.Shows, Selector: rollout.Selector, Parts: rollout.Parts,
		GroupMayHold: func(group string) bool { return group == "" || group == appsv1.GroupName || group == batchv1.GroupName },
		Reduce:       t.reduce, Replace: t.replace, Resumed: t.Resume, Stopped: t.stop,
	})
	return t
}

// reduce keeps only what can be rolled out again.
func (t *Tracker) reduce(resource *decide.Resource, read source.Item) (*rollout.Workload, bool) {
	workload := rollout.Read(resource, read.Meta, read.Body, read.ManagedFields())
	shown := evidence{seen: workload.Created}
	if !read.Live && mayFollow(workload.Written, t.Holders.SeenUntil()) {
		shown.written = workload.Written
	}
	t.note(read.Meta.Namespace, shown)
	return workload, workload.HasTemplate()
}

// mayFollow reports whether a write, whose time is cut to the second, may have come after lapse last watched. Of an
// earlier one it has seen whether it was a rollout.
func mayFollow(written, watched time.Time) bool { return !written.Add(time.Second).Before(watched) }

func (t *Tracker) replace(old, next *rollout.Workload) {
	if old != nil && next != nil && next.RolledOutSince(old) {
		t.note(next.Key().Namespace(), evidence{seen: time.Unix(clocks.Seconds(t.config.Now()), 0)})
	}
}

func (t *Tracker) note(namespace string, more evidence) {
	t.mu.Lock()
	before := t.byNamespace[namespace]
	after := evidence{decide.Latest(more.seen, before.seen), decide.Latest(more.written, before.written)}
	if t.byNamespace[namespace] = after; t.known && len(t.byNamespace) > t.purgeAt {
		current, recent := t.config.Snapshots.Load(), t.config.Now().Add(-time.Hour) // the watch on Namespaces may lag
		maps.DeleteFunc(t.byNamespace, func(name string, old evidence) bool {
			return current.IsGone(name) && old.seen.Before(recent) && old.written.Before(recent)
		})
		t.purgeAt = 2 * len(t.byNamespace)
	}
	changed := t.known && after != before
	t.mu.Unlock()
	if changed {
		t.config.Changed([]string{namespace})
	}
}

// Resume follows the first reading of all workloads, and the end of each outage. What was deployed during one has left
// its evidence.
func (t *Tracker) Resume(time.Time) {
	t.mu.Lock()
	first := !t.known
	t.known = true
	t.mu.Unlock()
	if first {
		t.config.Changed(t.config.Snapshots.Load().NamespaceNames())
	}
}

func (t *Tracker) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.known = false
}

// Last returns the time of the last rollout in a Namespace, or zero if there has been none.
func (t *Tracker) Last(namespace *decide.Record) (time.Time, decide.Veto) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if !t.known {
		return time.Time{}, decide.Veto{Reason: decide.Unknown, Detail: "its workloads are still being read", Transient: true}
	}
	return t.lastLocked(namespace), decide.Veto{}
}

func (t *Tracker) lastLocked(namespace *decide.Record) time.Time {
	shown := t.byNamespace[namespace.Key().Name()]
	seconds, isStored := t.stored[clocks.IDOf(namespace.UID())]
	if !isStored {
		return decide.Latest(shown.seen, shown.written)
	}
	last := decide.Latest(shown.seen, time.Unix(seconds, 0))
	if mayFollow(shown.written, t.storedUntil) {
		last = decide.Latest(last, shown.written)
	}
	return last
}

// Restore takes the times that a leader has stored.
func (t *Tracker) Restore(stored clocks.Table) {
	t.mu.Lock()
	for _, entry := range stored.Entries {
		t.stored[entry.ID] = max(t.stored[entry.ID], entry.At)
	}
	t.storedUntil = stored.Observed
	known := t.known
	t.mu.Unlock()
	if known && len(stored.Entries) > 0 {
		t.config.Changed(t.config.Snapshots.Load().NamespaceNames())
	}
}

// Table returns the times to store: the latest, if there are too many. It is the zero Table while they are not known.
func (t *Tracker) Table() (table clocks.Table) {
	observed, namespaces := t.Holders.SeenUntil(), t.config.Snapshots.Load().AllNamespaces()
	if observed.IsZero() || namespaces == nil || !namespaces.HasListed() {
		return table
	}
	t.mu.RLock()
	for _, namespace := range namespaces.All() {
		if last := t.lastLocked(namespace.Record); !last.IsZero() {
			table.Entries = append(table.Entries, clocks.Entry{ID: clocks.IDOf(namespace.UID()), At: clocks.Seconds(last)})
		}
	}
	t.mu.RUnlock()
	table.Sort()
	table.Observed, table.Partial, table.Entries = observed, len(table.Entries) > maxStored, table.Entries[max(0, len(table.Entries)-maxStored):]
	return table
}
