package matches

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// watchedTable outlasts a matcher, so that the other rules keep their deadlines while the objects are listed for a new one.
type watchedTable struct {
	*table
	current *matcher // the only one that may write
	// unseenSince holds the rules for which no list has been delivered since that time.
	unseenSince map[*decide.Rule]time.Time
}

// matcher serves all the watched rules of one area, with one watch.
type matcher struct {
	set        *Set
	watcher    *watch.Watcher[*decide.Record]
	rules      atomic.Pointer[[]*decide.Rule]
	table      *watchedTable
	rereadSoon wake.Signal
	cancel     context.CancelFunc

	// The table's lock guards these.
	hasList  bool
	narrowed bool           // the table may have results of rules that have left
	heirs    []*decide.Rule // those that have inherited results, which are yet to be announced
	// pending is what must be read again, and reading what is being.
	pending, reading staleness
	// settling holds the namespaces that have been read, while a change is still spreading to further ones.
	settling    sets.Set[string]
	rereadError error
}

// newMatcher takes over the table of the area's previous matcher, which may be nil.
func newMatcher(set *Set, where decide.Area, rules []*decide.Rule, previous *matcher, changed func(decide.Key)) *matcher {
	m := &matcher{set: set, table: &watchedTable{table: newTable(changed)}, rereadSoon: wake.NewSignal()}
	m.rules.Store(&rules)
	m.watcher = watch.New(watch.Config[*decide.Record]{
		Spec: watch.Spec{Area: where, Selector: selectorOf(rules)}, Source: set.config.Sources.For(where, rules...).Fleeting(),
		Reduce: m.reduce, Handler: watch.Handler[*decide.Record]{Put: m.put, Remove: m.remove, Listed: m.listed, Ended: m.ended},
		Clock: set.config.Clock, Observer: watch.Observer{Failed: set.config.Observer.Failed, Changed: func(health *watch.Health) {
			set.config.Observer.Changed(health)
			set.wake(m.currentRules()...)
		}},
	})
	if previous != nil {
		m.table = previous.table
	}
	m.table.mu.Lock()
	defer m.table.mu.Unlock()
	unseenSince := map[*decide.Rule]time.Time{}
	for _, rule := range rules {
		if since, unseen := m.table.unseenSince[rule]; unseen {
			unseenSince[rule] = since
		} else if previous != nil && slices.Contains(previous.currentRules(), rule) {
			unseenSince[rule] = set.config.Clock.Now()
		} else {
			unseenSince[rule] = rule.Since
		}
	}
	m.table.current, m.table.unseenSince = m, unseenSince
	return m
}

func selectorOf(rules []*decide.Rule) string {
	var selectors []labels.Selector
	for _, rule := range rules {
		selectors = append(selectors, rule.Selector)
	}
	return decide.CommonSelector(selectors).String()
}

func (m *matcher) currentRules() []*decide.Rule { return *m.rules.Load() }

// changeTo reports whether the watch can go on for these rules: it has evaluated each or one that it succeeds, and
// reads no more than they need.
func (m *matcher) changeTo(rules []*decide.Rule) bool {
	present := m.currentRules()
	if slices.Equal(present, rules) {
		return true
	}
	heirs := slices.DeleteFunc(slices.Clone(rules), func(rule *decide.Rule) bool { return slices.Contains(present, rule) })
	if slices.ContainsFunc(heirs, func(heir *decide.Rule) bool { return !slices.ContainsFunc(present, heir.Succeeds) }) ||
		selectorOf(rules) != m.watcher.Selector || source.ReadsBodies(rules, m.watcher.Resource) != source.ReadsBodies(present, m.watcher.Resource) {
		return false
	}
	m.table.mu.Lock()
	defer m.table.mu.Unlock()
	m.rules.Store(&rules)
	if m.narrowed, m.heirs = len(rules) < len(present), heirs; len(heirs) > 0 {
		m.inheritLocked()
	}
	return true
}

// inheritLocked comes before the heirs are placed, so that a breaker never counts some of their objects for all.
func (m *matcher) inheritLocked() {
	for _, records := range m.table.byNamespace {
		for path, record := range records {
			records[path] = m.set.config.Guards.Inherit(record, m.currentRules(), true)
		}
	}
	for _, heir := range m.heirs {
		if !m.hasList {
			m.table.unseenSince[heir] = heir.Since
		}
	}
}

