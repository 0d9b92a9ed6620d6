// Package related reads what other objects mean for one that is due: what would go along with it, what uses it, and
// what has handed its TTL down. It gives the graph its reads, and finds what no watch shows.
package related

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/graph"
	"github.com/kube-lapse/lapse/informers/internal/nested"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// relistAge is how old a list of protections may be when an object is deleted on the strength of it.
const relistAge = time.Second

// Config is what Relations needs.
type Config struct {
	Sources   *source.Client
	Snapshots *snapshot.Store
	Guards    *decide.Guards
	// Inheritance returns what the last process has stored of a claim, and Remember has that stored again.
	Inheritance func(types.UID) decide.Mark
	Remember    func()
	Wake        func(decide.Dependency)
	// ReviewSoon asks for discovery.
	ReviewSoon func()
	// Refused hears of a read that a guard must do without. consequence is empty if the lack is reported elsewhere.
	Refused func(resource *decide.Resource, verb decide.Verbs, consequence string)
	Clock   clock.Clock
	// Ageing is the clock by which the answers to reads grow old.
	Ageing clock.PassiveClock
}

// Relations is safe for concurrent use.
type Relations struct {
	// Graph is to be given the protections that watches show, and to be run.
	Graph    *graph.Graph
	reader   reader
	contents *contents
	uses     *uses
	censuses *censuses
}

// New returns one that knows of no relation.
func New(config Config) *Relations {
	reader := reader{&config}
	protections := graph.New(graph.Config{Reader: reader, Clock: config.Clock, Wake: config.Wake, Changed: config.Remember})
	return &Relations{
		Graph: protections, reader: reader, contents: newContents(reader, protections), uses: newUses(reader),
		censuses: &censuses{reader: reader, last: map[place]*census{}, running: map[place]*taking{}},
	}
}

// TiesOf returns what the graph needs of a protected object or a Namespace.
func TiesOf(record *decide.Record) graph.Object {
	return graph.Object{UID: record.UID(), Owners: record.Owners(), Bindings: record.Bindings(), Finalizer: record.Finalizer(), Until: record.ProtectedUntil(), Copied: record.ProtectedAsCopy()}
}

// Vetoes answers from memory, for a deletion with that propagation.
func (r *Relations) Vetoes(record *decide.Record, propagation metav1.DeletionPropagation) []decide.Veto {
	vetoes := r.Graph.Vetoes(record, propagation)
	if found := r.uses.found(record).veto; found.Reason != "" {
		vetoes = append(vetoes, found)
	}
	return vetoes
}

// Inherited is decide.Lookup.Inherited.
func (r *Relations) Inherited(record *decide.Record) decide.Veto {
	if _, may := record.MayBeCopy(); !may {
		return decide.Veto{}
	}
	return r.uses.found(record).inherited
}

// Inspect reads what concerns one object alone. thorough includes the contents of a Namespace.
func (r *Relations) Inspect(ctx context.Context, record *decide.Record, thorough bool) {
	if record.Key().Resource.Namespaced {
		r.uses.inspect(ctx, record)
	} else {
		r.uses.note(record, finding{veto: r.contents.inspect(ctx, record.Key(), thorough)})
	}
}

// Refresh brings up to date all that Vetoes and Inherited know by no watch. It comes before each DELETE.
func (r *Relations) Refresh(ctx context.Context, record *decide.Record) {
	current, since := r.reader.Snapshots.Load(), r.reader.Clock.Now().Add(-relistAge)
	if own := current.OwnNamespace(record.Key().Namespace()); own != nil {
		own.Relist(ctx, since)
	}
	current.RelistUnwatched(ctx, since, record.Key().Namespace())
	r.Inspect(ctx, record, true)
	r.Graph.Reread(ctx, record.Key())
}

// Revisit is Refresh and Recheck for a member of a release, but for the users of a claim.
func (r *Relations) Revisit(ctx context.Context, record *decide.Record) {
	if !record.Key().Resource.Namespaced {
		r.Inspect(ctx, record, true)
	}
	r.Graph.Reread(ctx, record.Key())
	if protected, held := r.Graph.Recheck(ctx, record, metav1.DeletePropagationForeground); held {
		r.contents.recheck(ctx, protected)
	}
}

// Resolve returns nil for a kind that is known not to be served, though an object had it at that time.
func (r *Relations) Resolve(kind schema.GroupVersionKind, seen time.Time) (*decide.Resource, error) {
	return r.reader.Resolve(kind, seen)
}

// Ties reads those of an object. It returns nil if that does not exist.
func (r *Relations) Ties(ctx context.Context, id decide.ObjectID) (*decide.Ties, error) {
	read := r.uses.read(ctx, id)
	if resource := r.reader.Resource(id.Resource); read.meta != nil && resource != nil {
		return decide.TiesOf(resource, read.meta), nil
	}
	return nil, read.err
}

// Recheck reads again just what the verdict rests on by no watch. It is for an object that is kept, or is not due yet.
func (r *Relations) Recheck(ctx context.Context, verdict decide.Verdict) {
	if verdict.Reason != decide.ProtectedDependent {
		r.Inspect(ctx, verdict.Record, verdict.Reason == decide.Unknown)
		return
	}
	r.reader.Snapshots.Load().RelistUnwatched(ctx, r.reader.Clock.Now().Add(-relistAge), verdict.Record.Key().Namespace())
	if protected, held := r.Graph.Recheck(ctx, verdict.Record, verdict.Propagation); held {
		r.contents.recheck(ctx, protected)
	}
}

// ForgetContents follows the end of a Namespace, or a change to its protection.
func (r *Relations) ForgetContents(namespace string) { r.contents.forget(namespace) }

// Restore has the protections that the last process stored hold until their resource has been listed, or is known to be gone.
func (r *Relations) Restore(stored map[string][]graph.Protection) {
	known, from := r.reader.Snapshots.Coverage(), r.Graph.NewSource(graph.SourceConfig{Lasting: true, Complete: true})
	defer from.Lose()
	for name, protections := range stored {
		resource := schema.ParseGroupResource(name)
		served := known.Resources[resource]
		listed := map[string]map[decide.ObjectID]graph.Object{} // by namespace
		for _, each := range protections {
			id, object := decide.ObjectID{Resource: resource, Namespace: each.Namespace, Name: each.Name}, graph.Object{Owners: each.Owners, Bindings: each.Bindings}
			if canEnd := served == nil && len(known.Definitions) > 0 || !known.Covers(resource) || served != nil && known.Verbs(served.In(each.Namespace)).Has(decide.List); !canEnd {
				continue // it would hold for good
			}
			if each.Listed {
				nested.Put(listed, each.Namespace, id, object)
			}
			if !each.Listed || each.AlsoWatched {
				from.Protect(id, object)
			}
		}
		for namespace, objects := range listed {
			r.contents.replace(namespace, resource, objects)
		}
	}
}
