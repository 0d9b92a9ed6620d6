package snapshot

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// Coverage is what lapse should know and does not, at one moment. It is immutable.
type Coverage struct {
	*Snapshot
	config  Config
	version int64

	gaps []gap // lasting ones first
	// containerOwners holds the UIDs of the owners of Namespaces and CRDs, while there are gaps.
	containerOwners map[types.UID]bool
	// Doubts holds the API groups in which discovery may lack a resource.
	Doubts map[string]decide.Veto
	// Undiscovered is set while a CRD or an APIService waits for discovery to have it.
	Undiscovered bool
	// ExceptionsUnknown says why there may be PolicyExceptions that no watch shows.
	ExceptionsUnknown string
	// KyvernoHomes holds the namespaces in which Kyverno's ConfigMap counts.
	KyvernoHomes []string
	// filtersDoubt is the zero Veto unless Kyverno's filters may be other than they are known to be.
	filtersDoubt decide.Veto
	// NodesCanGo is set if lapse may delete a Node or something that could own one, Namespaces aside.
	NodesCanGo bool
}

// gap is a place in which a protected object could be unknown to lapse, though no right is plainly denied.
type gap struct {
	resource  schema.GroupResource // a whole group if it has no resource
	namespace string
	// holdsOwners is set for Kubernetes' own resources. A broken custom one must not stall everything.
	holdsOwners bool
	// namespaced is set if one of its objects could go with a namespaced one.
	namespaced bool
	problem    string
	cause      string // the reason in the metric, unless the watch reports it
	veto       decide.Veto
}

func derive(config Config, current *Snapshot, version int64) *Coverage {
	v := &Coverage{Snapshot: current, config: config, version: version, Doubts: map[string]decide.Veto{}}
	for _, w := range current.Guards() {
		if health := w.Health(); !health.Reliable() {
			gap := v.gapIn(w.Area, w.HasListed())
			// A plain refusal holds no label.
			gap.veto, gap.holdsOwners = health.Doubt("it may take along a protected object"), gap.holdsOwners && !health.Denied()
			v.gaps = append(v.gaps, gap)
		}
	}
	for where := range current.Unknown {
		gap := v.gapIn(where, false)
		gap.cause, gap.problem = "RightsUnknown", fmt.Sprintf("the authorizer cannot say whether lapse may list %s; lapse keeps asking", where.Resource)
		v.add(gap, false)
	}
	v.findUndiscovered()
	v.findKyverno()
	for resource := range current.Expirable {
		v.NodesCanGo = v.NodesCanGo || !resource.Namespaced && !resource.DeletesNamespace() && config.Scope.HasResource(resource) && current.Grant(resource.Everywhere()).Deletes()
	}
	v.finish()
	return v
}

func (v *Coverage) gapIn(where decide.Area, listed bool) gap {
	resource := where.Resource
	return gap{
		resource: resource.GroupResource(), namespace: where.Namespace, namespaced: resource.Namespaced || resource.BindsIntoNamespaces(),
		holdsOwners: !resource.Custom && !resource.IsEvents() || !listed && v.config.Memory.Overflows(resource.String()),
	}
}

func (v *Coverage) add(found gap, transient bool) {
	found.veto = decide.Veto{Reason: decide.Unknown, Detail: "it may take along a protected object: " + found.problem, Transient: transient}
	v.gaps = append(v.gaps, found)
	if kyverno.IsExceptions(found.resource) || found.resource.Resource == "" && kyverno.IsExceptions(schema.GroupResource{Group: found.resource.Group, Resource: "policyexceptions"}) {
		v.ExceptionsUnknown = "there may be PolicyExceptions that lapse has not seen: " + found.problem
	}
}

func (v *Coverage) finish() {
	if len(v.gaps) == 0 {
		return
	}
	slices.SortFunc(v.gaps, func(a, b gap) int {
		return cmp.Or(strings.Compare(fmt.Sprint(a.veto.Transient), fmt.Sprint(b.veto.Transient)), strings.Compare(a.veto.Detail, b.veto.Detail))
	})
	v.containerOwners = map[types.UID]bool{}
	note := func(owners []metav1.OwnerReference) {
		for _, owner := range owners {
			v.containerOwners[owner.UID] = true
		}
	}
	for _, w := range v.Definitions {
		for _, definition := range w.All() {
			note(definition.Meta.OwnerReferences)
		}
	}
	if w := v.AllNamespaces(); w != nil {
		for _, namespace := range w.All() {
			note(namespace.Owners())
		}
	}
}

// Veto is the zero Veto unless the object could take along one that is in a gap.
func (v *Coverage) Veto(record *decide.Record) decide.Veto {
	key := record.Key()
	for _, gap := range v.gaps {
		var holds bool
		switch {
		case key.Resource.Namespaced:
			holds = gap.holdsOwners && gap.namespaced && (gap.namespace == "" || gap.namespace == key.Namespace())
		case gap.namespace != "": // trouble in one namespace holds nothing outside it
			holds = key.Resource.DeletesNamespace() && key.Name() == gap.namespace || key.Resource.IsDefinitions() && key.Name() == gap.resource.String()
		default:
			holds = gap.holdsOwners || key.Resource.DeletesNamespace() || key.Resource.IsDefinitions() || v.containerOwners[record.UID()]
		}
		if holds {
			return gap.veto
		}
	}
	return decide.Veto{}
}

// Covers reports whether nothing is amiss with a resource.
func (v *Coverage) Covers(resource schema.GroupResource) bool {
	return !slices.ContainsFunc(v.gaps, func(g gap) bool {
		return g.resource == resource || g.resource == schema.GroupResource{Group: resource.Group}
	})
}

// Equal reports whether the two keep the same objects, for the same reasons.
func (v *Coverage) Equal(other *Coverage) bool {
	return slices.Equal(v.gaps, other.gaps) && maps.Equal(v.Doubts, other.Doubts) && v.filtersDoubt == other.filtersDoubt
}

// Problem is a lasting gap that no watch reports.
type Problem struct{ Resource, Reason, Message string }

// Problems returns those of the moment.
func (v *Coverage) Problems() (problems []Problem) {
	for _, gap := range v.gaps {
		if gap.cause != "" && !gap.veto.Transient {
			name := schema.GroupResource{Group: gap.resource.Group, Resource: cmp.Or(gap.resource.Resource, "*")}
			problems = append(problems, Problem{name.String(), gap.cause, gap.problem})
		}
	}
	return problems
}
