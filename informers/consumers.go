package informers

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kube-lapse/lapse/decide"
)

func (c *Cluster) newConsumer(w *watcher) consumer {
	switch {
	case w.purpose == forNamespaces:
		return namespaceConsumer{cluster: c, single: w.name != ""}
	case w.purpose == forDefinitions:
		return definitionConsumer{watcher: w}
	case w.purpose == forPolicies:
		return policyConsumer{watcher: w}
	case w.purpose == forFilters:
		return &filterConsumer{watcher: w}
	case w.purpose == forStop:
		return &stopConsumer{watcher: w}
	case w.purpose == forExpiry && !w.listOnce && c.config.Scope.HasResource(w.resource):
		name := w.resource.String()
		return &expiryConsumer{
			protectionConsumer: protectionConsumer{watcher: w},
			tracked:            share{gauge: c.config.Metrics.Tracked.WithLabelValues(name)},
			eligible:           share{gauge: c.config.Metrics.Eligible.WithLabelValues(name, c.config.Rule.Name)},
			invalid:            share{gauge: c.config.Metrics.Invalid.WithLabelValues(name)},
		}
	default:
		return protectionConsumer{watcher: w}
	}
}

// passive is embedded by the consumers that keep everything and ignore most events.
type passive struct{}

func (passive) admits(*decide.Record) bool { return true }
func (passive) listed()                    {}
func (passive) ended()                     {}
func (passive) stopped()                   {}

// namespaceConsumer has objects looked at again when their Namespace appears or changes.
type namespaceConsumer struct {
	passive
	cluster *Cluster
	single  bool // it reads one Namespace, again and again
}

func (n namespaceConsumer) put(previous, _, current *decide.Record) {
	name := current.Key().Name()
	n.cluster.protections.namespaceChanged(current)
	if previous == nil {
		n.cueFilters(current)
	}
	if !decide.SameNamespace(previous.NamespaceMeta(), current.NamespaceMeta()) {
		for where, matcher := range n.cluster.layout.Load().matchers {
			if where.namespace == "" || where.namespace == name {
				matcher.namespaceChanged(name)
			}
		}
	}
	if previous == nil {
		n.cluster.config.Sink.Reconsider(decide.Unknown, name)
	} else if previous.CoversContents() != current.CoversContents() {
		n.cluster.config.Sink.Reconsider(decide.Protected, name)
	}
}

func (n namespaceConsumer) remove(record *decide.Record) { n.cueFilters(record) }

// cueFilters has the watch on Kyverno's ConfigMap come and go with its Namespace.
func (n namespaceConsumer) cueFilters(record *decide.Record) {
	if record.Key().Name() == n.cluster.config.KyvernoConfig.Namespace {
		n.cluster.refreshSoon.send()
	}
}

func (n namespaceConsumer) listed() {
	if !n.single {
		n.cluster.config.Sink.Reconsider(decide.Protected, "")
	}
}

// definitionConsumer asks for a refresh when a CRD changes, so that a new resource need not wait for the interval.
type definitionConsumer struct {
	passive
	watcher *watcher
}

func (d definitionConsumer) put(_, _, _ *decide.Record) { d.watcher.cluster.refreshSoon.send() }
func (d definitionConsumer) remove(*decide.Record)      { d.watcher.cluster.refreshSoon.send() }

// protectionConsumer feeds the index of protected objects.
type protectionConsumer struct {
	passive
	watcher *watcher
}

func (p protectionConsumer) admits(record *decide.Record) bool { return record.Protected() }

func (p protectionConsumer) put(_, _, current *decide.Record) {
	p.watcher.cluster.protections.begin(p.watcher, current)
}

func (p protectionConsumer) remove(record *decide.Record) {
	p.watcher.cluster.protections.end(p.watcher, record.Key().Path)
}

func (p protectionConsumer) listed() {
	p.watcher.cluster.protections.endFunc(p.watcher, func(path string) bool {
		record := p.watcher.record(path)
		return record == nil || !record.Protected()
	})
}

func (p protectionConsumer) stopped() {
	p.watcher.cluster.protections.endFunc(p.watcher, func(string) bool { return true })
}

// expiryConsumer feeds the sink with the objects in scope. Its watch is also where a TTL of "never" is seen.
type expiryConsumer struct {
	protectionConsumer
	tracked, eligible, invalid share
	// mayHaveStrays is set once an informer has ended, which discards the events that it had not delivered.
	delivered, mayHaveStrays bool
}

func (e *expiryConsumer) inScope(record *decide.Record) bool {
	scope := &e.watcher.cluster.config.Scope
	return scope.HasNamespaceOf(record.Key()) && scope.Shard.Has(record.Key())
}

func (e *expiryConsumer) admits(record *decide.Record) bool {
	return record.Protected() || e.inScope(record)
}

func (e *expiryConsumer) put(previous, replaced, current *decide.Record) {
	if current.Protected() {
		e.protectionConsumer.put(previous, replaced, current)
	} else if replaced != nil && replaced.Protected() {
		e.protectionConsumer.remove(replaced)
	}
	if e.inScope(current) {
		e.count(replaced, -1)
		e.count(current, 1)
		e.delivered = true
		e.watcher.cluster.config.Sink.Changed(previous, current)
	}
}

func (e *expiryConsumer) remove(record *decide.Record) {
	e.protectionConsumer.remove(record)
	if e.inScope(record) {
		e.count(record, -1)
		e.watcher.cluster.config.Sink.Dropped(record.Key())
	}
}

func (e *expiryConsumer) listed() {
	e.protectionConsumer.listed()
	if e.mayHaveStrays {
		e.watcher.cluster.config.Sink.Sweep()
	}
}

func (e *expiryConsumer) ended() {
	e.mayHaveStrays = e.delivered
	for _, counted := range []*share{&e.tracked, &e.eligible, &e.invalid} {
		counted.add(-counted.count)
	}
}

func (e *expiryConsumer) stopped() {
	e.protectionConsumer.stopped()
	if e.mayHaveStrays {
		e.watcher.cluster.config.Sink.Sweep()
	}
}

func (e *expiryConsumer) count(record *decide.Record, delta int) {
	if record == nil {
		return
	}
	e.tracked.add(delta)
	if record.Eligible() {
		e.eligible.add(delta)
	} else if record.Invalid() {
		e.invalid.add(delta)
	}
}

// share is one informer's part of a gauge, which it takes back when it ends.
type share struct {
	gauge prometheus.Gauge
	count int
}

func (s *share) add(delta int) {
	s.count += delta
	s.gauge.Add(float64(delta))
}
