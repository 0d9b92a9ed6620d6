package decide

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// Subject is what a warning or a notification can be about: a Record or a Document.
type Subject interface {
	Key() Key
	UID() types.UID
}

// Document is one version of an object that steers lapse, and so is kept whole: a policy, an exception, a ConfigMap
// with settings, or a CRD. It is immutable.
type Document struct {
	Meta *metav1.ObjectMeta
	// Body is nil if the metadata is all that matters.
	Body map[string]any

	key      Key
	switches Switches
}

// NewDocument keeps its arguments.
func NewDocument(resource *Resource, meta *metav1.ObjectMeta, body map[string]any) *Document {
	return &Document{Meta: meta, Body: body, key: KeyOf(resource, meta), switches: ReadSwitches(meta.Annotations)}
}

// Key returns the object's key.
func (d *Document) Key() Key { return d.key }

// UID returns the object's UID.
func (d *Document) UID() types.UID { return d.Meta.UID }

// Version returns the resourceVersion that the document was read from.
func (d *Document) Version() string { return d.Meta.ResourceVersion }

// Generation returns that of the object's spec.
func (d *Document) Generation() int64 { return d.Meta.Generation }

// Created returns the object's creationTimestamp, in whole seconds.
func (d *Document) Created() time.Time { return time.Unix(d.Meta.CreationTimestamp.Unix(), 0) }

// SamePolicy reports whether both are of one generation of one policy, with the same switches. other may be nil.
func (d *Document) SamePolicy(other *Document) bool {
	return other != nil && d.UID() == other.UID() && d.Generation() == other.Generation() && d.switches == other.switches
}

// ConfigMap returns the document as one.
func (d *Document) ConfigMap() *corev1.ConfigMap {
	data, _, _ := unstructured.NestedStringMap(d.Body, "data")
	return &corev1.ConfigMap{ObjectMeta: *d.Meta, Data: data}
}
