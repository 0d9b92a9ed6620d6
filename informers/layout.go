package informers

import (
	"iter"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// purpose is what a watch is for.
type purpose uint8

const (
	forExpiry      purpose = iota // objects with the TTL label, "never" among them
	forProtection                 // objects that a protection label picks
	forNamespaces                 // all Namespaces
	forDefinitions                // all CRDs or APIServices, which say what discovery should have
	forPolicies                   // all policies of one kind, or all exceptions to them
	forMatching                   // the objects that policies may match
	forFilters                    // Kyverno's ConfigMap
	forKyverno                    // the cluster-scoped roles and bindings that say where Kyverno is installed
	forStop                       // one of the ConfigMaps with the emergency stop
	forInstalls                   // the ConfigMaps of installs, for a process that is no part of one
)

// watchKey identifies a watch. A watch runs for as long as its key is wanted.
type watchKey struct {
	area
	purpose  purpose
	selector string
	name     string // of its one object, if it has just one
	// listOnce is for an area that lapse may list but not watch. It yields protections, and never deadlines.
	listOnce bool
	plan     *plan // for matching
}

func (k watchKey) readsBodies() bool {
	return k.keepsBodies() || k.purpose == forMatching && readBodies(k.plan.rules)
}

func (k watchKey) keepsBodies() bool {
	return slices.Contains([]purpose{forPolicies, forFilters, forKyverno, forStop, forInstalls}, k.purpose)
}

func (k watchKey) getsNamespace() bool { return k.purpose == forNamespaces && k.listOnce }

// guards reports whether the watch can reveal protected dependents.
func (k watchKey) guards() bool { return k.purpose == forExpiry || k.purpose == forProtection }

// grant is what lapse may do in one area.
type grant struct {
	verbs        verbs
	missingRight string // empty if it may do all
	// armed is set once the watches that started with this grant have reported. Rights on owners and on their
	// dependents tend to arrive together, and the owners' watch must not win that race.
	armed atomic.Bool
}

// permissions is what one look at the cluster has found to be served and granted. It is immutable.
type permissions struct {
	catalog *catalog
	grants  map[area]*grant // nil before the first
	hints   map[string]rules
	// unknown holds the areas of which no review has said whether lapse may list them.
	unknown map[area]bool
	// unsure is set if some review is to be made again soon.
	unsure bool
	// idle holds the versions of the CRDs that serve nothing by their own account, by name.
	idle map[string]string
}

// mayList goes by the hints, for a resource or a whole group whose rights have not been reviewed.
func (p *permissions) mayList(name schema.GroupResource) bool {
	for _, hint := range p.hints {
		if hint.mayList(name.Group, name.Resource) {
			return true
		}
	}
	return false
}

// layout is the outcome of one refresh: what is served, what is granted, and what is watched. It is immutable.
type layout struct {
	*permissions
	watchers   map[watchKey]*watcher
	namespaces *watcher   // nil without the rights
	unwatched  []*watcher // those that may only list
	// confined is set while lapse runs on Roles alone, and mayConfine until it has had the rights on Namespaces.
	confined, mayConfine bool
	ownNamespaces        map[string]*watcher // those that a confined lapse may get
	rules                map[*decide.Rule]*placement
	matchers             map[area]*matcher
	scanners             map[area][]*scanner
	filters              []*filterConsumer
	stops                []*watcher // none unless lapse has a namespace of its own
	definitions          []*watcher
	// exceptions holds the watches on PolicyExceptions, each with the count of its changes that the rules take in.
	exceptions map[*watcher]int64
}

// tracker returns the watch that would hold the object's record.
func (l *layout) tracker(key decide.Key) *watcher {
	return inArea(key, func(where area) *watcher {
		return l.watchers[watchKey{area: where, purpose: forExpiry, selector: decide.TTLLabel}]
	})
}

// areasOf yields those that hold the object: the whole cluster, and its namespace.
func areasOf(key decide.Key) iter.Seq[area] {
	return func(yield func(area) bool) {
		_ = yield(area{resource: key.Resource}) && key.Resource.Namespaced && yield(area{key.Resource, key.Namespace()})
	}
}

func (l *layout) scannersOf(key decide.Key) iter.Seq[*scanner] {
	return func(yield func(*scanner) bool) {
		for where := range areasOf(key) {
			for _, s := range l.scanners[where] {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// tablesOf yields the tables that could hold the object.
func (l *layout) tablesOf(key decide.Key) iter.Seq[*table] {
	return func(yield func(*table) bool) {
		for where := range areasOf(key) {
			if m := l.matchers[where]; m != nil && !yield(m.records()) {
				return
			}
		}
		for s := range l.scannersOf(key) {
			if !yield(s.table) {
				return
			}
		}
	}
}

func (l *layout) grantFor(key decide.Key) *grant {
	if local := l.grants[area{key.Resource, key.Namespace()}]; local != nil {
		return local
	}
	return l.grants[area{resource: key.Resource}]
}

// inArea tries the whole cluster first, and then the object's namespace.
func inArea(key decide.Key, find func(area) *watcher) *watcher {
	if w := find(area{resource: key.Resource}); w != nil {
		return w
	}
	return find(area{key.Resource, key.Namespace()})
}
