package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// recheckAfter is for the links between a protected object and the one that it holds, which no watch shows.
	recheckAfter = time.Minute
	// spillOver is how long a link that fails to be read holds cluster-scoped objects, which could own it, on behalf
	// of a namespace. That outlasts a hiccup of the server, and keeps lasting trouble within its namespace.
	spillOver = 10 * time.Second
)

// Vetoes returns the reasons, if there are any, against deleting the object with that propagation.
func (g *Graph) Vetoes(record *decide.Record, propagation metav1.DeletionPropagation) (vetoes []decide.Veto) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if path := g.pathLocked(record, propagation); path != nil {
		top := record.Key().ID()
		if record.Key().Resource.DeletesNamespace() && g.pathOfNamespaceLocked(top.Name) != nil {
			top = decide.NamespaceID(top.Name)
		}
		vetoes = append(vetoes, decide.Veto{
			Reason: decide.ProtectedDependent, Detail: "deleting it would delete the protected " + path[0].id.String(), Recheck: recheckAfter, On: decide.OnDependents(top),
		})
	}
	if veto := g.doubtLocked(record.Key()); veto.Reason != "" {
		vetoes = append(vetoes, veto)
	}
	return vetoes
}

// pathLocked returns a protected object that would go along and then the links up to the record, or nil.
func (g *Graph) pathLocked(record *decide.Record, propagation metav1.DeletionPropagation) []*node {
	key := record.Key()
	if n := g.links[key.Namespace()][key.ID()]; n != nil {
		if path := (search{}).below(n, record.UID(), propagation); path != nil {
			return path
		}
	}
	if key.Resource.DeletesNamespace() && !key.Resource.IsNamespaces() {
		return g.pathOfNamespaceLocked(key.Name())
	}
	return nil
}

func (g *Graph) pathOfNamespaceLocked(name string) []*node {
	id := decide.NamespaceID(name)
	for source := range g.sources {
		if n := source.nodes[id]; n != nil {
			return []*node{n}
		}
	}
	if n := g.links[""][id]; n != nil {
		return search{}.below(n, "", metav1.DeletePropagationForeground)
	}
	return nil
}

// search plays a deletion through as the garbage collector would. It holds the steps taken, so cycles end.
type search map[step]bool

type step struct {
	*node
	propagation metav1.DeletionPropagation
}

func (s search) below(n *node, uid types.UID, propagation metav1.DeletionPropagation) []*node {
	for e := range n.children {
		if e.uid != "" && uid != "" && e.uid != uid || e.owner && propagation == metav1.DeletePropagationOrphan {
			continue
		}
		if e.child.source != nil {
			return []*node{e.child}
		}
		child := cmp.Or(e.child.object, &Object{})
		next := step{e.child, cmp.Or(child.Finalizer, metav1.DeletePropagationBackground)}
		switch {
		case e.owner && propagation == metav1.DeletePropagationForeground: // it overrides the child's finalizer
			next.propagation = propagation
		case !e.owner && next.propagation == metav1.DeletePropagationOrphan: // a controller may name its own
			next.propagation = metav1.DeletePropagationBackground
		}
		if s[next] {
			continue
		}
		s[next] = true
		if path := s.below(e.child, child.UID, next.propagation); path != nil {
			return append(path, e.child)
		}
	}
	return nil
}

// doubtLocked is the zero Veto unless the object could be an unknown parent of a node. A lasting cause comes first.
func (g *Graph) doubtLocked(key decide.Key) (veto decide.Veto) {
	namespace := key.Namespace()
	for _, place := range g.placesLocked(namespace) {
		for n := range g.troubled[place] {
			cause := cmp.Or(n.failure, n.unresolved)
			switch {
			case (namespace == "" || place == "") && !g.reachesLocked(n, namespace):
			case cause != nil && !errors.Is(cause, ErrLookingUp):
				veto = decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("it may take along a protected object, by way of %s: %v", n.id, cause), On: decide.OnOwners(place)}
				if place != namespace {
					// Those who may read this object may not be allowed to know that one.
					veto.Detail, veto.Recheck = fmt.Sprintf("it may take along a protected object, by way of one of the %s that cannot be followed up", n.id.Resource), spillOver
				}
				return veto
			default:
				veto = decide.Veto{Reason: decide.Unknown, Detail: "the owners of a protected object are still being read", Transient: true, On: decide.OnOwners(place)}
			}
		}
	}
	return veto
}

func (g *Graph) placesLocked(namespace string) (places []string) {
	if len(g.troubled) == 0 {
		return nil
	} else if namespace != "" {
		return []string{namespace, ""}
	}
	for place := range g.troubled {
		places = append(places, place)
	}
	return places
}

// reachesLocked reports whether a node's trouble holds objects outside its own namespace, if it has one: those of the
// given namespace or, if that is empty, the cluster-scoped ones.
func (g *Graph) reachesLocked(n *node, namespace string) bool {
	if namespace != "" {
		resource := g.config.Reader.Resource(n.id.Resource)
		return resource != nil && resource.BindsIntoNamespaces() && (n.unread || n.failure != nil) && n.keepsClusterScoped(map[*node]bool{})
	}
	switch failing := n.failure != nil && !errors.Is(n.failure, ErrDenied); {
	case n.unread && n.failure == nil, errors.Is(n.unresolved, ErrLookingUp), failing && g.config.Clock.Since(n.failedAt) < spillOver,
		n.unresolved != nil && g.config.Clock.Since(n.unresolvedAt) < spillOver:
		return true
	default:
		return n.id.Namespace == "" && n.keepsClusterScoped(map[*node]bool{})
	}
}

// keepsClusterScoped reports whether a cluster-scoped node is, or leads down to, a protected object that is in no
// tenant's hands.
func (n *node) keepsClusterScoped(visited map[*node]bool) bool {
	if visited[n] || n.id.Namespace != "" || n.id == decide.NamespaceID(n.id.Name) {
		return false
	}
	visited[n] = true
	for e := range n.children {
		if e.child.keepsClusterScoped(visited) {
			return true
		}
	}
	return n.source != nil
}

// isOwner reports whether an ownerReference names the link.
func (n *node) isOwner() bool {
	for e := range n.children {
		if e.owner {
			return true
		}
	}
	return false
}

func isWatched(n *node) bool { return n.source != nil || n.id == decide.NamespaceID(n.id.Name) }

func unwatched(nodes []*node) []*node { return slices.DeleteFunc(nodes, isWatched) }
