package source

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Item is an object as it was read.
type Item struct {
	Meta *metav1.ObjectMeta
	// Body is nil if only the metadata was read.
	Body map[string]any
	// Live is set if it came as a change, and not in a list. Gone is set if that change was its removal.
	Live, Gone bool
	// Decoding is the CPU time that one from a list has taken.
	Decoding time.Duration
	// LaterPage is set for the first of each page after the first, which has cost one more request.
	LaterPage bool
}

// ManagedFields has them even where AsItem has left them out.
func (i Item) ManagedFields() []metav1.ManagedFieldsEntry {
	if i.Body == nil {
		return i.Meta.ManagedFields
	}
	return (&unstructured.Unstructured{Object: i.Body}).GetManagedFields()
}

// AsItem reports false for what is no object, such as the Status in an error event.
func AsItem(object runtime.Object) (Item, bool) {
	switch object := object.(type) {
	case *metav1.PartialObjectMetadata:
		return Item{Meta: &object.ObjectMeta}, true
	case *unstructured.Unstructured:
		content, _ := object.Object["metadata"].(map[string]any)
		content = maps.Clone(content)
		delete(content, "managedFields") // most of the work, and seldom needed
		read := &metav1.ObjectMeta{}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(content, read) != nil {
			// Half-read labels could hide a protection. Without a UID, the object is kept as Unknown.
			read = &metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}
		}
		return Item{Meta: read, Body: object.Object}, true
	default:
		return Item{}, false
	}
}
