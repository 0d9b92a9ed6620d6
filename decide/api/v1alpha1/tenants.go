package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// NamespaceRenewal renews the Namespace that it is in, under the policies that set expire.max.
// "lapse ttl namespace/NAME --extend 1d" writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:metadata:labels="lapse.dev/protect=true"
// +kubebuilder:printcolumn:name="Renewed",type=string,JSONPath=`.spec.renewedAt`
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'namespace'",message="a namespace has one renewal, and its name is: namespace"
type NamespaceRenewal struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec has the time.
	Spec RenewalSpec `json:"spec"`
}

// RenewalSpec is that of a NamespaceRenewal.
type RenewalSpec struct {
	// renewedAt is the time from which the policy's after counts. It may be ahead.
	// +kubebuilder:validation:XValidation:rule="self >= oldSelf",message="a renewal cannot go back, as that could have the Namespace deleted"
	// +kubebuilder:validation:Pattern=`^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$`
	// +kubebuilder:validation:Format=date-time
	// +kubebuilder:validation:MaxLength=40
	RenewedAt string `json:"renewedAt"`
}

// ExpiryReview asks the controller what becomes of the objects in its namespace. It is created as a dry run, and never
// stored. Its contents are a matter between lapse's commands and its controller.
//
// +kubebuilder:object:root=true
// +kubebuilder:metadata:labels="lapse.dev/protect=true"
type ExpiryReview struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the question.
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec runtime.RawExtension `json:"spec"`
	// status is the answer.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Status runtime.RawExtension `json:"status,omitzero"`
}
