// Package v1alpha1 holds the types of the API group lapse.dev. docs/policies.md is their reference.
// "make generate" writes the CRDs and the deep copies from them.
//
// +groupName=lapse.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names under which the API server serves these types.
const (
	Group                 = "lapse.dev"
	Version               = "v1alpha1"
	ExpiryPolicies        = "expirypolicies"
	ClusterExpiryPolicies = "clusterexpirypolicies"
	NamespaceRenewals     = "namespacerenewals"
	ExpiryReviews         = "expiryreviews"
)

// AddToScheme registers the types, for clients that are built on a scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: Group, Version: Version}
	scheme.AddKnownTypes(version, &ExpiryPolicy{}, &ExpiryPolicyList{}, &ClusterExpiryPolicy{}, &ClusterExpiryPolicyList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
