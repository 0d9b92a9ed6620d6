package decide

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ObjectID names an object, whichever version of its resource is served.
type ObjectID struct {
	Resource  schema.GroupResource `json:"resource"`
	Namespace string               `json:"namespace,omitempty"`
	Name      string               `json:"name"`
}

// ID returns that of the key's object.
func (k Key) ID() ObjectID { return ObjectID{k.Resource.GroupResource(), k.Namespace(), k.Name()} }

func (id ObjectID) String() string {
	return id.Resource.String() + " " + path.Join(id.Namespace, id.Name)
}

// NamespaceID names a Namespace.
func NamespaceID(name string) ObjectID {
	return ObjectID{Resource: schema.GroupResource{Resource: "namespaces"}, Name: name}
}

// Binding names an object whose deletion makes a controller delete another, which has no ownerReference to it.
type Binding struct {
	ObjectID
	UID types.UID `json:"uid,omitempty"` // empty if the name is enough
}

// BindsByBody reports whether Bindings needs more than the metadata of the resource's objects.
func (r *Resource) BindsByBody() bool {
	return r.BindsIntoNamespaces() || r.IsPods()
}

// BindsIntoNamespaces reports whether the resource is cluster-scoped, and yet its objects can go with a namespaced one.
func (r *Resource) BindsIntoNamespaces() bool {
	return r.is("", "persistentvolumes") || r.is("snapshot.storage.k8s.io", "volumesnapshotcontents") || r.is("networking.k8s.io", "ipaddresses")
}

// Bindings returns those of an object, but for its Namespace and its CRD. With a nil body, it reads the metadata alone.
func Bindings(resource *Resource, object *metav1.ObjectMeta, body map[string]any) []Binding {
	spec := func(fields ...string) string { return textAt(body, append([]string{"spec"}, fields...)...) }
	bind := func(group, plural, namespace, name, uid string) []Binding {
		if name == "" {
			return nil
		}
		return []Binding{{ObjectID{schema.GroupResource{Group: group, Resource: plural}, namespace, name}, types.UID(uid)}}
	}
	refer := func(group, plural, field string) []Binding {
		return bind(group, plural, spec(field, "namespace"), spec(field, "name"), spec(field, "uid"))
	}
	switch {
	case resource.IsSecrets():
		return bind("", "serviceaccounts", object.Namespace, object.Annotations[corev1.ServiceAccountNameKey], object.Annotations[corev1.ServiceAccountUIDKey])
	case resource.is("", "endpoints"):
		return bind("", "services", object.Namespace, object.Name, "")
	case resource.IsPods():
		return bind("", "nodes", "", spec("nodeName"), "")
	case resource.is("", "persistentvolumes") && spec("persistentVolumeReclaimPolicy") != string(corev1.PersistentVolumeReclaimRetain):
		return refer("", "persistentvolumeclaims", "claimRef")
	case resource.is("snapshot.storage.k8s.io", "volumesnapshotcontents") && spec("deletionPolicy") != "Retain":
		return refer(resource.Group, "volumesnapshots", "volumeSnapshotRef")
	case resource.is("networking.k8s.io", "ipaddresses") && spec("parentRef", "resource") == "services":
		return refer("", "services", "parentRef")
	default:
		return nil
	}
}

// ServesItsNode reports whether an object exists only because its Node does. Every Node has such objects in the
// system's namespaces, so they alone do not keep it.
func ServesItsNode(resource *Resource, object *metav1.ObjectMeta) bool {
	return (resource.IsPods() || resource.is("coordination.k8s.io", "leases")) && slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.APIVersion == "v1" && owner.Kind == "Node" || owner.APIVersion == "apps/v1" && owner.Kind == "DaemonSet"
	})
}

// FinalizerPropagation returns the propagation that the object's finalizers ask for, if they do.
func FinalizerPropagation(object *metav1.ObjectMeta) metav1.DeletionPropagation {
	switch {
	case slices.Contains(object.Finalizers, metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case slices.Contains(object.Finalizers, metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	default:
		return ""
	}
}

// Propagation is that of a DELETE. It is never empty: left to itself, the API server orphans the Pods of a Job. The rule may be nil.
func Propagation(rule *Rule, record *Record) metav1.DeletionPropagation {
	traits := record.traits.Value()
	named := traits.propagation
	if rule != nil {
		// The annotation may then only spare what the policy leaves open.
		if rule.OwnsPropagation && (rule.Propagation != "" || named != metav1.DeletePropagationOrphan) {
			named = ""
		}
		named = cmp.Or(named, rule.Propagation)
	}
	// The API server answers 409 if it must drop the last finalizer under a precondition. Foreground deletes the same.
	if named == metav1.DeletePropagationBackground && traits.finalizer != "" {
		return metav1.DeletePropagationForeground
	}
	return cmp.Or(named, traits.finalizer, metav1.DeletePropagationBackground)
}
