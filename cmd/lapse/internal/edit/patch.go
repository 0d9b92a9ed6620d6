package edit

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

// patch is a merge patch of an object's metadata. A nil value removes its key.
type patch struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	UID         types.UID          `json:"uid"`
	// Version is set for one that rests on what the object says now.
	Version string `json:"resourceVersion,omitempty"`
}

// amend makes the change in memory.
func (p patch) amend(object *decide.Object) {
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
	object.Meta.Labels, object.Meta.Annotations = merge(object.Meta.Labels, p.Labels), merge(object.Meta.Annotations, p.Annotations)
	if body := (unstructured.Unstructured{Object: object.Body}); object.Body != nil {
		body.SetLabels(object.Meta.Labels)
		body.SetAnnotations(object.Meta.Annotations)
	}
}