// announceHeirs follows changeTo, once the rules are placed.
func (m *matcher) announceHeirs() {
	m.table.mu.Lock()
	heirs := m.heirs
	m.heirs = nil
	m.table.mu.Unlock()
	for _, heir := range heirs {
		m.table.announce(heir)
	}
	m.set.wake(heirs...)
}

// dropOtherResults follows changeTo, once the keys of the rules that have left have been announced.
func (m *matcher) dropOtherResults() {
	m.change(func() (dropped []decide.Key) {
		if !m.narrowed {
			return nil
		}
		m.narrowed = false
		for _, records := range m.table.byNamespace {
			for path, record := range records {
				if kept := record.Only(m.currentRules()); kept != nil {
					records[path] = kept
				} else {
					dropped = append(dropped, m.table.removeLocked(record.Key())...)
				}
			}
		}
		return dropped
	})
}

func (m *matcher) start(ctx context.Context) {
	ctx, m.cancel = context.WithCancel(ctx)
	m.watcher.Start(ctx, &m.set.goroutines, 0)
	m.set.goroutines.Go(func() { m.keepRereading(ctx) })
}

func (m *matcher) stop() { m.cancel() }

// reduce evaluates the rules, so that no body gets as far as the informer.
func (m *matcher) reduce(ctx context.Context, read source.Item, _ *watch.Store[*decide.Record]) (*decide.Record, bool) {
	if !read.Gone {
		if record, err := m.set.evaluate(ctx, m.watcher.Resource, read, m.currentRules(), nil); err != nil {
			return nil, false
		} else if record != nil {
			return record, m.set.config.Scope.HasNamespaceOf(record.Key())
		}
	}
	return m.set.config.Guards.Record(m.watcher.Resource, read.Meta), false
}

// change runs edit under the lock, unless the matcher has been replaced, and then reports the keys that it returns.
func (m *matcher) change(edit func() []decide.Key) {
	m.table.edit(func() []decide.Key {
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
	key, now := record.Key(), m.set.config.Clock.Now()
	// The rules may have changed while the record was on its way here.
	if record = m.set.config.Guards.Inherit(record, m.currentRules(), false).Only(m.currentRules()); record == nil {
		return m.table.removeLocked(key)
	}
	previous := m.table.byNamespace[key.Namespace()][key.Path]
	m.set.config.Memory.Note(previous, record)
	record = record.OnSchedule(previous, now, m.seenSinceLocked)
	nested.Put(m.table.byNamespace, key.Namespace(), key.Path, record)
	// The Namespace may have changed, or a tick passed, while the record was on its way here.
	if record.Stale(m.set.config.Snapshots.Load().Namespace(key.Namespace()), now) {
		m.markStaleLocked(key.Namespace())
	}
	return []decide.Key{key}
}

// seenSinceLocked returns the earliest time at which a change that arrives now can have been made.
func (m *matcher) seenSinceLocked(rule *decide.Rule) time.Time {
	if since, unseen := m.table.unseenSince[rule]; unseen {
		return since
	}
	return m.set.config.Clock.Now()
}

func (m *matcher) remove(record *decide.Record) {
	if m.change(func() []decide.Key { return m.table.removeLocked(record.Key()) }); len(m.set.Records(record.Key())) == 0 {
		m.set.config.Memory.Forget(record.UID())
	}
}

func (m *matcher) listed(store *watch.Store[*decide.Record]) {
	m.change(func() []decide.Key {
		m.hasList = true
		clear(m.table.unseenSince)
		return m.table.removeFuncLocked(func(record *decide.Record) bool { return store.Get(record.Key().Path) == nil })
	})
	m.rereadSoon.Send()
}

func (m *matcher) ended() {
	m.change(func() []decide.Key {
		if m.hasList {
			m.hasList = false
			for _, rule := range m.currentRules() {
				m.table.unseenSince[rule] = m.set.config.Clock.Now()
			}
		}
		return nil
	})
}

func (m *matcher) records() *table { return m.table.table }

func (m *matcher) progress(namespace string) (complete bool, problem string) {
	m.table.mu.RLock()
	defer m.table.mu.RUnlock()
	switch health := m.watcher.Health(); {
	case health.Failing():
		return false, health.Problem()
	case m.rereadError != nil:
		return false, m.rereadError.Error()
	default:
		return health.Live() && !m.pending.has(namespace) && !m.reading.has(namespace) && !m.settling.Has(namespace), ""
	}
}
