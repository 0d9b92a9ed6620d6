package source

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

var errNoObject = errors.New("the answer has what is not an object")

// Item is an object as it was read.
type Item struct {
	Meta *metav1.ObjectMeta
	// Body is nil if only the metadata was read. If it was read for rules, it may have no more than their parts.
	Body map[string]any
	// Live is set if it came as a change, and not in a list. Gone is set if that change was its removal.
	Live, Gone bool
	// Decoding is the CPU time that one from a page has taken.
	Decoding time.Duration
	// LaterPage is set for the first of each page after the first, which has cost one more request.
	LaterPage bool
}

// ManagedFields has them even where they have been left out of Meta.
func (i Item) ManagedFields() []metav1.ManagedFieldsEntry {
	if i.Body == nil || i.Meta.ManagedFields != nil {
		return i.Meta.ManagedFields
	}
	return (&unstructured.Unstructured{Object: i.Body}).GetManagedFields()
}

func wholeItem(object *unstructured.Unstructured) Item {
	content, _ := object.Object["metadata"].(map[string]any)
	content = maps.Clone(content)
	delete(content, "managedFields") // most of the work, and seldom needed
	read := &metav1.ObjectMeta{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, read) != nil {
		// Half-read labels could hide a protection. Without a UID, the object is kept as Unknown.
		read = &metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}
	}
	return Item{Meta: read, Body: object.Object}
}

// fromJSON reads one object. list is the type of the list that it is from, if it is.
func (s Source) fromJSON(encoded json.RawMessage, list metav1.TypeMeta) (Item, error) {
	if !s.bodies {
		var object metav1.PartialObjectMetadata
		if utiljson.Unmarshal(encoded, &object) != nil {
			return Item{}, errNoObject
		}
		return Item{Meta: &object.ObjectMeta}, nil
	}
	object := &unstructured.Unstructured{}
	if utiljson.Unmarshal(encoded, &object.Object) != nil || object.Object == nil {
		return Item{}, errNoObject
	}
	TypeAsItem(object, list)
	return wholeItem(object), nil
}

// TypeAsItem gives an object the type that its list implies. Kubernetes' own resources leave that out.
func TypeAsItem(object *unstructured.Unstructured, list metav1.TypeMeta) {
	if object.GetKind() == "" && object.GetAPIVersion() == "" {
		object.SetKind(strings.TrimSuffix(list.Kind, "List"))
		object.SetAPIVersion(list.APIVersion)
	}
}
