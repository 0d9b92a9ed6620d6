package kyverno

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/internal/body"
)

// conditionBreaker has the breaker's state as JSON in its message, since Kyverno's CRDs drop any field of our own.
const conditionBreaker = "Breaker"

// StoredStatus is the status of all four kinds. Cleanup policies have Conditions, and deleting ones ConditionStatus.
type StoredStatus struct {
	LastExecutionTime *metav1.Time       `json:"lastExecutionTime,omitempty"`
	Conditions        []metav1.Condition `json:"conditions,omitempty"`
	ConditionStatus   conditionStatus    `json:"conditionStatus,omitzero"`
}

type conditionStatus struct {
	Ready      bool               `json:"ready"`
	Message    string             `json:"message"`
	Conditions []metav1.Condition `json:"conditions"`
}

// Status reads the status of a policy's body.
func Status(content map[string]any) (status v1alpha1.PolicyStatus, err error) {
	var stored StoredStatus
	if err := body.Status(content, &stored); err != nil {
		return status, err
	}
	status.LastRun, status.Conditions = stored.LastExecutionTime, slices.Concat(stored.Conditions, stored.ConditionStatus.Conditions)
	if status.LastRun.IsZero() {
		status.LastRun = nil
	}
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready != nil {
		status.ObservedGeneration = ready.ObservedGeneration
	}
	if breaker := meta.FindStatusCondition(status.Conditions, conditionBreaker); breaker != nil {
		if err := json.Unmarshal([]byte(breaker.Message), &status.Breaker); err != nil {
			return status, fmt.Errorf("the status condition %s cannot be read by this release of lapse: %w", conditionBreaker, err)
		}
		meta.RemoveStatusCondition(&status.Conditions, conditionBreaker)
	}
	return status, nil
}

// Store returns what a policy of that resource can hold of the status.
func Store(resource *decide.Resource, status v1alpha1.PolicyStatus) StoredStatus {
	stored := StoredStatus{LastExecutionTime: status.LastRun, Conditions: slices.Clone(status.Conditions)}
	ready := cmp.Or(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady), &metav1.Condition{})
	if state, _ := json.Marshal(status.Breaker); string(state) != "{}" { // it has nothing but text, numbers and times
		breaker := *ready
		breaker.Type, breaker.Status, breaker.Reason, breaker.Message = conditionBreaker, metav1.ConditionFalse, "Counting", string(state)
		if status.Breaker.Tripped != "" {
			breaker.Status, breaker.Reason = metav1.ConditionTrue, string(decide.LimitReached)
		}
		stored.Conditions = append(stored.Conditions, breaker)
	}
	if resource.Group == deletingGroup {
		stored.ConditionStatus, stored.Conditions = conditionStatus{ready.Status == metav1.ConditionTrue, ready.Message, stored.Conditions}, nil
	}
	return stored
}
