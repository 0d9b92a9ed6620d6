package informers

import (
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
)

// watchedTable outlasts changes of plan, so that the other policies keep their deadlines while the objects are listed
// for a new one.
type watchedTable struct {
	*table
	current *matcher // the only one that may write
	// blindSince holds the rules for which no list has been delivered since that time.
	blindSince map[*decide.Rule]time.Time
}

// matcher is the consumer of one plan's watch.
type matcher struct {
	cluster    *Cluster
	watcher    *watcher
	plan       *plan
	table      *watchedTable
	rereadSoon signal

	hasList     bool
	dirty       map[string]bool // namespaces that may hold stale records
	allDirty    bool
	rereading   bool
	rereadError error
}

// newMatcher takes over the table of the area's previous matcher, which may be nil.
func (c *Cluster) newMatcher(where area, next *plan, previous *matcher) *matcher {
	m := &matcher{cluster: c, plan: next, table: &watchedTable{table: newTable()}, rereadSoon: newSignal(), dirty: map[string]bool{}}
	m.watcher = c.newWatcher(watchKey{area: where, purpose: forMatching, selector: next.selector(), plan: next})
	m.watcher.consumer = m
	if previous != nil {
		m.table = previous.table
	}
	m.table.mu.Lock()
	defer m.table.mu.Unlock()
	blindSince := map[*decide.Rule]time.Time{}
	for _, rule := range next.rules {
		if since, blind := m.table.blindSince[rule]; blind {
			blindSince[rule] = since
		} else if previous != nil && slices.Contains(previous.plan.rules, rule) {
			blindSince[rule] = c.config.Clock.Now()
		} else {
			blindSince[rule] = rule.Since
		}
	}
	m.table.current, m.table.blindSince = m, blindSince
	return m
}

func (m *matcher) admits(record *decide.Record) bool {
	return record.FromPolicies() && m.cluster.config.Scope.HasNamespaceOf(record.Key())
}

// change runs edit under the lock, unless the matcher has been replaced, and then reports the keys that it returns.
func (m *matcher) change(edit func() []decide.Key) {
	m.table.edit(m.cluster.config.Sink, func() []decide.Key {
		if m.table.current != m {
			return nil
		}
		return edit()
	})
}

func (m *matcher) put(_, _, current *decide.Record) {
	m.change(func() []decide.Key { return m.putLocked(current) })
}

func (m *matcher) putLocked(record *decide.Record) []decide.Key {
	key, now := record.Key(), m.cluster.config.Clock.Now()
	previous := m.table.byNamespace[key.Namespace()][key.Path]
	m.cluster.noteMark(previous, record)
	record = record.OnSchedule(previous, now, func(rule *decide.Rule) time.Time {
		if since, blind := m.table.blindSince[rule]; blind {
			return since
		}
		return now
	})
	nested.Put(m.table.byNamespace, key.Namespace(), key.Path, record)
	// The Namespace may have changed, or a tick passed, while the record was on its way here.
	if record.Stale(m.cluster.Namespace(key.Namespace()), now) {
		m.markDirtyLocked(key.Namespace())
	}
	return []decide.Key{key}
}

func (m *matcher) remove(record *decide.Record) {
	m.change(func() []decide.Key { return m.table.removeLocked(record.Key()) })
	m.cluster.forgetMark(record)
}

func (m *matcher) listed() {
	m.change(func() []decide.Key {
		m.hasList = true
		clear(m.table.blindSince)
		return m.table.removeFuncLocked(func(record *decide.Record) bool { return m.watcher.record(record.Key().Path) == nil })
	})
	m.rereadSoon.send()
}

func (m *matcher) ended() {
	m.change(func() []decide.Key {
		if m.hasList {
			m.hasList = false
			for _, rule := range m.plan.rules {
				m.table.blindSince[rule] = m.cluster.config.Clock.Now()
			}
		}
		return nil
	})
}

func (m *matcher) stopped() {}

func (m *matcher) records() *table { return m.table.table }

func (m *matcher) standing() (complete bool, problem string) {
	m.table.mu.RLock()
	defer m.table.mu.RUnlock()
	switch phase := m.watcher.state.Load().phase; {
	case phase == failing:
		return false, m.watcher.problem()
	case m.rereadError != nil:
		return false, m.rereadError.Error()
	default:
		return phase == live && !m.allDirty && len(m.dirty) == 0 && !m.rereading, ""
	}
}
