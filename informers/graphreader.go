package informers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/graph"
)

// graphReader implements graph.Reader.
type graphReader struct{ *Cluster }

func (r graphReader) Resource(name schema.GroupResource) *decide.Resource {
	return r.layout.Load().catalog.resources[name]
}

func (r graphReader) BindsByBody(resource *decide.Resource) bool {
	return resource.BindsByBody() && (!resource.IsPods() || r.nodesCanGo())
}

// nodesCanGo reports whether lapse may delete a Node or something that could own one, Namespaces aside.
func (c *Cluster) nodesCanGo() bool { return c.coverage().nodesCanGo }

func (r graphReader) Resolve(kind schema.GroupVersionKind, seen time.Time) (*decide.Resource, error) {
	current := r.layout.Load()
	if resource := current.catalog.kinds[kind.GroupKind()]; resource != nil {
		if !current.catalog.expirable[resource] {
			return nil, nil
		}
		return resource, nil
	}
	switch doubt := r.coverage().doubts[kind.Group]; {
	case doubt.Brief:
		return nil, graph.ErrLookingUp
	case doubt.Reason != "":
		return nil, errors.New(doubt.Detail)
	case r.surveys:
		return nil, nil
	case !current.knowsDefinitions() && current.catalog.takenAt.Before(seen):
		r.refreshSoon.send()
		return nil, graph.ErrLookingUp
	default:
		return nil, nil
	}
}

func (r graphReader) Get(ctx context.Context, id decide.ObjectID) (*graph.Object, error) {
	resource := r.Resource(id.Resource)
	if resource != nil && resource.IsNamespaces() {
		if record := r.Namespace(id.Name); record != nil {
			return new(tiesOf(record)), nil
		}
		return nil, nil
	}
	read, err := r.getRelated(ctx, id, resource != nil && r.BindsByBody(resource))
	if read.meta == nil {
		return nil, err
	}
	return &graph.Object{
		UID: read.meta.UID, Owners: read.meta.OwnerReferences, Bindings: decide.Bindings(resource, read.meta, read.body), Finalizer: decide.FinalizerPropagation(read.meta),
	}, nil
}

// getRelated reads an object that a guard rests on. It returns neither metadata nor an error for one that is known not
// to exist, and graph.ErrDenied for a missing right.
func (c *Cluster) getRelated(ctx context.Context, id decide.ObjectID, body bool) (item, error) {
	resource := c.layout.Load().catalog.resources[id.Resource]
	if doubt := c.coverage().doubts[id.Resource.Group]; resource == nil && doubt.Reason != "" {
		return item{}, errors.New(doubt.Detail)
	} else if resource == nil || resource.Namespaced != (id.Namespace != "") {
		return item{}, nil
	}
	where := area{resource, id.Namespace}
	denied := fmt.Errorf("%w: cannot get %s: grant get %s", graph.ErrDenied, where, grantAdvice)
	if c.denies(verbGet, where) && c.denies(verbList, where) {
		return item{}, denied
	}
	from, err := c.source(where, body), errUseList
	var read item
	if !c.getsByList(where) {
		read, err = from.get(ctx, id.Name)
	}
	if err != nil && !access.Gone(err, id.Name) && c.granted(where).has(verbList) {
		read, err = from.getByList(ctx, resource, id.Name)
	}
	switch {
	case err == nil && read.meta.UID == "":
		return item{}, fmt.Errorf("cannot get %s: the answer has no readable metadata", where)
	case err == nil || access.Gone(err, id.Name):
		return read, nil
	case access.Denied(err) && c.surveys: // the user may not, though the controller may
		c.unread(resource, err)
		return item{}, nil
	case access.Denied(err):
		return item{}, denied
	default:
		return item{}, fmt.Errorf("cannot get %s: %.512s", where, err.Error())
	}
}

func (r graphReader) Vouches(name schema.GroupResource, namespace string, seen bool) bool {
	current := r.layout.Load()
	resource := current.catalog.resources[name]
	if resource == nil {
		return r.coverage().doubts[name.Group].Reason == "" && !current.defines(name) && (seen || current.knowsDefinitions())
	}
	watched := false
	for key, w := range current.watchers {
		if key.resource == resource && (key.guards() || key.getsNamespace()) && (key.namespace == "" || key.namespace == namespace) {
			if w.blindness() != "" {
				return false
			}
			watched = true
		}
	}
	return watched
}
