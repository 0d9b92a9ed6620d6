package watches

import (
	"context"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/related"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// namespaceHandler has objects looked at again when their Namespace appears or changes. It also shows the graph the
// Namespaces that are protected by their name or an annotation, which no label selects.
type namespaceHandler struct {
	*Config
	protections protections
}

func (b *Builder) namespaces(spec watch.Spec) watch.Config[*decide.Namespace] {
	n := namespaceHandler{&b.config, b.newProtections(spec.Resource)}
	return watch.Config[*decide.Namespace]{
		Source: b.config.Sources.Metadata(spec.Area), Urgent: true,
		Handler: watch.Handler[*decide.Namespace]{Put: n.put, Remove: n.remove, Listed: n.listed, Stopped: n.protections.from.Lose},
		Reduce: func(_ context.Context, read source.Item, _ *watch.Store[*decide.Namespace]) (*decide.Namespace, bool) {
			return b.config.Guards.Namespace(spec.Resource, read.Meta), true
		},
	}
}

func (n namespaceHandler) put(previous, replaced, current *decide.Namespace) {
	name := current.Key().Name()
	if n.Guards.KeepsNamespace(current) {
		ties := related.TiesOf(current.Record)
		if n.Guards.ProtectsNamespace(name) || name == metav1.NamespaceDefault {
			ties.Until = time.Time{}
		}
		n.protections.from.Protect(current.Key().ID(), ties)
	} else {
		n.protections.remove(current.Record)
	}
	coverChanged := previous != nil && (previous.CoversContents() != current.CoversContents() || !previous.ProtectedUntil().Equal(current.ProtectedUntil()))
	if coverChanged {
		n.Relations.ForgetContents(name)
	}
	// An informer that was interrupted may have stored previous and never delivered it.
	if replaced == nil && n.Snapshots.Load().OwnNamespace(name) == nil {
		previous = nil
	}
	if previous == nil || !reflect.DeepEqual(related.TiesOf(previous.Record), related.TiesOf(current.Record)) {
		n.Relations.Graph.Outdate(current.Key().ID())
	}
	if n.Matches.NamespaceChanged(previous, current); previous == nil {
		n.cueKyvernoFilters(name)
	}
	if previous == nil || coverChanged {
		n.Wake(decide.OnNamespace(name))
	}
}

func (n namespaceHandler) remove(namespace *decide.Namespace) {
	n.protections.remove(namespace.Record)
	n.Relations.ForgetContents(namespace.Key().Name())
	n.cueKyvernoFilters(namespace.Key().Name())
}

func (n namespaceHandler) listed(store *watch.Store[*decide.Namespace]) {
	n.protections.from.EndFunc(func(id decide.ObjectID) bool { return store.Get(id.Name) == nil })
}

// cueKyvernoFilters has the watch on Kyverno's ConfigMap come and go with its Namespace.
func (n namespaceHandler) cueKyvernoFilters(namespace string) {
	if slices.Contains(n.Snapshots.Coverage().KyvernoHomes, namespace) {
		n.Rediscover()
	}
}
