package informers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// maxNamespaceLists is how many namespaces are listed one by one before one list of the whole area is the cheaper.
const maxNamespaceLists = 8

// namespaceChanged cancels the deadlines that rest on what the Namespace was, and has their objects read again.
func (m *matcher) namespaceChanged(name string) {
	m.change(func() (keys []decide.Key) {
		for _, record := range m.table.byNamespace[name] {
			// Even one that is current now: the Namespace may have changed and changed back.
			if record.RestsOnNamespace() {
				keys = append(keys, record.Key())
			}
		}
		if keys != nil {
			m.markDirtyLocked(name)
		}
		return keys
	})
}

func (m *matcher) markDirtyLocked(namespace string) {
	m.dirty[namespace] = true
	m.rereadSoon.send()
}

func (m *matcher) rescan() {
	m.table.mu.Lock()
	defer m.table.mu.Unlock()
	m.allDirty = true
	m.rereadSoon.send()
}

// run replaces stale records until ctx ends. Requests that come while it lists are served together by the next list.
func (m *matcher) run(ctx context.Context) {
	backoff := newBackoff()
	for m.rereadSoon.await(ctx) {
		began := m.cluster.config.Clock.Now()
		namespaces, running, wanted := m.takeDirty(began)
		if !wanted {
			continue
		}
		err := m.reread(ctx, namespaces)
		if err == nil {
			m.change(func() (renewed []decide.Key) {
				for rule := range running {
					renewed = append(renewed, m.table.absorbLocked(rule, began, rule.Schedule.Next(m.cluster.config.Clock.Now()))...)
				}
				return renewed
			})
		}
		m.table.mu.Lock()
		m.rereading, m.rereadError, m.allDirty = false, err, m.allDirty || err != nil
		m.table.mu.Unlock()
		m.watcher.reconsider(m.cluster.config.Sink, m.plan.rules...)
		if err == nil {
			backoff = newBackoff()
		} else if sleep(ctx, m.cluster.config.Clock, backoff.Step(), nil) {
			m.cluster.config.Metrics.WatchFailures.WithLabelValues(m.watcher.resource.String()).Inc()
			m.rereadSoon.send()
		}
	}
}

// takeDirty returns the namespaces that do hold stale records, and the rules for which reading them is a tick's run.
// While a first list is under way, it leaves them to that.
func (m *matcher) takeDirty(now time.Time) (namespaces []string, running map[*decide.Rule]bool, wanted bool) {
	m.table.mu.Lock()
	defer m.table.mu.Unlock()
	if !m.hasList || !m.allDirty && len(m.dirty) == 0 {
		return nil, nil, false
	}
	candidates, running := maps.Keys(m.dirty), map[*decide.Rule]bool{}
	if m.allDirty {
		candidates = maps.Keys(m.table.byNamespace)
	}
	for name := range candidates {
		namespace, stale := m.cluster.Namespace(name), false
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
	m.dirty, m.allDirty, m.rereading = map[string]bool{}, false, true
	return namespaces, running, true
}

func (m *matcher) reread(ctx context.Context, namespaces []string) error {
	if len(namespaces) > maxNamespaceLists {
		namespaces = []string{m.watcher.namespace}
	}
	slices.Sort(namespaces)
	done, err := m.cluster.share.Scan(ctx, tenantOf(m.plan.rules))
	if err != nil {
		return err
	}
	defer done()
	for _, namespace := range namespaces {
		where := area{m.watcher.resource, namespace}
		_, err := m.cluster.source(where, readBodies(m.plan.rules)).list(ctx, m.watcher.selector, func(read item) { m.refresh(ctx, read) })
		if err != nil {
			return fmt.Errorf("cannot list %s: %w", where, err)
		}
	}
	return nil
}

// refresh replaces a record only with one of the same version, so that the watch alone decides which version is the
// latest. If the list has a newer one, the watch is about to bring it.
func (m *matcher) refresh(ctx context.Context, read item) {
	record, _ := m.cluster.evaluate(ctx, m.watcher.resource, read, m.plan.rules, nil) // the list fails too
	if record == nil {
		return
	}
	m.change(func() []decide.Key {
		if known := m.table.byNamespace[read.meta.Namespace][record.Key().Path]; known == nil || known.Version() != record.Version() {
			return nil
		}
		return m.putLocked(record)
	})
}
