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
	// +kubebuilder:validation:XValidation:rule="self.match.?all.orValue(false) || has(self.match.selector) || has(self.match.namespaceSelector) || has(self.match.names) && !self.match.names.exists(glob, glob.matches('^[ *?]*$')) || has(self.match.namespaces) && !self.match.namespaces.exists(glob, glob.matches('^[ *?]*$')) || has(self.conditions) && size(self.conditions) > 0 || self.?expire.?from.orValue('') in ['Finished', 'Unused'] || oldSelf.optMap(o, [dyn(o.match), dyn(o.?exclude), dyn(o.?conditions), dyn(o.?expire), dyn(o.?keep), dyn(o.?schedule), dyn(o.?allowedOwners)] == [dyn(self.match), dyn(self.?exclude), dyn(self.?conditions), dyn(self.?expire), dyn(self.?keep), dyn(self.?schedule), dyn(self.?allowedOwners)] && (!o.?suspend.orValue(false) || self.?suspend.orValue(false)) && (!o.?dryRun.orValue(false) || self.?dryRun.orValue(false))).orValue(false)",optionalOldSelf=true,fieldPath=".match",message="it would take every object of its resources in the cluster: narrow it with a selector, names, namespaces or a condition, or set match.all: true"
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
