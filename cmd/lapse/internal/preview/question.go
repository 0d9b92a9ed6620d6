package preview

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// Question asks what becomes of one object.
type Question struct {
	Resource  schema.GroupResource `json:"resource"`
	Namespace string               `json:"namespace,omitempty"`
	Name      string               `json:"name"`
	// Change, unless nil, is supposed to have been made.
	Change *Change `json:"change,omitempty"`
	// Metadata, unless nil, is the object's as the user has read it. It counts only where the controller may not.
	Metadata *metav1.ObjectMeta `json:"metadata,omitempty"`
}

// Change is one to an object's metadata. A nil value removes its key.
type Change struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	// RenewedInside, unless zero, is a renewal of a Namespace by its members.
	RenewedInside time.Time `json:"renewedInside,omitzero"`
}

// amend makes the change in memory.
func (c *Change) amend(object *decide.Object) {
	merge := func(values map[string]string, changes map[string]*string) map[string]string {
		merged := map[string]string{}
		maps.Copy(merged, values)
		for key, value := range changes {
			if delete(merged, key); value != nil {
				merged[key] = *value
			}
		}
		return merged
	}
	object.Meta.Labels, object.Meta.Annotations = merge(object.Meta.Labels, c.Labels), merge(object.Meta.Annotations, c.Annotations)
	if body := (unstructured.Unstructured{Object: object.Body}); object.Body != nil {
		body.SetLabels(object.Meta.Labels)
		body.SetAnnotations(object.Meta.Annotations)
	}
}
