package decide

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CommandManager is the field manager of lapse's commands.
const CommandManager = "lapse-cli"

// ownedFields is the part of an entry of managedFields that lapse reads.
type ownedFields struct {
	Metadata struct {
		Labels      map[string]struct{} `json:"f:labels"`
		Annotations map[string]struct{} `json:"f:annotations"`
	} `json:"f:metadata"`
	Spec *struct{} `json:"f:spec"`
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (owned ownedFields) {
	if entry.FieldsV1 != nil {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) // the API server has checked it
	}
	return owned
}

func (o ownedFields) label(key string) bool {
	_, owns := o.Metadata.Labels["f:"+key]
	return owns
}

func (o ownedFields) annotation(key string) bool {
	_, owns := o.Metadata.Annotations["f:"+key]
	return owns
}

// OwnsKey reports whether the entry has a label or an annotation with that key.
func OwnsKey(entry metav1.ManagedFieldsEntry, key string) bool {
	owned := fieldsOf(entry)
	return owned.label(key) || owned.annotation(key)
}

// labelledByHand reports whether someone who did not write the object's spec has written its TTL label.
func labelledByHand(object *metav1.ObjectMeta) (byHand bool) {
	for _, entry := range object.ManagedFields {
		if entry.Subresource != "" {
			continue
		}
		if owned := fieldsOf(entry); owned.label(TTLLabel) {
			if owned.Spec != nil {
				return false
			}
			byHand = true
		}
	}
	return byHand
}

// WrittenByHand is the entry that a write of the TTL label alone will leave. It has no time yet.
func WrittenByHand() metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{"f:` + TTLLabel + `":{}}}}`)}
}
