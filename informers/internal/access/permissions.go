package access

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
)

// Permissions is what one look at the cluster has found to be served and granted. All but its flags is immutable.
type Permissions struct {
	*Catalog
	Grants map[decide.Area]*Grant // nil before the first look
	// Unknown holds the areas of which no review has said whether lapse may list them.
	Unknown map[decide.Area]bool
	// Unsure is set if some review is to be made again soon.
	Unsure bool
	// Outdated is set once a right has been found to be newer than this look. outdatedIn has the tenants where that was,
	// and the empty name for any other place.
	Outdated   atomic.Bool
	outdatedIn sync.Map
	// Assumed is set if these are the rights that a controller has published, and the requests go out with others.
	Assumed bool

	// Both go by namespace. What a tenant grants must not widen what is feared of the whole cluster.
	hints, tenantHints map[string]rules
}

// OutdatedFor reports whether a right that is newer than this look could show what the key's object takes along.
func (p *Permissions) OutdatedFor(key decide.Key) bool {
	if !p.Outdated.Load() {
		return false
	}
	namespace := key.Namespace()
	if key.Resource.IsNamespaces() {
		namespace = key.Name()
	}
	_, everywhere := p.outdatedIn.Load("")
	_, there := p.outdatedIn.Load(namespace)
	return everywhere || there
}

// hintIn reports too whether the namespace's rules have been reviewed.
func (p *Permissions) hintIn(namespace string) (hint rules, reviewed bool) {
	if hint, reviewed = p.hints[namespace]; !reviewed {
		hint, reviewed = p.tenantHints[namespace]
	}
	return hint, reviewed
}

// Grant returns that of the area or, if it has none of its own, of the whole cluster. It may be nil.
func (p *Permissions) Grant(where decide.Area) *Grant {
	where = where.Stored()
	if own := p.Grants[where]; own != nil {
		return own
	}
	return p.Grants[where.Resource.Everywhere()]
}

// LabelGrant is Grant for the TTL label.
func (p *Permissions) LabelGrant(where decide.Area) *Grant {
	if p.OfTenant(where) {
		where.Namespace = ""
	}
	return p.Grant(where)
}

// OfTenant reports whether the area has a grant of its own with that flag.
func (p *Permissions) OfTenant(where decide.Area) bool {
	own := p.Grants[where.Stored()]
	return own != nil && own.OfTenant
}

// Verbs returns what lapse may do in an area.
func (p *Permissions) Verbs(where decide.Area) decide.Verbs {
	return p.VerbsOn(decide.Target{Area: where})
}

// VerbsOn includes the rights by name that a policy has had reviewed.
func (p *Permissions) VerbsOn(target decide.Target) (verbs decide.Verbs) {
	if target.Resource.IsReleases() {
		target = decide.Target{Area: target.Stored()}
	}
	for _, grant := range [...]*Grant{p.Grants[target.Area], p.Grants[target.Resource.Everywhere()]} {
		if grant != nil {
			verbs |= grant.Named[target.Name]
		}
	}
	if grant := p.Grant(target.Area); grant != nil {
		verbs |= grant.Verbs
	}
	return verbs
}

// ListsSomewhere reports whether lapse may list the resource in some namespace.
func (p *Permissions) ListsSomewhere(resource *decide.Resource) bool {
	for namespace := range p.hints {
		if p.Verbs(resource.In(namespace)).Has(decide.List) {
			return true
		}
	}
	return false
}

// Withholds reports whether a request must not be tried, since it would pass where the controller's own is refused.
func (p *Permissions) Withholds(verbs decide.Verbs, where decide.Area) bool {
	return p.Assumed && p.Expirable[where.Resource.Stored()] && !p.Verbs(where).Has(verbs)
}

// MayList goes by the hints, for a resource or a whole group whose rights have not been reviewed.
func (p *Permissions) MayList(name schema.GroupResource) bool {
	for _, hint := range p.hints {
		if hint.mayList(name.Group, name.Resource) {
			return true
		}
	}
	return false
}

// MayGetNamespace goes by the hints, for a Role in that namespace.
func (p *Permissions) MayGetNamespace(name string) bool {
	return p.hints[name].verbsOnNamed("", "namespaces", name).Has(decide.Get)
}

// Granted is what a controller may do, as it publishes that: the verbs, with commas between, by namespace and then by
// resource, or resource/name. The empty namespace stands for the whole cluster. A nil Granted allows everything.
type Granted map[string]map[string]string

// Granted returns the permissions in that form.
func (p *Permissions) Granted() Granted {
	granted := Granted{}
	for where, grant := range p.Grants {
		if grant.Verbs != 0 && (where.Namespace == "" || grant.Verbs != p.Verbs(where.Resource.Everywhere())) {
			nested.Put(granted, where.Namespace, where.Resource.String(), strings.Join(grant.Verbs.Names(), ","))
		}
		for name, verbs := range grant.Named {
			nested.Put(granted, where.Namespace, where.Resource.String()+"/"+name, strings.Join(verbs.Names(), ","))
		}
	}
	for namespace := range p.hints {
		if namespace != "" && p.MayGetNamespace(namespace) && !p.Verbs(p.Namespaces().Everywhere()).Has(decide.Get) {
			nested.Put(granted, namespace, "namespaces", decide.Get.String())
		}
	}
	return granted
}

// Verbs returns those on a resource in a namespace.
func (g Granted) Verbs(resource, namespace string) decide.Verbs {
	if g == nil {
		return decide.AllVerbs
	}
	return decide.VerbsNamed(strings.Split(g[""][resource]+","+g[namespace][resource], ","))
}

// Assume returns the permissions of the controller that has published g, and has those namespaces as its scope.
func (g Granted) Assume(served *Catalog, namespaces []string) *Permissions {
	p := &Permissions{Catalog: served, Grants: map[decide.Area]*Grant{}, Assumed: true, hints: map[string]rules{}}
	scope, listsAll := namespaces, true
	namespaces = slices.AppendSeq(slices.Clone(namespaces), maps.Keys(g))
	for _, where := range areasOf(served, namespaces) {
		grant := newGrant(where, g.Verbs(where.Resource.String(), where.Namespace))
		grant.Synced.Store(true)
		p.Grants[where], grant.OfTenant = grant, where.Namespace != "" && !slices.Contains(scope, where.Namespace)
		listsAll = listsAll && grant.Verbs.Has(decide.List)
	}
	// Nothing is published of a resource that was never discovered, but whoever may list all others may list that too.
	for _, namespace := range append(namespaces, "") {
		hint := rules{Incomplete: listsAll}
		for name, verbs := range g[namespace] {
			name, object, byName := strings.Cut(name, "/")
			resource := schema.ParseGroupResource(name)
			if byName {
				p.Grants[served.Resources[resource].In(namespace)].name(object, decide.VerbsNamed(strings.Split(verbs, ",")))
				continue
			}
			hint.ResourceRules = append(hint.ResourceRules, authorizationv1.ResourceRule{
				APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: strings.Split(verbs, ","),
			})
		}
		p.hints[namespace] = hint
	}
	return p
}
