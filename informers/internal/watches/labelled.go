package watches

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// labelled is the hot path. Its watch is also where a TTL of "never" is seen.
func (b *Builder) labelled(spec watch.Spec) recordConfig {
	if b.config.Objects == nil || spec.Access != watch.ByWatch || !b.config.Scope.HasResource(spec.Resource) {
		return b.protected(spec)
	}
	return b.expiring(spec, b.newProtections(spec.Resource))
}

// releases protect nothing: their records do, as Secrets.
func (b *Builder) releases(spec watch.Spec) recordConfig {
	if b.config.Objects != nil {
		return b.expiring(spec, protections{})
	}
	return recordConfig{Source: b.config.Sources.Metadata(spec.Area).Fleeting(), Reduce: func(_ context.Context, read source.Item, _ *watch.Store[*decide.Record]) (*decide.Record, bool) {
		record := b.config.Guards.Record(spec.Resource, read.Meta)
		if record.HasTTL() {
			b.config.Labelled(read, record)
		}
		return record, false
	}}
}

func (b *Builder) expiring(spec watch.Spec, protected protections) recordConfig {
	name, m := spec.Resource.String(), b.config.Metrics
	l := &labelHandler{
		Config: &b.config, resource: spec.Resource, protections: protected,
		tracked:  gaugePart{gauge: m.Tracked.WithLabelValues(name)},
		eligible: gaugePart{gauge: m.Eligible.WithLabelValues(name, decide.LabelRule().Name)},
		invalid:  gaugePart{gauge: m.Invalid.WithLabelValues(name)},
	}
	return recordConfig{
		Source: b.config.Sources.Metadata(spec.Area).Fleeting(), Reduce: l.reduce,
		Handler: watch.Handler[*decide.Record]{Put: l.put, Remove: l.remove, Listed: l.listed, Ended: l.ended, Stopped: l.stopped},
	}
}

type labelHandler struct {
	*Config
	resource                   *decide.Resource
	protections                protections
	tracked, eligible, invalid gaugePart
	// mayHaveStrays is set once an informer has ended, which discards the events that it had not delivered.
	delivered, mayHaveStrays bool
}

func (l *labelHandler) inScope(record *decide.Record) bool {
	return !record.IsRevision() && l.Scope.HasNamespaceOf(record.Key()) && l.Scope.Shard.Has(record.Key())
}

// reduce moves a deadline that a change has put in the past, so that no worker can find the record without that.
func (l *labelHandler) reduce(_ context.Context, read source.Item, known *watch.Store[*decide.Record]) (*decide.Record, bool) {
	record := l.Guards.Record(l.resource, read.Meta)
	if !read.Gone {
		record = l.Memory.Following(known.Get(record.Key().Path), record, read)
	}
	return record, record.Protected() || l.inScope(record)
}

func (l *labelHandler) put(previous, replaced, current *decide.Record) {
	if current.Protected() {
		l.protections.put(previous, replaced, current)
	} else if replaced != nil && replaced.Protected() {
		l.protections.remove(replaced)
	}
	if !l.inScope(current) {
		return
	}
	l.count(replaced, -1)
	l.count(current, 1)
	l.delivered = true
	l.Memory.Note(previous, current)
	for _, warning := range current.Warnings() {
		if previous == nil || previous.UID() != current.UID() || !slices.Contains(previous.Warnings(), warning) {
			l.Warn(current, warning)
		}
	}
	l.Objects.Changed(current.Key())
}

func (l *labelHandler) remove(record *decide.Record) {
	if l.protections.remove(record); !l.inScope(record) {
		return
	}
	if l.count(record, -1); len(l.Matches.Records(record.Key())) == 0 {
		l.Memory.Forget(record.UID())
	}
	l.Objects.Changed(record.Key())
}

func (l *labelHandler) listed(store *watch.Store[*decide.Record]) {
	if l.protections.listed(store); l.mayHaveStrays {
		l.Objects.Sweep()
	}
}

func (l *labelHandler) ended() {
	l.mayHaveStrays = l.delivered
	for _, counted := range []*gaugePart{&l.tracked, &l.eligible, &l.invalid} {
		counted.add(-counted.count)
	}
}

func (l *labelHandler) stopped() {
	if l.protections.lose(); l.mayHaveStrays {
		l.Objects.Sweep()
	}
}

func (l *labelHandler) count(record *decide.Record, delta int) {
	if record == nil || l.resource.IsReleases() && !record.HasTTL() {
		return
	}
	l.tracked.add(delta)
	if record.Eligible() {
		l.eligible.add(delta)
	} else if record.Invalid() {
		l.invalid.add(delta)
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
