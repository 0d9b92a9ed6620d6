package snapshot

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

const (
	// discoveryLag is how long a new CRD or APIService may be missing from discovery before that is worth a report.
	discoveryLag = 10 * time.Second
	// establishing is how long a new CRD that is not served counts as on its way.
	establishing    = time.Minute
	discoveryAdvice = "check the API server, and any proxy before it"
)

// findUndiscovered adds the resources that exist, or may, though discovery lacks them.
func (v *Coverage) findUndiscovered() {
	for group := range v.FailedGroups {
		v.doubt(schema.GroupResource{Group: group}, fmt.Sprintf("discovery of the API group %s fails: repair or remove its APIService", group), "", false)
	}
	// Without the APIServices to go by, the groups that every cluster has are taken to exist.
	if v.Grants != nil && !slices.ContainsFunc(v.Definitions, func(w *Documents) bool { return !w.Resource.IsDefinitions() }) {
		for _, group := range []string{"apps", "batch", "networking.k8s.io", "rbac.authorization.k8s.io"} {
			if !v.HasGroup(group) && !v.FailedGroups[group] {
				v.doubt(schema.GroupResource{Group: group}, fmt.Sprintf("discovery lacks the API group %s: %s", group, discoveryAdvice), "DiscoveryFailed", false)
			}
		}
	}
	for _, w := range v.Definitions {
		for _, definition := range w.All() {
			name := definedBy(definition)
			if v.FailedGroups[name.Group] || Discovers(v.Catalog, definition) || v.Idle[definition.Meta.Name] == definition.Version() {
				continue
			}
			v.doubt(name, fmt.Sprintf("discovery lacks what the %s %s serves: %s", w.Resource.Kind, definition.Meta.Name, discoveryAdvice),
				"DiscoveryFailed", v.TakenAt.Sub(definition.Created()) < discoveryLag || definition.Meta.DeletionTimestamp != nil)
		}
	}
}

func (v *Coverage) doubt(name schema.GroupResource, problem, cause string, transient bool) {
	if known := v.Doubts[name.Group]; known.Reason == "" || known.Transient && !transient {
		v.Doubts[name.Group] = decide.Veto{Reason: decide.Unknown, Detail: problem, Transient: transient}
	}
	if v.MayList(name) {
		v.Undiscovered = v.Undiscovered || cause != ""
		// The resources that a group had before are still watched, and their watches speak for them.
		holdsOwners := access.IsBuiltIn(name.Group) && !v.HasGroup(name.Group) || v.config.Memory.Overflows(name.String())
		v.add(gap{resource: name, holdsOwners: holdsOwners, namespaced: true, problem: problem, cause: cause}, transient)
	}
}

// definedBy returns the resource of a CRD, or the group of an APIService.
func definedBy(definition *decide.Document) schema.GroupResource {
	first, group, _ := strings.Cut(definition.Meta.Name, ".")
	if !definition.Key().Resource.IsDefinitions() {
		first = ""
	}
	return schema.GroupResource{Group: group, Resource: first}
}

// Discovers reports whether the catalog has what a CRD or an APIService serves.
func Discovers(served *access.Catalog, definition *decide.Document) bool {
	if definition.Key().Resource.IsDefinitions() {
		return served.Resources[definedBy(definition)] != nil
	}
	return served.Versions[definition.Meta.Name]
}

// Namesake returns a CRD that discovery lacks, and that may have a name of the resource. One that is new may have any,
// and is about to be served. Otherwise it has the same plural, and should have been served.
func (s *Snapshot) Namesake(resource *decide.Resource, now time.Time) (name string, isNew bool) {
	for _, w := range s.Definitions {
		for _, definition := range w.All() {
			switch {
			case !w.Resource.IsDefinitions() || Discovers(s.Catalog, definition):
			case definedBy(definition).Resource == resource.Resource && now.Sub(definition.Created()) >= establishing && s.Idle[definition.Meta.Name] != definition.Version():
				return definition.Meta.Name, false
			case now.Sub(definition.Created()) < establishing:
				name, isNew = definition.Meta.Name, true
			}
		}
	}
	return name, isNew
}

// KnowsDefinitions reports whether the absence of a CRD can be trusted.
func (s *Snapshot) KnowsDefinitions() bool {
	return slices.ContainsFunc(s.Definitions, func(w *Documents) bool { return w.Resource.IsDefinitions() }) &&
		!slices.ContainsFunc(s.Definitions, func(w *Documents) bool { return !w.Health().Live() })
}

// UnlistedDefinitions returns the health of a watch on CRDs or APIServices that is yet to bring its first list, or nil.
func (s *Snapshot) UnlistedDefinitions() *watch.Health {
	for _, w := range s.Definitions {
		if health := w.Health(); !health.Reliable() && !health.Denied() && !w.HasListed() {
			return health
		}
	}
	return nil
}

// Defines reports whether the resource has a CRD.
func (s *Snapshot) Defines(resource schema.GroupResource) bool {
	return slices.ContainsFunc(s.Definitions, func(w *Documents) bool { return w.Resource.IsDefinitions() && w.Get(resource.String()) != nil })
}
