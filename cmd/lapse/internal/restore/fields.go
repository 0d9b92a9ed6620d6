package restore

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

func kindOf(object *unstructured.Unstructured) string {
	return object.GroupVersionKind().GroupKind().String()
}

func field(object *unstructured.Unstructured, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return value
}

// has goes by presence, as the API server leaves out what is false or empty.
func has(object *unstructured.Unstructured, path ...string) bool {
	return field(object, path...) != nil
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _ := field(object, path...).(string)
	return value
}

// mappings returns the entries of a list. They are no copies.
func mappings(object *unstructured.Unstructured, path ...string) (found []map[string]any) {
	entries, _ := field(object, path...).([]any)
	for _, entry := range entries {
		if mapping, ok := entry.(map[string]any); ok {
			found = append(found, mapping)
		}
	}
	return found
}
