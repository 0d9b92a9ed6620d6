package graph

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
)

const (
	// maxOwners bounds the reads that one object can cause. One owner that stays is enough to keep it.
	maxOwners = 32
	// maxName is past that of any object that a client could ask for.
	maxName = 1024
)

// connectLocked gives the node the edges that its object calls for, and has the new links read.
func (g *Graph) connectLocked(n *node) {
	before, wasResolved := n.parents, n.unresolved == nil
	n.parents, n.unresolved = nil, nil
	for _, e := range before {
		delete(e.parent.children, e)
	}
	if n.object != nil {
		if g.connectOwnersLocked(n, before); wasResolved {
			n.unresolvedAt = g.config.Clock.Now()
		}
		for _, binding := range n.object.Bindings {
			g.attachLocked(binding.ObjectID, &edge{child: n, uid: binding.UID})
		}
	}
	if !n.absent { // these follow from the name, so they hold even for a link that cannot be read
		if n.id.Namespace != "" {
			g.attachLocked(decide.NamespaceID(n.id.Namespace), &edge{child: n})
		}
		if resource := g.config.Reader.Resource(n.id.Resource); resource == nil || resource.Custom {
			g.attachLocked(definitionOf(n.id.Resource), &edge{child: n})
		}
	}
	for _, old := range before {
		if !slices.ContainsFunc(n.parents, func(e *edge) bool { return *e == *old }) {
			g.loosenLocked(old.parent)
		}
	}
	g.classifyLocked(n)
}

func definitionOf(resource schema.GroupResource) decide.ObjectID {
	return decide.ObjectID{Resource: schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}, Name: resource.String()}
}

// connectOwnersLocked matches as the garbage collector does: by kind, name and UID, in the object's namespace or
// among cluster-scoped objects. A reference that matches nothing can delete nothing through lapse.
func (g *Graph) connectOwnersLocked(n *node, before []*edge) {
	for _, owner := range n.object.Owners[:min(len(n.object.Owners), maxOwners)] {
		resource, err := g.config.Reader.Resolve(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), n.seenAt)
		if err != nil {
			n.unresolved = err
		}
		// A resource that has left discovery may still exist. The next read of the link will tell.
		if i := slices.IndexFunc(before, func(e *edge) bool { return e.owner && e.uid == owner.UID && e.parent.id.Name == owner.Name }); resource == nil && i >= 0 {
			g.attachLocked(before[i].parent.id, &edge{child: n, uid: owner.UID, owner: true})
		}
		if resource == nil || resource.Namespaced && n.id.Namespace == "" || owner.UID == "" {
			continue
		}
		id := decide.ObjectID{Resource: resource.GroupResource(), Name: owner.Name}
		if resource.Namespaced {
			id.Namespace = n.id.Namespace
		}
		g.attachLocked(id, &edge{child: n, uid: owner.UID, owner: true})
	}
}

func (g *Graph) attachLocked(id decide.ObjectID, e *edge) {
	for _, part := range []string{id.Namespace, id.Name} {
		if len(part) > maxName || len(rest.IsValidPathSegmentName(part)) > 0 {
			return
		}
	}
	switch e.parent = g.links[id.Namespace][id]; {
	case e.parent == nil:
		e.parent = &node{id: id, children: map[*edge]bool{}}
		nested.Put(g.links, id.Namespace, id, e.parent)
		g.outdateLocked(e.parent)
		g.connectLocked(e.parent)
	// An object of that name may have been made since the link was read.
	case e.uid != "" && !e.parent.unread && e.parent.outdatedAt.Before(e.child.seenAt) && cmp.Or(e.parent.object, &Object{}).UID != e.uid:
		g.outdateLocked(e.parent)
	}
	e.parent.children[e], e.child.parents = true, append(e.child.parents, e)
}

// outdateLocked has the node read, by a request that is yet to begin.
func (g *Graph) outdateLocked(n *node) {
	n.unread, n.outdatedAt = true, g.config.Clock.Now()
	if !n.queued {
		n.queued, g.queue = true, append(g.queue, n)
		g.readSoon.Send()
	}
	g.classifyLocked(n)
}

func (g *Graph) classifyLocked(n *node) {
	namespace := n.id.Namespace
	if n.unread || n.failure != nil || n.unresolved != nil {
		nested.Put(g.troubled, namespace, n, true)
	} else if g.troubled[namespace][n] {
		nested.Delete(g.troubled, namespace, n)
		g.calmed[namespace] = true
	}
}

// loosenLocked notes that the node, and so each above it, may hold less than it did.
func (g *Graph) loosenLocked(n *node) {
	visited := map[*node]bool{}
	for pending := []*node{n}; len(pending) > 0; {
		if n, pending = pending[0], pending[1:]; visited[n] {
			continue
		}
		visited[n], g.loosened[n.id] = true, true
		if g.troubled[n.id.Namespace][n] { // how far its trouble reaches depends on what it holds
			g.calmed[n.id.Namespace] = true
		}
		for _, e := range n.parents {
			pending = append(pending, e.parent)
		}
	}
	g.sweepSoon.Send()
}

// dropLocked takes a node out of the graph. A read of it that is under way then counts for nothing.
func (g *Graph) dropLocked(n *node) {
	if n.source == nil {
		nested.Delete(g.links, n.id.Namespace, n.id)
	} else {
		g.noteChange(n)
		if delete(n.source.nodes, n.id); len(n.source.nodes) == 0 {
			delete(g.sources, n.source)
		}
		delete(g.ended, n)
	}
	n.object, n.absent, n.unread, n.failure = nil, true, false, nil
	g.connectLocked(n)
	g.loosenLocked(n)
}

func (g *Graph) hasLocked(n *node) bool {
	if n.source != nil {
		return n.source.nodes[n.id] == n
	}
	return g.links[n.id.Namespace][n.id] == n
}
