package decide

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Reason is the code that audit lines, Events and metrics give for a verdict. docs/safety.md explains each.
type Reason string

// Expired is the only reason for which an object is deleted.
const Expired Reason = "Expired"

// These reasons veto the object, whatever the rule.
const (
	Protected          Reason = "Protected"
	ProtectedNamespace Reason = "ProtectedNamespace"
	ProtectedResource  Reason = "ProtectedResource"
	ProtectedDependent Reason = "ProtectedDependent"
	ForeignOwner       Reason = "ForeignOwner"
	InUse              Reason = "InUse"
	Terminating        Reason = "Terminating"
	Unknown            Reason = "Unknown"
	Forbidden          Reason = "Forbidden"
	Paused             Reason = "Paused"
	ClockSkew          Reason = "ClockSkew"
	RecreationLoop     Reason = "RecreationLoop"
)

// These reasons concern one rule.
const (
	NotYetDue  Reason = "NotYetDue"
	NotMatched Reason = "NotMatched"
	InvalidTTL Reason = "InvalidTTL"
	Inherited  Reason = "Inherited"
	DryRun     Reason = "DryRun"

	InvalidPolicy   Reason = "InvalidPolicy"
	EvaluationError Reason = "EvaluationError"
	NotFinished     Reason = "NotFinished"
	Retained        Reason = "Retained"
	ConditionFalse  Reason = "ConditionFalse"
	Suspended       Reason = "Suspended"
	LimitReached    Reason = "LimitReached"
	DeleteHooks     Reason = "DeleteHooks"
)

// Verdict says what becomes of one object, and why. The zero Verdict keeps it.
type Verdict struct {
	Reason Reason
	Detail string // for people: the cause and, where there is one, the cure
	Rule   *Rule  // nil when none concerns the object
	// Record is the version of the object that the verdict rests on. It is nil if the object is not tracked.
	Record *Record
	// Release is what the verdict on a due release rests on, once that has been read.
	Release *Release
	// PartOf is nil unless the object goes with that release.
	PartOf *Record
	// Deadline is the time that the rule names. It stands even when the object is kept, so that a refusal can be
	// recorded at that time.
	Deadline time.Time
	// Next is the first deadline, of any rule or of a protection, that is still ahead.
	Next        time.Time
	Propagation metav1.DeletionPropagation // set unless the object's own metadata keeps it
	// Until is the end of the protection that keeps the object, if it has one.
	Until time.Time
	// Transient marks an Unknown that a read already under way will settle. It is not worth reporting.
	Transient bool
	// Recheck, unless 0, is when to read the reason's cause again, since no watch may announce its end.
	Recheck time.Duration
	// WaitsOn is all that could change a verdict that keeps a due object, but for time and the object itself.
	WaitsOn []Dependency
}

// Guarded reports whether the reason protects the object, and so is not one that passes by itself.
func (r Reason) Guarded() bool {
	return r == Protected || r == ProtectedNamespace || r == ProtectedResource || r == ProtectedDependent || r == ForeignOwner || r == InUse
}

// Halts reports whether the reason keeps every object alike.
func (r Reason) Halts() bool { return r == Paused || r == ClockSkew }

// IsDue reports whether the verdict has a deadline, and that has come.
func (v Verdict) IsDue(now time.Time) bool { return !v.Deadline.IsZero() && !v.Deadline.After(now) }

// Deletes reports whether the object is to be deleted now.
func (v Verdict) Deletes() bool { return v.Reason == Expired }
