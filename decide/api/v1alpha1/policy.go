package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ExpiryPolicy gives deadlines to a class of objects in its own namespace.
//
// +kubebuilder:resource:shortName=expol,categories=lapse
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="lapse.dev/protect=true"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.matched`
// +kubebuilder:printcolumn:name="Protected",type=integer,JSONPath=`.status.protected`
// +kubebuilder:printcolumn:name="Deleted",type=integer,JSONPath=`.status.deleted`
// +kubebuilder:printcolumn:name="Next",type=string,JSONPath=`.status.nextDeadline`
// +kubebuilder:printcolumn:name="Resources",type=string,priority=1,JSONPath=`.spec.match.resources`
// +kubebuilder:printcolumn:name="Schedule",type=string,priority=1,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="!has(self.spec.match.namespaces) && !has(self.spec.match.namespaceSelector)",message="an ExpiryPolicy reaches only its own namespace: remove match.namespaces and match.namespaceSelector, or use a ClusterExpiryPolicy"
type ExpiryPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which objects expire, and when.
	Spec PolicySpec `json:"spec"`
	// status is what lapse has made of the policy.
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// ClusterExpiryPolicy gives deadlines to a class of objects anywhere in the cluster.
//
// +kubebuilder:resource:scope=Cluster,shortName=cexpol,categories=lapse
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="lapse.dev/protect=true"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.matched`
// +kubebuilder:printcolumn:name="Protected",type=integer,JSONPath=`.status.protected`
// +kubebuilder:printcolumn:name="Deleted",type=integer,JSONPath=`.status.deleted`
// +kubebuilder:printcolumn:name="Next",type=string,JSONPath=`.status.nextDeadline`
// +kubebuilder:printcolumn:name="Resources",type=string,priority=1,JSONPath=`.spec.match.resources`
// +kubebuilder:printcolumn:name="Schedule",type=string,priority=1,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterExpiryPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which objects expire, and when.
	Spec PolicySpec `json:"spec"`
	// status is what lapse has made of the policy.
	// +optional
	Status PolicyStatus `json:"status,omitzero"`
}

// ExpiryPolicyList is a list of ExpiryPolicies.
//
// +kubebuilder:object:root=true
type ExpiryPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ExpiryPolicy `json:"items"`
}

// ClusterExpiryPolicyList is a list of ClusterExpiryPolicies.
//
// +kubebuilder:object:root=true
type ClusterExpiryPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterExpiryPolicy `json:"items"`
}
