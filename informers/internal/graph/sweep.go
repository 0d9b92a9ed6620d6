package graph

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// linger is how long a protection outlasts its end. An object that swaps one kind of protection for another leaves one
// watch and enters another, in either order; and a protected Pod that is replaced leaves a moment without one.
const linger = time.Second

// SweepSoon follows a change in what the Reader vouches for.
func (g *Graph) SweepSoon() { g.sweepSoon.Send() }

// sweep drops the protections that have ended, and the links that lead to none any more.
func (g *Graph) sweep() {
	var loosened []decide.ObjectID
	g.edit(func() {
		g.endLocked()
		if len(g.loosened) > 0 {
			g.pruneLocked()
			loosened = slices.Collect(maps.Keys(g.loosened))
			clear(g.loosened)
		}
	})
	for _, id := range loosened {
		g.config.Wake(decide.OnDependents(id))
	}
}

func (g *Graph) endLocked() {
	type place struct {
		resource  schema.GroupResource
		namespace string
		seen      bool
	}
	vouched := map[place]bool{}
	for n := range g.ended {
		where := place{n.id.Resource, n.id.Namespace, n.endSeen}
		if _, asked := vouched[where]; !asked {
			vouched[where] = g.config.Reader.Vouches(where.resource, where.namespace, where.seen)
		}
		if g.config.Clock.Since(n.endedAt) < linger {
			g.sweepSoon.Send()
		} else if vouched[where] {
			g.dropLocked(n)
		}
	}
}

// pruneLocked marks from the protected objects, and so is not fooled by cycles.
func (g *Graph) pruneLocked() {
	marked := map[*node]bool{}
	var pending []*node
	for source := range g.sources {
		pending = slices.AppendSeq(pending, maps.Values(source.nodes))
	}
	for len(pending) > 0 {
		n := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		for _, e := range n.parents {
			if !marked[e.parent] {
				marked[e.parent], pending = true, append(pending, e.parent)
			}
		}
	}
	for _, nodes := range g.links {
		for _, n := range nodes {
			if !marked[n] {
				g.dropLocked(n)
			}
		}
	}
}
