package informers

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// Policies returns the policies and exceptions that the controller reads, in a steady order.
func (s *Survey) Policies() []*decide.Record {
	return slices.SortedFunc(slices.Values(s.policies), func(a, b *decide.Record) int { return strings.Compare(a.Key().String(), b.Key().String()) })
}

// Runs reports whether the controller would read the policy or exception.
func (s *Survey) Runs(policy *decide.Record) bool {
	key := policy.Key()
	return s.config.Scope.hasPolicy(key) && !s.cluster.denies(verbsToRead, area{key.Resource, key.Namespace()})
}

// Resource returns nil for one that is not served.
func (s *Survey) Resource(name schema.GroupResource) *decide.Resource {
	return s.served.resources[name]
}

// View is what turning policies into rules needs. It has no Term.
func (s *Survey) View() View { return s.config.Scope.view(s.served, s.config.Granted.in) }

// HasFilters reports whether the ConfigMap with Kyverno's resourceFilters was read.
func (s *Survey) HasFilters() bool { return s.filters != nil }

func (s *Survey) reaches(key decide.Key) bool {
	return s.config.Namespace == "" || key.Namespace() == s.config.Namespace || key.Resource.IsNamespaces() && key.Name() == s.config.Namespace
}

// Each lists the objects that the rule may match, and hands each over as the rule is to see it at that time.
func (s *Survey) Each(ctx context.Context, rule *decide.Rule, at time.Time, visit func(*decide.Object)) {
	began := s.cluster.config.Clock.Now()
	source := s.cluster.lookups.since(ctx, func() time.Time { return began })
	defer source.release()
	for _, where := range s.config.Scope.areasOf(rule) {
		if name := s.config.Namespace; name != "" && !where.resource.IsNamespaces() {
			if !where.resource.Namespaced || cmp.Or(where.namespace, name) != name {
				continue
			}
			where.namespace = name
		}
		s.note(where.resource, s.list(ctx, s.cluster.sourceOf(where, rule), where.resource, rule.Selector.String(), func(read item) {
			visit(s.object(ctx, where.resource, read, at, source))
		}))
	}
}

// One reads a single object as Each would. A nil rule asks for its metadata.
func (s *Survey) One(ctx context.Context, key decide.Key, rule *decide.Rule, at time.Time, visit func(*decide.Object)) error {
	source := s.cluster.lookups.since(ctx, func() time.Time { return time.Time{} })
	defer source.release()
	read, err := s.cluster.sourceOf(area{key.Resource, key.Namespace()}, cmp.Or(rule, &decide.Rule{})).get(ctx, key.Name())
	if err == nil {
		visit(s.object(ctx, key.Resource, read, at, source))
	}
	return err
}

func (s *Survey) object(ctx context.Context, resource *decide.Resource, read item, at time.Time, source decide.Source) *decide.Object {
	return &decide.Object{
		Resource: resource, Meta: read.meta, Body: read.body, Namespace: s.Namespace(read.meta.Namespace).NamespaceMeta(), Now: at,
		Source: source, Checkpoint: func(int) error { return ctx.Err() },
	}
}

// Namespace implements decide.Lookup.
func (s *Survey) Namespace(name string) *decide.Record { return s.cluster.Namespace(name) }

// InForce implements decide.Lookup.
func (*Survey) InForce(*decide.Rule) bool { return true }

// Standing implements decide.Lookup.
func (*Survey) Standing(*decide.Rule) decide.Standing { return decide.Standing{Complete: true} }

// Filtered implements decide.Lookup.
func (s *Survey) Filtered(rule *decide.Rule, key decide.Key) decide.Veto {
	return s.filters.Veto(rule, key)
}

// Facts implements decide.Lookup.
func (s *Survey) Facts(record *decide.Record, propagation metav1.DeletionPropagation) decide.Facts {
	key := record.Key()
	facts := decide.Facts{Synced: true, NamespaceOutOfSight: s.refused[namespacesResource().Resource]}
	if key.Resource.Namespaced {
		facts.Namespace = s.Namespace(key.Namespace())
	}
	// A policy that lacks a right has no rule.
	if where := (area{key.Resource, key.Namespace()}); !record.FromPolicies() && s.cluster.denies(verbsToExpire, where) {
		granted := s.config.Granted.in(where)
		if len(s.config.Scope.Namespaces) == 0 {
			where.namespace = ""
		}
		facts.MissingRight = "lapse " + s.cluster.newGrant(where, granted).missingRight
	}
	facts.Related = s.cluster.related(record, propagation)
	return facts
}

// Inherited implements decide.Lookup.
func (s *Survey) Inherited(record *decide.Record) decide.Veto { return s.cluster.Inherited(record) }

// Inspect reads what the controller would before it deletes the object. thorough includes a Namespace's contents.
func (s *Survey) Inspect(ctx context.Context, record *decide.Record, thorough bool) {
	s.cluster.inspect(ctx, record, thorough)
	s.cluster.graph.ReadAll(ctx)
}

// Following returns the object's record with the deadlines that a change has moved.
func (s *Survey) Following(object *decide.Object, record *decide.Record) *decide.Record {
	return s.config.Guards.Following(decide.Sighting{
		Remembered: s.cluster.memory.mark(record.UID()), ManagedFields: item{meta: object.Meta, body: object.Body}.managedFields, Now: s.config.Now,
	}, record)
}
