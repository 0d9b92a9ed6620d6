package informers

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

// Facts implements decide.Lookup.
func (c *Cluster) Facts(record *decide.Record, propagation metav1.DeletionPropagation) decide.Facts {
	key, current := record.Key(), c.layout.Load()
	facts := decide.Facts{Halt: c.halt(current), NamespaceOutOfSight: current.lacksNamespace(key.Namespace())}
	// Whether a watch is current is read before what it has delivered, so that a yes covers the contents too.
	if grant := current.grantFor(key); grant != nil {
		// Only a scanner's objects are known without the right to watch, and they do not need it.
		if facts.Synced = grant.armed.Load() && c.outdated.Load() != current.permissions; !grant.verbs.has(verbsForKyverno) {
			facts.MissingRight = grant.missingRight
		}
	}
	facts.NamespacesStale = current.namespaceStale(key.Namespace())
	uncovered := c.coverage().veto(record)
	if key.Resource.Namespaced {
		facts.Namespace = current.namespace(key.Namespace())
	}
	if facts.Related = c.related(record, propagation); uncovered.Reason != "" {
		facts.Related = slices.Insert(facts.Related, 0, uncovered) // its end is announced, so nothing is read again for it
	}
	return facts
}

func (c *Cluster) related(record *decide.Record, propagation metav1.DeletionPropagation) []decide.Veto {
	vetoes := c.graph.Vetoes(record, propagation)
	if found := c.uses.found(record).veto; found.Reason != "" {
		vetoes = append(vetoes, found)
	}
	return vetoes
}

// Inherited implements decide.Lookup.
func (c *Cluster) Inherited(record *decide.Record) decide.Veto {
	if _, may := record.MayBeCopy(); !may {
		return decide.Veto{}
	}
	return c.uses.found(record).inherited
}

// RereadSurroundings brings up to date all that Facts and Inherited know by no watch. It comes before each DELETE.
func (c *Cluster) RereadSurroundings(ctx context.Context, record *decide.Record) {
	c.awaitNewRights(ctx, record.Key())
	c.rereadNamespace(ctx, record.Key().Namespace())
	c.relistUnwatched(ctx, c.config.Clock.Now().Add(-relistAge))
	c.inspect(ctx, record, true)
	c.graph.Reread(ctx, record.Key())
}

// inspect reads what concerns one object alone. thorough includes the contents of a Namespace.
func (c *Cluster) inspect(ctx context.Context, record *decide.Record, thorough bool) {
	if record.Key().Resource.Namespaced {
		c.uses.inspect(ctx, record)
	} else {
		c.uses.note(record, finding{veto: c.contents.inspect(ctx, record.Key(), thorough)})
	}
}

// Recheck reads again just what the verdict rests on by no watch. It is for an object that is kept, or is not due yet.
func (c *Cluster) Recheck(ctx context.Context, verdict decide.Verdict) {
	if verdict.Reason != decide.ProtectedDependent {
		c.inspect(ctx, verdict.Record, verdict.Reason == decide.Unknown)
		return
	}
	c.relistUnwatched(ctx, c.config.Clock.Now().Add(-relistAge))
	if protected, held := c.graph.Recheck(ctx, verdict.Record, verdict.Propagation); held {
		c.contents.recheck(ctx, protected)
	}
}
