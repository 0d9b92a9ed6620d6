package decide

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Namespace is one version of a Namespace, as the objects in it need it. It is immutable.
type Namespace struct {
	// Record is that of the Namespace as an object that can itself expire.
	*Record
	meta *metav1.ObjectMeta
}

// Namespace reduces a Namespace's metadata.
func (g *Guards) Namespace(resource *Resource, object *metav1.ObjectMeta) *Namespace {
	return &Namespace{Record: g.Record(resource, object), meta: &metav1.ObjectMeta{
		Name: object.Name, UID: object.UID, CreationTimestamp: object.CreationTimestamp, Labels: object.Labels, Annotations: object.Annotations,
	}}
}

// Meta returns what policies may read of the Namespace. It is nil for one that has not been seen.
func (n *Namespace) Meta() *metav1.ObjectMeta {
	if n == nil {
		return nil
	}
	return n.meta
}

// CoversContents reports whether the Namespace's protection extends to the objects in it. A TTL of "never" speaks for
// the Namespace alone. It is false for one that has not been seen.
func (n *Namespace) CoversContents() bool { return n != nil && n.Protected() && !n.ProtectedByNever() }

// KeepsNamespace reports whether a Namespace itself is protected in any way.
func (g *Guards) KeepsNamespace(namespace *Namespace) bool {
	name := namespace.Key().Name()
	return namespace.Protected() || g.ProtectsNamespace(name) || name == metav1.NamespaceDefault
}

// NamespacePart is a field of a Namespace's metadata or, with a key, one of its labels or annotations.
// The zero NamespacePart is all of the metadata.
type NamespacePart struct{ Field, Key string }

// NamespaceParts is what a rule can read of a Namespace. If it is nil, that may be anything.
type NamespaceParts map[NamespacePart]bool

// AddSelector adds the labels that a selector reads. It may be nil.
func (p NamespaceParts) AddSelector(selector labels.Selector) {
	if selector == nil {
		return
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		p[NamespacePart{"labels", requirement.Key()}] = true
	}
}

func (p NamespaceParts) has(field, key string) bool {
	return p == nil || p[NamespacePart{field, key}] || p[NamespacePart{Field: field}] || p[NamespacePart{}]
}

// Same reports whether a rule that reads just these parts can tell no difference between two values of Namespace.Meta.
func (p NamespaceParts) Same(a, b *metav1.ObjectMeta) bool {
	return a == b || a != nil && b != nil && a.UID == b.UID && p.sameIn("labels", a.Labels, b.Labels) && p.sameIn("annotations", a.Annotations, b.Annotations)
}

func (p NamespaceParts) sameIn(field string, a, b map[string]string) bool {
	lacks := func(some, other map[string]string) bool {
		for key, value := range some {
			if same, has := other[key]; (!has || same != value) && p.has(field, key) {
				return true
			}
		}
		return false
	}
	// An expression may fail for want of the whole field, and not if it merely lacks the key.
	if (len(a) == 0) != (len(b) == 0) && p[NamespacePart{Field: field, Key: anyKey}] {
		return false
	}
	return !lacks(a, b) && !lacks(b, a)
}

// anyKey stands for whether a field has any key at all. No label or annotation can have this name.
const anyKey = "?"

// AddRead adds what an expression reads. The field, or just the key, is empty if it is not plainly named.
func (p NamespaceParts) AddRead(field, key string) {
	p[NamespacePart{field, key}], p[NamespacePart{field, anyKey}] = true, true
}

// labelsOf returns those of the Namespace that are among the parts. It may be nil.
func (p NamespaceParts) labelsOf(namespace *metav1.ObjectMeta) map[string]string {
	if namespace == nil {
		return nil
	}
	read := maps.Clone(namespace.Labels)
	maps.DeleteFunc(read, func(key, _ string) bool { return !p.has("labels", key) })
	return read
}
