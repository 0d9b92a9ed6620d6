package related

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/graph"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// reader makes the reads of single objects. It implements graph.Reader.
type reader struct{ *Config }

func (r reader) Resource(name schema.GroupResource) *decide.Resource {
	return r.Snapshots.Load().Resources[name]
}

func (r reader) BindsByBody(resource *decide.Resource) bool {
	return resource.BindsByBody() && (!resource.IsPods() || r.Snapshots.Coverage().NodesCanGo)
}

func (r reader) Resolve(kind schema.GroupVersionKind, seen time.Time) (*decide.Resource, error) {
	current := r.Snapshots.Load()
	if resource := current.Kinds[kind.GroupKind()]; current.Expirable[resource] {
		return resource, nil
	} else if resource != nil {
		return nil, nil
	}
	unlisted := current.UnlistedDefinitions() // read first, so that the doubts are those of the list if it has come
	switch doubt := r.Snapshots.Coverage().Doubts[kind.Group]; {
	case doubt.Transient:
		return nil, graph.ErrLookingUp
	case doubt.Reason != "":
		return nil, errors.New(doubt.Detail)
	case current.Assumed:
		return nil, nil
	case unlisted != nil && unlisted.Failing():
		return nil, errors.New(unlisted.Problem())
	case unlisted != nil || !current.KnowsDefinitions() && current.TakenAt.Before(seen):
		r.ReviewSoon()
		return nil, graph.ErrLookingUp
	default:
		return nil, nil
	}
}

func (r reader) Get(ctx context.Context, id decide.ObjectID) (*graph.Object, error) {
	resource := r.Resource(id.Resource)
	if resource != nil && resource.IsNamespaces() {
		if namespace := r.Snapshots.Load().Namespace(id.Name); namespace != nil {
			return new(TiesOf(namespace.Record)), nil
		}
		return nil, nil
	}
	read, err := r.read(ctx, id, resource != nil && r.BindsByBody(resource))
	if read.Meta == nil {
		return nil, err
	}
	return &graph.Object{
		UID: read.Meta.UID, Owners: read.Meta.OwnerReferences, Bindings: decide.Bindings(resource, read.Meta, read.Body), Finalizer: decide.FinalizerPropagation(read.Meta),
	}, nil
}

// read returns neither metadata nor an error for an object that is known not to exist, and graph.ErrDenied for a
// missing right.
func (r reader) read(ctx context.Context, id decide.ObjectID, body bool) (none source.Item, _ error) {
	current := r.Snapshots.Coverage()
	resource := current.Resources[id.Resource]
	if doubt := current.Doubts[id.Resource.Group]; resource == nil && doubt.Reason != "" {
		return none, errors.New(doubt.Detail)
	} else if resource == nil || resource.Namespaced != (id.Namespace != "") {
		return none, nil
	}
	where := resource.In(id.Namespace)
	denied := fmt.Errorf("%w: cannot get %s: grant get %s", graph.ErrDenied, where, decide.GrantAdvice)
	if current.Withholds(decide.Get, where) && current.Withholds(decide.List, where) {
		return none, denied
	}
	from, allowed := r.Sources.Of(where, body), current.Verbs(where)
	read, err := from.Fetch(ctx, id.Name, allowed)
	if err != nil && !access.Gone(err, id.Name) && allowed.Has(decide.Get|decide.List) {
		read, err = from.GetByList(ctx, id.Name)
	}
	switch {
	case err == nil && read.Meta.UID == "":
		return none, fmt.Errorf("cannot get %s: the answer has no readable metadata", where)
	case err == nil || access.Gone(err, id.Name):
		return read, nil
	case access.Denied(err) && current.Assumed: // the user may not, though the controller may
		r.Refused(resource, decide.Get, "")
		return none, nil
	case access.Denied(err):
		return none, denied
	default:
		return none, fmt.Errorf("cannot get %s: %.512s", where, err.Error())
	}
}

func (r reader) Vouches(name schema.GroupResource, namespace string, seen bool) (watched bool) {
	current := r.Snapshots.Coverage()
	resource := current.Resources[name]
	if resource == nil {
		return current.Doubts[name.Group].Reason == "" && !current.Defines(name) && (seen || current.KnowsDefinitions())
	}
	watches := current.Guards()
	if current.AllNamespaces() == nil {
		watches = append(watches, snapshot.WatchesOf(current.Namespaces)...)
	}
	for _, w := range watches {
		if w.Resource == resource && (w.Namespace == "" || w.Namespace == namespace) {
			if watched = w.Health().Reliable(); !watched {
				return false
			}
		}
	}
	return watched
}
