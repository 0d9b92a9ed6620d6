package access

import (
	"fmt"
	"maps"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
)

// maxAsked bounds the targets that the policies of one namespace can have reviewed.
const maxAsked = 256

// Grant is what lapse may do in one area. It keeps its address for as long as that stays the same.
type Grant struct {
	Verbs decide.Verbs
	// Named has what more it may do with the objects of some names.
	Named map[string]decide.Verbs
	// OfTenant is set in a namespace that is reviewed only because a policy there needs that. Labels do not go by such a
	// grant, or adding a policy would have other objects expire.
	OfTenant bool
	// Missing says what labels need and lapse lacks, if anything.
	Missing string
	// Synced is set once the watches that started with this grant have reported. Rights on owners and on their
	// dependents tend to arrive together, and the owners' watch must not win that race.
	Synced atomic.Bool
}

func newGrant(where decide.Area, granted decide.Verbs) *Grant {
	if granted.Has(decide.VerbsToExpire) {
		return &Grant{Verbs: granted}
	}
	missing, cure := decide.VerbsToExpire&^granted, decide.GrantAdvice
	if where.Namespace != "" {
		cure = "with a Role there, or " + decide.GrantAdvice
	}
	return &Grant{Verbs: granted, Missing: fmt.Sprintf("cannot %s %s: grant %[1]s %[3]s", missing, where, cure)}
}

// Deletes reports whether lapse may delete some object of the area. The Grant may be nil.
func (g *Grant) Deletes() bool {
	if g == nil {
		return false
	}
	verbs := g.Verbs
	for _, more := range g.Named {
		verbs |= more
	}
	return verbs.Has(decide.Delete)
}

// name adds a right by name, unless the Grant is nil.
func (g *Grant) name(object string, verbs decide.Verbs) {
	if g == nil {
		return
	} else if g.Named == nil {
		g.Named = map[string]decide.Verbs{}
	}
	g.Named[object] = verbs
}

func tenantsOf(asked []decide.Target, scope sets.Set[string]) sets.Set[string] {
	tenants := sets.New[string]()
	for _, target := range asked {
		tenants.Insert(target.Namespace)
	}
	return tenants.Difference(scope)
}

// policyTargets returns what was asked for, and whatever else a tenant's Roles add, as the guards must use that too.
func policyTargets(served *Catalog, asked []decide.Target, tenants sets.Set[string], hints map[string]rules) sets.Set[decide.Target] {
	targets, counts := sets.New[decide.Target](), map[string]int{}
	for _, target := range asked {
		if target.Area = target.Stored(); served.Expirable[target.Resource] && !targets.Has(target) && counts[target.Namespace] < maxAsked {
			counts[target.Namespace]++
			targets.Insert(target, decide.Target{Area: target.Area})
		}
	}
	for resource := range served.Expirable {
		everywhere := hints[""].verbsOn(resource.Group, resource.Resource)
		for namespace := range tenants {
			if resource.Namespaced && hints[namespace].verbsOn(resource.Group, resource.Resource) != everywhere {
				targets.Insert(decide.Target{Area: resource.In(namespace)})
			}
		}
	}
	return targets
}

func grantsOf(answers map[decide.Target]answer, tenants sets.Set[string], previous map[decide.Area]*Grant) map[decide.Area]*Grant {
	named := map[decide.Area]map[string]decide.Verbs{}
	for target, answer := range answers {
		if more := answer.granted &^ answers[decide.Target{Area: target.Area}].granted; more != 0 {
			nested.Put(named, target.Area, target.Name, more)
		}
	}
	grants := map[decide.Area]*Grant{}
	for target, answer := range answers {
		where, ofTenant := target.Area, tenants.Has(target.Namespace)
		switch last := previous[where]; {
		case target.Name != "":
		case ofTenant && named[where] == nil && answers[decide.Target{Area: where.Resource.Everywhere()}].granted.Has(answer.granted):
		case last != nil && last.Verbs == answer.granted && maps.Equal(last.Named, named[where]):
			grants[where] = last
		default:
			grants[where] = newGrant(where, answer.granted)
			grants[where].Named, grants[where].OfTenant = named[where], ofTenant
		}
	}
	return grants
}
