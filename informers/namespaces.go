package informers

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

// confine sets up a layout in which lapse has Roles alone. Those cannot grant a watch on Namespaces, but they can
// grant get on their own, and it returns a watcher for each that does.
//
// Rights that are withdrawn must never look like this mode, which has fewer guards. So it is only ever entered at the
// start, and a Namespace that could be read once must stay so.
func (c *Cluster) confine(previous, next *layout) (wanted []watchKey) {
	resource := next.catalog.resources[namespacesResource()]
	next.mayConfine = len(c.config.Scope.Namespaces) > 0 && (previous.grants == nil || previous.mayConfine) &&
		!next.grants[area{resource: resource}].verbs.has(verbsToRead)
	next.confined = next.mayConfine && !next.unknown[area{resource: resource}]
	for where, grant := range next.grants {
		next.confined = next.confined && (where.namespace != "" || !grant.verbs.has(verbDelete))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.config.Scope.Namespaces))) {
		if next.mayConfine && (previous.ownNamespaces[name] != nil || next.hints[name].verbsOnNamed("", resource.Resource, name).has(verbGet)) {
			wanted = append(wanted, watchKey{area: area{resource: resource}, purpose: forNamespaces, name: name, listOnce: true})
		}
	}
	return wanted
}

func (l *layout) namespace(name string) *decide.Record {
	if l.namespaces != nil {
		return l.namespaces.record(name)
	}
	if w := l.ownNamespaces[name]; w != nil {
		return w.record(name)
	}
	return nil
}

// namespaceStale says why a change to the Namespace might go unseen. With no name, it speaks of Namespaces at large.
func (l *layout) namespaceStale(name string) string {
	switch {
	case l.namespaces != nil:
		return l.namespaces.problem()
	case l.unknown[area{resource: l.catalog.resources[namespacesResource()]}]:
		return "the authorizer cannot say whether lapse may watch namespaces, and nothing is deleted without knowing which are protected"
	case !l.confined:
		return "cannot list and watch namespaces, and deletes nothing without knowing which are protected: grant both verbs " + grantAdvice
	case l.ownNamespaces[name] != nil:
		return l.ownNamespaces[name].blindness()
	default:
		return ""
	}
}

// unseenNamespaces returns those of the scope whose own protection lapse does without.
func (c *Cluster) unseenNamespaces(l *layout) []string {
	return slices.DeleteFunc(slices.Clone(c.config.Scope.Namespaces), func(name string) bool { return !l.lacksNamespace(name) })
}

func (l *layout) lacksNamespace(name string) bool { return l.confined && l.ownNamespaces[name] == nil }

// rereadNamespace makes up for the watch that a confined lapse does not have.
func (c *Cluster) rereadNamespace(ctx context.Context, name string) {
	if w := c.layout.Load().ownNamespaces[name]; w != nil {
		ctx, cancel := context.WithTimeout(ctx, silenceLimit)
		defer cancel()
		w.relist(ctx, c.config.Clock.Now().Add(-relistAge))
	}
}

// keepsNamespace reports whether a Namespace is protected in any way.
func (c *Cluster) keepsNamespace(namespace *decide.Record) bool {
	name := namespace.Key().Name()
	return namespace.Protected() || c.config.Guards.ProtectsNamespace(name) || name == metav1.NamespaceDefault
}
