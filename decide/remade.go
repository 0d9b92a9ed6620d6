package decide

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Remade reports whether the object's controller, which may be nil, makes such an object again by itself. It is then
// neither archived with its owner nor restored.
func Remade(kind schema.GroupKind, controller *metav1.OwnerReference) bool {
	switch kind.String() {
	case "Pod": // of the core kinds, only these two run Pods
		return controller != nil && (controller.APIVersion != "v1" || controller.Kind == "ReplicationController" || controller.Kind == "Node")
	case "ControllerRevision.apps", "EndpointSlice.discovery.k8s.io":
		return controller != nil
	default:
		return false
	}
}

// ErrCensusPending says that an object's dependents are being read, and that OnCensus is announced when that ends.
var ErrCensusPending = errors.New("its dependents are still being read")

// Dependents is what goes along with an owner, as far as lapse can list it.
type Dependents struct {
	// Keys has owners before their own dependents, and none of those that are Remade.
	Keys []Key
	// Unlisted are the resources that could have further ones.
	Unlisted []*Resource
}
