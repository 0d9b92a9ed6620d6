package policy

import (
	"encoding/json"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/expiry"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// Status reads a policy's status, as far as its format holds one.
func Status(policy *decide.Document) (v1alpha1.PolicyStatus, error) {
	if isKyvernos(policy) {
		return kyverno.Status(policy.Body)
	}
	return expiry.Status(policy.Body)
}

// SameStatus reports whether the policy would store the two alike.
func SameStatus(policy *decide.Document, a, b v1alpha1.PolicyStatus) bool {
	if resource := policy.Key().Resource; isKyvernos(policy) {
		return equality.Semantic.DeepEqual(kyverno.Store(resource, a), kyverno.Store(resource, b))
	}
	return equality.Semantic.DeepEqual(a, b)
}

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// StatusPatches returns JSON patches of which the first that applies stores the status. None applies to another
// generation of the policy. written is what lapse last read or stored.
func StatusPatches(policy *decide.Document, status, written v1alpha1.PolicyStatus) ([][]byte, error) {
	pins := []operation{{"test", "/metadata/uid", policy.UID()}, {"test", "/metadata/generation", policy.Generation()}}
	if !isKyvernos(policy) {
		patch, err := json.Marshal(append(pins, operation{"add", "/status", status}))
		return [][]byte{patch}, err
	}
	// Kyverno may be running too, so only what lapse has changed is touched.
	stored, fields := kyverno.Store(policy.Key().Resource, status), []operation{}
	if !status.LastRun.Equal(written.LastRun) {
		fields = append(fields, operation{"add", "/status/lastExecutionTime", stored.LastExecutionTime})
	}
	if stored.Conditions != nil {
		fields = append(fields, operation{"add", "/status/conditions", stored.Conditions})
	} else {
		fields = append(fields, operation{"add", "/status/conditionStatus", stored.ConditionStatus})
	}
	later, laterErr := json.Marshal(slices.Concat(pins, fields))
	first, firstErr := json.Marshal(slices.Concat(pins, []operation{{"test", "/status", nil}, {"add", "/status", struct{}{}}}, fields))
	return [][]byte{later, first}, errors.Join(laterErr, firstErr)
}
