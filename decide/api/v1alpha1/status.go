package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ConditionReady is the type of a policy's one condition.
const ConditionReady = "Ready"

// PolicyStatus is what lapse has made of a policy.
type PolicyStatus struct {
	// observedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// conditions holds Ready. When that is false, its reason and message give the cause.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// matched counts the objects that match picks and exclude leaves in.
	// +optional
	Matched int64 `json:"matched"`
	// eligible counts the matched objects that the policy gives a deadline, whatever the guards say.
	// +optional
	Eligible int64 `json:"eligible"`
	// protected counts the eligible objects that a guard or a foreign owner keeps.
	// +optional
	Protected int64 `json:"protected"`
	// reasons counts the matched objects by their reason code.
	Reasons map[string]int64 `json:"reasons,omitempty"`
	// evaluationError names one object on which an expression fails, and how.
	EvaluationError string `json:"evaluationError,omitempty"`
	// deleted counts the deletions since the policy was created.
	// +optional
	Deleted int64 `json:"deleted"`
	// failed counts the failed attempts since the policy was created. Each is retried.
	// +optional
	Failed int64 `json:"failed"`

	// nextDeadline is the earliest deadline of an object that is not kept.
	NextDeadline *metav1.Time `json:"nextDeadline,omitempty"`
	// lastRun is the last tick of the schedule that was run.
	LastRun *metav1.Time `json:"lastRun,omitempty"`
	// nextRun is the first tick that has not been run. If lapse finds it in the past, it makes one catch-up run.
	NextRun *metav1.Time `json:"nextRun,omitempty"`
	// scans is true if a condition reads the clock, so that each tick lists the matched objects.
	Scans bool `json:"scans,omitempty"`

	// breaker is what limits.maxDeletes must remember across restarts.
	Breaker BreakerStatus `json:"breaker,omitempty,omitzero"`
}

// BreakerStatus is the state of a policy's breaker.
type BreakerStatus struct {
	// tripped says why the policy deletes nothing until it is edited.
	Tripped string `json:"tripped,omitempty"`
	// recent holds the deletions within the window, oldest first.
	// +listType=atomic
	Recent []Deletions `json:"recent,omitempty"`
	// reserved is written before the deletions that it stands for. After a crash they count as made.
	Reserved int64 `json:"reserved,omitempty"`
}

// Deletions is a number of deletions that were made no later than a time.
type Deletions struct {
	// until is that time.
	Until metav1.Time `json:"until"`
	// count is that number.
	Count int64 `json:"count"`
}
