package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
			Until: g.untilLocked(path[0]), Dependent: path[0].id,
		})
	}
	if veto := g.doubtLocked(record.Key()); veto.Reason != "" {
		vetoes = append(vetoes, veto)
	}
	return vetoes
}

// pathLocked returns a protected object that would go along and then the links up to the record, or nil. Of several,
// it is the one whose protection lasts longest.
func (g *Graph) pathLocked(record *decide.Record, propagation metav1.DeletionPropagation) []*node {
	key, s := record.Key(), &search{graph: g}
	if n := g.links[key.Namespace()][key.ID()]; n != nil {
		s.below(n, record.UID(), propagation, nil)
	}
	if key.Resource.DeletesNamespace() && !key.Resource.IsNamespaces() {
		s.namespace(key.Name())
	}
	return s.path
}

func (g *Graph) pathOfNamespaceLocked(name string) []*node {
	s := &search{graph: g}
	s.namespace(name)
	return s.path
}

// untilLocked returns the end of a node's protection, which for a copy is that of the original.
func (g *Graph) untilLocked(n *node) time.Time {
	for _, e := range n.parents {
		if !n.object.Copied || e.parent.id.Resource != (schema.GroupResource{Resource: "services"}) {
			continue
		}
		for source := range g.sources {
			if service := source.nodes[e.parent.id]; service != nil && !source.config.Listed && g.countsLocked(service) {
				return service.object.Until
			}
		}
	}
	return n.object.Until
}

func (g *Graph) countsLocked(n *node) bool { return cmp.Or(g.supposed[n.id], n.source) == n.source }

// search plays a deletion through as the garbage collector would.
type search struct {
	graph *Graph
	taken map[step]bool // so that cycles end
	path  []*node
	until time.Time
}

func (s *search) done() bool { return s.path != nil && s.until.IsZero() }

// meet takes a protected object, and the links down to it.
func (s *search) meet(n *node, links []*node) {
	if until := s.graph.untilLocked(n); s.graph.countsLocked(n) && (s.path == nil || decide.Outlasts(until, s.until)) {
		s.path, s.until = append(slices.Clone(links), n), until
		slices.Reverse(s.path)
	}
}

func (s *search) namespace(name string) {
	id := decide.NamespaceID(name)
	for source := range s.graph.sources {
		if n := source.nodes[id]; n != nil {
			s.meet(n, nil)
		}
	}
	if n := s.graph.links[""][id]; n != nil {
		s.below(n, "", metav1.DeletePropagationForeground, nil)
	}
}

type step struct {
	*node
	propagation metav1.DeletionPropagation
}

func (s *search) below(n *node, uid types.UID, propagation metav1.DeletionPropagation, links []*node) {
	for e := range n.children {
		if s.done() {
			return
		}
		if e.uid != "" && uid != "" && e.uid != uid || e.owner && propagation == metav1.DeletePropagationOrphan {
			continue
		}
		if e.child.source != nil {
			s.meet(e.child, links)
			continue
		}
		child := cmp.Or(e.child.object, &Object{})
		next := step{e.child, cmp.Or(child.Finalizer, metav1.DeletePropagationBackground)}
		switch {
		case e.owner && propagation == metav1.DeletePropagationForeground: // it overrides the child's finalizer
			next.propagation = propagation
		case !e.owner && next.propagation == metav1.DeletePropagationOrphan: // a controller may name its own
			next.propagation = metav1.DeletePropagationBackground
		}
		if s.taken == nil {
			s.taken = map[step]bool{}
		}
		if !s.taken[next] {
			s.taken[next] = true
			s.below(e.child, child.UID, next.propagation, append(links, e.child))
		}
	}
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
