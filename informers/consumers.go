package informers

import (
	"path"
	"reflect"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/graph"
)

func (c *Cluster) newConsumer(w *watcher) consumer {
	switch {
	case w.purpose == forNamespaces:
		return namespaceConsumer{protectionConsumer: newProtectionConsumer(w), single: w.name != ""}
	case w.purpose == forDefinitions || w.purpose == forKyverno:
		return cueConsumer{cluster: c}
	case w.purpose == forInstalls:
		return installConsumer{cluster: c}
	case w.purpose == forPolicies:
		return policyConsumer{watcher: w}
	case w.purpose == forFilters:
		return &filterConsumer{watcher: w}
	case w.purpose == forStop:
		return stopConsumer{watcher: w}
	case w.purpose == forExpiry && !w.listOnce && c.config.Scope.HasResource(w.resource):
		name := w.resource.String()
		return &expiryConsumer{
			protectionConsumer: newProtectionConsumer(w),
			tracked:            gaugePart{gauge: c.config.Metrics.Tracked.WithLabelValues(name)},
			eligible:           gaugePart{gauge: c.config.Metrics.Eligible.WithLabelValues(name, c.config.Rule.Name)},
			invalid:            gaugePart{gauge: c.config.Metrics.Invalid.WithLabelValues(name)},
		}
	default:
		return newProtectionConsumer(w)
	}
}

// passive is embedded by the consumers that keep everything and ignore most events.
type passive struct{}

func (passive) admits(*decide.Record) bool { return true }
func (passive) listed()                    {}
func (passive) ended()                     {}
func (passive) stopped()                   {}

// namespaceConsumer has objects looked at again when their Namespace appears or changes. It also shows the graph the
// Namespaces that are protected by their name or an annotation, which no label selects.
type namespaceConsumer struct {
	protectionConsumer
	single bool // it reads one Namespace, again and again
}

func (namespaceConsumer) admits(*decide.Record) bool { return true }

func (n namespaceConsumer) put(previous, _, current *decide.Record) {
	c, name := n.watcher.cluster, current.Key().Name()
	if c.keepsNamespace(current) {
		n.protectionConsumer.put(nil, nil, current)
	} else {
		n.protectionConsumer.remove(current)
	}
	if previous == nil || !reflect.DeepEqual(tiesOf(previous), tiesOf(current)) {
		c.graph.Outdate(current.Key().ID())
	}
	if !decide.SameNamespace(previous.NamespaceMeta(), current.NamespaceMeta()) {
		for where, matcher := range c.layout.Load().matchers {
			if where.namespace == "" || where.namespace == name {
				matcher.namespaceChanged(name)
			}
		}
	}
	if previous == nil {
		c.cueFilters(name)
		c.config.Sink.Reconsider(decide.Unknown, name)
	} else if previous.CoversContents() != current.CoversContents() {
		c.contents.forget(name)
		c.config.Sink.Reconsider(decide.Protected, name)
	}
}

func (n namespaceConsumer) remove(record *decide.Record) {
	n.protectionConsumer.remove(record)
	n.watcher.cluster.contents.forget(record.Key().Name())
	n.watcher.cluster.cueFilters(record.Key().Name())
}

func (n namespaceConsumer) listed() {
	n.source.EndFunc(func(id decide.ObjectID) bool { return n.watcher.record(id.Name) == nil })
	if !n.single {
		n.watcher.cluster.config.Sink.Reconsider(decide.Protected, "")
	}
}

// cueConsumer asks for a refresh when one of its objects changes, so that a new resource need not wait for the interval.
type cueConsumer struct {
	passive
	cluster *Cluster
}

func (c cueConsumer) put(_, _, _ *decide.Record) { c.listed() }
func (c cueConsumer) remove(*decide.Record)      { c.listed() }

func (c cueConsumer) listed() {
	c.cluster.coverageChanged()
	c.cluster.refreshSoon.send()
}

// protectionConsumer feeds the graph.
type protectionConsumer struct {
	passive
	watcher *watcher
	source  *graph.Source
}

func newProtectionConsumer(w *watcher) protectionConsumer {
	// A built-in resource that cannot be listed after a restart holds everything, so nothing is stored of it.
	return protectionConsumer{watcher: w, source: w.cluster.graph.NewSource(graph.SourceConfig{Lasting: w.resource.Custom})}
}

func tiesOf(record *decide.Record) graph.Object {
	return graph.Object{UID: record.UID(), Owners: record.Owners(), Bindings: record.Bindings(), Finalizer: record.Finalizer()}
}

func (p protectionConsumer) admits(record *decide.Record) bool { return record.Protected() }

func (p protectionConsumer) put(_, _, current *decide.Record) {
	p.source.Protect(current.Key().ID(), tiesOf(current))
}

func (p protectionConsumer) remove(record *decide.Record) {
	key := record.Key()
	if p.source.End(key.ID()); key.Resource.Group == appsv1.GroupName { // its Pods' TTL may be their own now
		p.watcher.cluster.config.Sink.Reconsider(decide.Inherited, key.Namespace())
	}
}

func (p protectionConsumer) listed() {
	p.source.EndFunc(func(id decide.ObjectID) bool {
		record := p.watcher.record(path.Join(id.Namespace, id.Name))
		return record == nil || !record.Protected()
	})
}

func (p protectionConsumer) stopped() { p.source.Lose() }

// expiryConsumer feeds the sink with the objects in scope. Its watch is also where a TTL of "never" is seen.
type expiryConsumer struct {
	protectionConsumer
	tracked, eligible, invalid gaugePart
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
		e.watcher.cluster.noteMark(previous, current)
		e.watcher.cluster.config.Sink.Changed(previous, current)
	}
}

func (e *expiryConsumer) remove(record *decide.Record) {
	e.protectionConsumer.remove(record)
	if e.inScope(record) {
		e.count(record, -1)
		e.watcher.cluster.forgetMark(record)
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
	for _, counted := range []*gaugePart{&e.tracked, &e.eligible, &e.invalid} {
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

// gaugePart is one informer's part of a gauge, which it takes back when it ends.
type gaugePart struct {
	gauge prometheus.Gauge
	count int
}

func (s *gaugePart) add(delta int) {
	s.count += delta
	s.gauge.Add(float64(delta))
}
