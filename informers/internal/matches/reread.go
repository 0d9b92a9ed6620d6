package matches

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	// Changes to Namespaces make a matcher list at most this often, after a first few. Ticks are not counted.
	rereadGap, rereadBurst = 500 * time.Millisecond, 4
)

// staleness says which of a matcher's records may be stale. A Namespace that changes holds up no other.
type staleness struct {
	all        bool
	namespaces map[string]bool
}

func (s staleness) has(namespace string) bool { return s.all || s.namespaces[namespace] }

func (m *matcher) namespaceChanged(name string) {
	m.change(func() (keys []decide.Key) {
		for _, record := range m.table.byNamespace[name] {
			// Even one that is current now: the Namespace may have changed and changed back.
			if record.RestsOnNamespace() {
				keys = append(keys, record.Key())
			}
		}
		if keys != nil {
			m.markStaleLocked(name)
		}
		return keys
	})
}

func (m *matcher) markStaleLocked(namespace string) {
	if m.pending.namespaces == nil {
		m.pending.namespaces = map[string]bool{}
	}
	m.pending.namespaces[namespace] = true
	m.rereadSoon.Send()
}

func (m *matcher) ticked() {
	m.table.mu.Lock()
	defer m.table.mu.Unlock()
	m.pending.all = true
	m.rereadSoon.Send()
}

// keepRereading replaces stale records until ctx ends. Requests that come while it lists are served together by the next list.
func (m *matcher) keepRereading(ctx context.Context) {
	clock, backoff, pace := m.set.config.Clock, wake.NewBackoff(), rate.NewLimiter(rate.Every(rereadGap), rereadBurst)
	for m.rereadSoon.Await(ctx) {
		began := clock.Now()
		namespaces, running, wanted := m.takePending(began)
		if !wanted {
			continue
		}
		err := m.reread(ctx, namespaces)
		m.change(func() (renewed []decide.Key) {
			m.settleLocked()
			if m.reading, m.rereadError, m.pending.all = (staleness{}), err, m.pending.all || err != nil; err == nil {
				for rule := range running {
					renewed = append(renewed, m.table.absorbLocked(rule, began, rule.Schedule.Next(clock.Now()))...)
				}
			}
			return renewed
		})
		m.set.wake(m.currentRules()...)
		if err == nil {
			if backoff = wake.NewBackoff(); len(namespaces) > 0 && len(running) == 0 {
				wake.Token(ctx, clock, pace)
			}
		} else if wake.Sleep(ctx, clock, backoff.Step()) {
			m.set.config.Observer.Failed(m.watcher.Resource)
			m.rereadSoon.Send()
		}
	}
}

// settleLocked follows a read. Namespaces that are labelled together make one batch for a breaker, so the first wait for
// the last. One that keeps changing is nothing new, and so holds up no other.
func (m *matcher) settleLocked() {
	read := m.settling.Union(sets.KeySet(m.reading.namespaces))
	if m.settling = nil; !read.IsSuperset(sets.KeySet(m.pending.namespaces)) {
		m.settling = read
	}
}

// takePending returns the namespaces that do hold stale records, and the rules for which reading them is a tick's run.
// While a first list is under way, it leaves them to that.
func (m *matcher) takePending(now time.Time) (namespaces []string, running map[*decide.Rule]bool, wanted bool) {
	m.table.mu.Lock()
	defer m.table.mu.Unlock()
	if !m.hasList || !m.pending.all && len(m.pending.namespaces) == 0 {
		return nil, nil, false
	}
	candidates, running, current := maps.Keys(m.pending.namespaces), map[*decide.Rule]bool{}, m.set.config.Snapshots.Load()
	if m.pending.all {
		candidates = maps.Keys(m.table.byNamespace)
	}
	for name := range candidates {
		namespace, stale := current.Namespace(name), false
		for _, record := range m.table.byNamespace[name] {
			stale = stale || record.Stale(namespace, now)
			for rule := range record.Overtaken(now) {
				running[rule] = true
			}
		}
		if stale {
			namespaces = append(namespaces, name)
		}
	}
	// A run that covers only some namespaces cannot stand for later ticks in the others.
	if !m.pending.all {
		clear(running)
	}
	m.reading, m.pending = m.pending, staleness{}
	return namespaces, running, true
}

func (m *matcher) reread(ctx context.Context, namespaces []string) error {
	if len(namespaces) == 0 {
		return nil
	} else if len(namespaces) > source.MaxNamespaceLists {
		namespaces = []string{m.watcher.Namespace}
	}
	slices.Sort(namespaces)
	rules := m.currentRules()
	done, err := m.set.share.Scan(ctx, tenantOf(rules))
	if err != nil {
		return err
	}
	defer done()
	for _, namespace := range namespaces {
		where := m.watcher.Resource.In(namespace)
		if _, err := m.set.config.Sources.For(where, rules...).List(ctx, m.watcher.Selector, func(read source.Item) { m.replace(ctx, read) }); err != nil {
			return fmt.Errorf("cannot list %s: %w", where, err)
		}
	}
	return nil
}

// replace swaps a record only for one of the same version, so that the watch alone decides which version is the
// latest. If the list has a newer one, the watch is about to bring it.
func (m *matcher) replace(ctx context.Context, read source.Item) {
	record, _ := m.set.evaluate(ctx, m.watcher.Resource, read, m.currentRules(), nil) // the list fails too
	if record == nil {
		return
	}
	m.change(func() []decide.Key {
		if known := m.table.byNamespace[read.Meta.Namespace][record.Key().Path]; known == nil || known.Version() != record.Version() {
			return nil
		}
		return m.putLocked(record)
	})
}
