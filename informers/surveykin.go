package informers

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/graph"
	"github.com/kube-lapse/lapse/informers/internal/related"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// Resolve returns nil for a kind that is not served.
func (s *Survey) Resolve(kind schema.GroupVersionKind) *decide.Resource {
	return s.cluster.Resolve(kind)
}

// Ties reads those of one object. It returns nil if that does not exist.
func (s *Survey) Ties(ctx context.Context, key decide.Key) (ties *decide.Ties, err error) {
	err = s.One(ctx, key, nil, time.Time{}, func(object *decide.Object) { ties = decide.TiesOf(key.Resource, object.Meta) })
	if access.Gone(err, key.Name()) {
		return nil, nil
	}
	return ties, err
}

// List hands over the metadata of all the resource's objects that the survey covers. visit must not keep it.
func (s *Survey) List(ctx context.Context, resource *decide.Resource, visit func(*metav1.ObjectMeta)) error {
	where := resource.Everywhere()
	if resource.Namespaced {
		where.Namespace = s.config.Namespace
	}
	_, err := s.cluster.sources.Metadata(where).Fleeting().List(ctx, "", func(read source.Item) { visit(read.Meta) })
	return err
}

// Contents returns the resources whose objects can go along with others, as far as the survey covers them.
func (s *Survey) Contents() []*decide.Resource {
	known := s.cluster.snapshots.Coverage()
	return slices.DeleteFunc(known.Nameable(), func(resource *decide.Resource) bool {
		broken := !known.Covers(resource.GroupResource()) || s.config.Live != nil && !s.config.Live.snapshots.Coverage().Covers(resource.GroupResource())
		return resource.IsEvents() || s.config.Namespace != "" && !resource.Namespaced || resource.Custom && broken
	})
}

// MayDelete reports whether the controller has the right to delete the object.
func (s *Survey) MayDelete(key decide.Key) bool {
	return s.cluster.snapshots.Load().VerbsOn(key.Target()).Has(decide.Delete)
}

// Suppose has the object hold its owners, its release and its Namespace as that record would, whatever the cluster says.
func (s *Survey) Suppose(ctx context.Context, record *decide.Record) {
	var ties *graph.Object
	if record.Protected() {
		ties = new(related.TiesOf(record))
	}
	s.cluster.releases.Suppose(record)
	s.cluster.relations.Graph.Suppose(record.Key().ID(), ties)
	s.cluster.relations.Graph.ReadAll(ctx)
}

// SupposeRenewal has a Namespace renewed from inside.
func (s *Survey) SupposeRenewal(namespace *decide.Record, at time.Time) {
	s.cluster.renewals.Suppose(namespace, at)
}
