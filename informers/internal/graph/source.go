package graph

import (
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
)

// Source is one way in which protected objects of a resource become known, such as a watch.
// A protection begins at once. It ends only in a sweep, and only while the Reader vouches for that.
type Source struct {
	graph  *Graph
	config SourceConfig
	nodes  map[decide.ObjectID]*node // guarded by the graph's lock
}

// SourceConfig says how the graph treats a Source.
type SourceConfig struct {
	// Lasting is set if Protections is to have its objects.
	Lasting bool
	// Complete is set if they come with all their bindings, so that none is read.
	Complete bool
	// Listed is set if no watch shows them, so that none can vouch for their end.
	Listed bool
}

// Protection is a protected object that has owners or bindings, as it is stored for the next process.
type Protection struct {
	Namespace string                  `json:"namespace,omitempty"`
	Name      string                  `json:"name"`
	Owners    []metav1.OwnerReference `json:"owners,omitempty"`
	Bindings  []decide.Binding        `json:"bindings,omitempty"`
	// Listed is set if a source with that flag has it, and AlsoWatched if another does too. Either protection can end
	// while the other lasts.
	Listed      bool `json:"listed,omitempty"`
	AlsoWatched bool `json:"alsoWatched,omitempty"`
}

// NewSource returns one with no objects.
func (g *Graph) NewSource(config SourceConfig) *Source {
	return &Source{graph: g, config: config, nodes: map[decide.ObjectID]*node{}}
}

// Protect adds an object, or a new version of one.
func (s *Source) Protect(id decide.ObjectID, object Object) {
	s.graph.edit(func() { s.protectLocked(id, object) })
}

func (s *Source) protectLocked(id decide.ObjectID, object Object) {
	g, n := s.graph, s.nodes[id]
	if n == nil {
		n = &node{id: id, source: s}
		s.nodes[id], g.sources[s] = n, true
	}
	n.endedAt = time.Time{}
	delete(g.ended, n)
	byBody := s.readsBodies(id)
	if byBody && n.object != nil && n.object.UID == object.UID {
		object.Bindings = n.object.Bindings // until it has been read again
	}
	if !reflect.DeepEqual(n.object, &object) {
		if n.object != nil && !n.object.Until.Equal(object.Until) {
			g.loosenLocked(n)
		}
		n.object, n.seenAt = &object, g.config.Clock.Now()
		g.connectLocked(n)
		g.noteChange(n)
	}
	if byBody && (id.Namespace == "" || object.Bindings == nil) { // a Pod never leaves its Node
		g.outdateLocked(n)
	}
}

func (s *Source) readsBodies(id decide.ObjectID) bool {
	resource := s.graph.config.Reader.Resource(id.Resource)
	return !s.config.Complete && resource != nil && s.graph.config.Reader.BindsByBody(resource)
}

func (g *Graph) noteChange(n *node) {
	if n.source.config.Lasting {
		g.config.Changed()
	}
}

// End notes that an object is gone, or has lost its protection.
func (s *Source) End(id decide.ObjectID) {
	s.graph.edit(func() {
		if n := s.nodes[id]; n != nil {
			s.endLocked(n, true)
		}
	})
}

// EndFunc is End for each object for which ended returns true. ended must not call the graph.
func (s *Source) EndFunc(ended func(decide.ObjectID) bool) {
	s.graph.edit(func() {
		for id, n := range s.nodes {
			if ended(id) {
				s.endLocked(n, true)
			}
		}
	})
}

// Lose notes that the source's objects are out of sight.
func (s *Source) Lose() {
	s.graph.edit(func() {
		for _, n := range s.nodes {
			s.endLocked(n, false)
		}
	})
}

func (s *Source) endLocked(n *node, seen bool) {
	if n.endedAt.IsZero() {
		n.endedAt, n.endSeen, s.graph.ended[n] = s.graph.config.Clock.Now(), seen, true
		s.graph.sweepSoon.Send()
	}
}

// Replace makes the objects the source's only ones, at once. It is for a source that is a list, and no watch.
func (s *Source) Replace(objects map[decide.ObjectID]Object) {
	s.graph.edit(func() {
		for id, object := range objects {
			s.protectLocked(id, object)
		}
		for id, n := range s.nodes {
			if _, stays := objects[id]; !stays {
				s.graph.dropLocked(n)
			}
		}
	})
}

// Suppose has an object count as protected in that way or, with nil, as unprotected, whatever the sources say.
func (g *Graph) Suppose(id decide.ObjectID, object *Object) {
	source := g.NewSource(SourceConfig{Complete: true})
	g.edit(func() {
		if g.supposed[id] = source; object != nil {
			source.protectLocked(id, *object)
		}
	})
}

// Protections returns the objects of the lasting sources through which another object is held.
func (g *Graph) Protections() map[schema.GroupResource]map[decide.ObjectID]Protection {
	g.mu.RLock()
	defer g.mu.RUnlock()
	all := map[schema.GroupResource]map[decide.ObjectID]Protection{}
	for _, listed := range []bool{false, true} {
		for source := range g.sources {
			if !source.config.Lasting || source.config.Listed != listed {
				continue
			}
			for id, n := range source.nodes {
				switch known, have := all[id.Resource][id]; {
				case len(n.object.Owners)+len(n.object.Bindings) == 0:
				case listed && have: // a watch has all of its owners, and a list only some
					known.Listed, known.AlsoWatched = true, true
					nested.Put(all, id.Resource, id, known)
				case !have || n.endedAt.IsZero():
					nested.Put(all, id.Resource, id, Protection{Namespace: id.Namespace, Name: id.Name, Owners: n.object.Owners, Bindings: n.object.Bindings, Listed: listed})
				}
			}
		}
	}
	return all
}
