package informers

import (
	"slices"

	"github.com/kube-lapse/lapse/decide"
)

// Scope narrows what lapse may delete. It never narrows the search for protected objects. The zero Scope is everything.
type Scope struct {
	// Namespaces, if set, leaves only these Namespaces and the objects in them.
	Namespaces       []string
	Resources        decide.ResourceNames
	ExcludeResources decide.ResourceNames
}

func (s Scope) hasResource(resource *decide.Resource) bool {
	return (len(s.Resources) == 0 || s.Resources.Include(resource)) && !s.ExcludeResources.Include(resource) &&
		(len(s.Namespaces) == 0 || resource.Namespaced || resource.IsNamespaces())
}

func (s Scope) hasNamespaceOf(key decide.Key) bool {
	if key.Resource.IsNamespaces() {
		return len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, key.Name())
	}
	return len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, key.Namespace())
}
