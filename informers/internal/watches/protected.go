package watches

import (
	"context"
	"path"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/graph"
	"github.com/kube-lapse/lapse/informers/internal/related"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

type recordConfig = watch.Config[*decide.Record]

// protections gives the graph the protected objects of one watch. The zero value gives it nothing.
type protections struct {
	from *graph.Source
	wake func(decide.Dependency)
	// forget drops what is remembered of the end of an object's protection.
	forget func(types.UID)
}

func (b *Builder) newProtections(resource *decide.Resource) protections {
	// A built-in resource that cannot be listed after a restart holds everything, so nothing is stored of it.
	return protections{b.config.Relations.Graph.NewSource(graph.SourceConfig{Lasting: resource.Custom}), b.config.Wake, b.config.Memory.ForgetEnd}
}

func (p protections) put(previous, _, current *decide.Record) {
	if p.from == nil {
		return
	}
	p.from.Protect(current.Key().ID(), related.TiesOf(current))
	if previous != nil && !previous.ProtectedUntil().Equal(current.ProtectedUntil()) {
		p.wake(decide.OnProtections(current.Key().Namespace()))
	}
}

func (p protections) lose() {
	if p.from != nil {
		p.from.Lose()
	}
}

func (p protections) remove(record *decide.Record) {
	if p.from == nil {
		return
	}
	key := record.Key()
	if record.Protected() {
		p.forget(record.UID())
		defer p.wake(decide.OnProtections(key.Namespace()))
	}
	if p.from.End(key.ID()); key.Resource.Group == appsv1.GroupName { // its Pods' TTL may be their own now
		p.wake(decide.OnWorkloads(key.Namespace()))
	}
}

func (p protections) listed(store *watch.Store[*decide.Record]) {
	if p.from == nil {
		return
	}
	p.from.EndFunc(func(id decide.ObjectID) bool {
		record := store.Get(path.Join(id.Namespace, id.Name))
		return record == nil || !record.Protected()
	})
}

func (b *Builder) protected(spec watch.Spec) recordConfig {
	p := b.newProtections(spec.Resource)
	return recordConfig{
		Source: b.config.Sources.Metadata(spec.Area).Fleeting(), Handler: watch.Handler[*decide.Record]{Put: p.put, Remove: p.remove, Listed: p.listed, Stopped: p.from.Lose},
		Reduce: func(_ context.Context, read source.Item, _ *watch.Store[*decide.Record]) (*decide.Record, bool) {
			record := b.config.Guards.Record(spec.Resource, read.Meta)
			if b.config.Labelled != nil && spec.Selector == decide.TTLLabel && record.HasTTL() && !record.IsRevision() {
				b.config.Labelled(read, record)
			}
			return record, record.Protected() && !b.config.Snapshots.Load().Withholds(decide.List, record.Key().Area())
		},
	}
}
