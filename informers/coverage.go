package informers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// coverage is what lapse should know and does not, at one moment. It is immutable, and derived from the layout and
// the state of its watches.
type coverage struct {
	layout  *layout
	version int64

	gaps []gap // lasting ones first
	// containerOwners holds the UIDs of the owners of Namespaces and CRDs, while there are gaps.
	containerOwners map[types.UID]bool
	// doubts holds the API groups in which discovery may lack a resource.
	doubts map[string]decide.Veto
	// undiscovered is set while a CRD or an APIService waits for discovery to have it.
	undiscovered      bool
	exceptionsUnknown string
	// filters is the zero Veto unless Kyverno's filters may be other than they are known to be.
	filters      decide.Veto
	kyvernoHomes []string
	nodesCanGo   bool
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

func (g gap) name() string {
	return schema.GroupResource{Group: g.resource.Group, Resource: cmp.Or(g.resource.Resource, "*")}.String()
}

// coverageChanged follows each change to something that coverage is derived from.
func (c *Cluster) coverageChanged() {
	c.coverageVersion.Add(1)
	c.statusDirty.send()
}

func (c *Cluster) coverage() *coverage {
	current, version := c.layout.Load(), c.coverageVersion.Load()
	if known := c.covered.Load(); known != nil && known.layout == current && known.version == version {
		return known
	}
	found := &coverage{layout: current, version: version, doubts: map[string]decide.Veto{}}
	for key, w := range current.watchers {
		if doubt := w.doubt("it may take along a protected object"); doubt.Reason != "" && key.guards() {
			gap := c.gapIn(key.area, w.store.Load() != nil)
			gap.veto, gap.holdsOwners = doubt, gap.holdsOwners && !w.denied() // a plain refusal holds no label
			found.gaps = append(found.gaps, gap)
		}
	}
	for where := range current.unknown {
		gap := c.gapIn(where, false)
		gap.cause, gap.problem = "RightsUnknown", fmt.Sprintf("the authorizer cannot say whether lapse may list %s; lapse keeps asking", where.resource)
		found.add(gap, false)
	}
	c.findUndiscovered(found)
	found.kyvernoHomes, found.filters = c.kyvernoHomes(current)
	for resource := range current.catalog.expirable {
		found.nodesCanGo = found.nodesCanGo || !resource.Namespaced && !resource.DeletesNamespace() && c.config.Scope.HasResource(resource) && c.granted(area{resource: resource}).has(verbDelete)
	}
	found.finish()
	c.covered.Store(found)
	return found
}

func (c *Cluster) gapIn(where area, listed bool) gap {
	resource := where.resource
	return gap{
		resource: resource.GroupResource(), namespace: where.namespace, namespaced: resource.Namespaced || resource.BindsIntoNamespaces(),
		holdsOwners: !resource.Custom && !resource.IsEvents() || !listed && c.memory.overflows(resource.String()),
	}
}

func (v *coverage) add(found gap, brief bool) {
	found.veto = decide.Veto{Reason: decide.Unknown, Detail: "it may take along a protected object: " + found.problem, Brief: brief}
	v.gaps = append(v.gaps, found)
	if kyverno.IsExceptions(found.resource) || found.resource.Resource == "" && kyverno.IsExceptions(schema.GroupResource{Group: found.resource.Group, Resource: "policyexceptions"}) {
		v.exceptionsUnknown = "there may be PolicyExceptions that lapse has not seen: " + found.problem
	}
}

func (v *coverage) finish() {
	if len(v.gaps) == 0 {
		return
	}
	slices.SortFunc(v.gaps, func(a, b gap) int {
		return cmp.Or(strings.Compare(fmt.Sprint(a.veto.Brief), fmt.Sprint(b.veto.Brief)), strings.Compare(a.veto.Detail, b.veto.Detail))
	})
	v.containerOwners = map[types.UID]bool{}
	for _, w := range append(slices.Clip(v.layout.definitions), v.layout.namespaces) {
		if w == nil {
			continue
		}
		for _, record := range w.all() {
			for _, owner := range record.Owners() {
				v.containerOwners[owner.UID] = true
			}
		}
	}
}

// veto is the zero Veto unless the object could take along one that is in a gap.
func (v *coverage) veto(record *decide.Record) decide.Veto {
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

// covers reports whether nothing is amiss with a resource.
func (v *coverage) covers(resource schema.GroupResource) bool {
	return !slices.ContainsFunc(v.gaps, func(g gap) bool {
		return g.resource == resource || g.resource == schema.GroupResource{Group: resource.Group}
	})
}

func (v *coverage) equal(other *coverage) bool {
	return slices.Equal(v.gaps, other.gaps) && maps.Equal(v.doubts, other.doubts) && v.filters == other.filters
}
