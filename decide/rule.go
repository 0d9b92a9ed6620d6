package decide

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Rule gives objects deadlines. Every source of deadlines is a Rule, and all of them pass the same guards.
//
// A policy's Rule is immutable and stands for one generation, so its address is the stamp on its results.
// The label's Rule has nothing but a name.
type Rule struct {
	// Name stands for the rule in audit lines and metric labels.
	Name string
	// Policy is the version of the policy object that the rule was made from.
	Policy *Record

	// Evaluate is given only objects of Resources and, unless that is empty, of Namespace.
	Evaluate  func(*Object) Outcome
	Resources []*Resource
	Namespace string
	// Selector holds for every object that the rule matches. Watches may filter by it.
	Selector labels.Selector
	// ReadsBody is set if metadata is not enough.
	ReadsBody bool
	// Scans is set if an outcome can change with time alone, so that it holds only until the next tick.
	Scans bool
	// Kyverno is set for Kyverno's formats. They need no right but list and delete, heed Kyverno's filters, and
	// are not watched at all if they scan.
	Kyverno bool
	// Versions holds the resources whose bodies must be read in another version than the preferred. The rule then scans.
	Versions map[*Resource]string
	// Notes name the parts of the policy that have no effect.
	Notes []string

	// After is the duration that an outcome's expiry counts, or 0 if that is an instant.
	After time.Duration

	// Schedule, if not nil, moves each expiry to the tick after it.
	Schedule Schedule
	// Since is the time after which the first tick that has not been run falls.
	Since time.Time

	Propagation        metav1.DeletionPropagation // empty for Background
	GracePeriodSeconds *int64
	DryRun             bool
	Limits             Limits
}

// Schedule is an endless series of ticks.
type Schedule interface {
	// Next returns the first tick after the time.
	Next(time.Time) time.Time
}

// NoTick is what a Schedule gives once it has no further tick.
func NoTick() time.Time { return time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC) }

// Limits bounds a rule's deletions. A zero field sets no bound.
type Limits struct {
	Rate       int // a second
	MaxDeletes int64
	Per        time.Duration
}

// Outcome is what a policy makes of one version of one object. It knows no guard and no schedule.
type Outcome struct {
	// Reason is NotYetDue if the rule applies.
	Reason Reason
	Detail string
	// Expiry is set if the rule applies, and may be if it nearly does, so that the refusal is recorded at that time.
	Expiry time.Time
	// ReadNamespace is set if another Object.Namespace could give another outcome.
	ReadNamespace bool
}

// LabelRule returns the rule that serves the TTL label.
func LabelRule() *Rule { return &Rule{Name: "ttl-label"} }

// applyLabel returns NotYetDue with the deadline, or the reason why the label does not apply.
func applyLabel(record *Record) Verdict {
	traits := record.traits.Value()
	switch {
	case traits.ttl.kind == ttlAbsent || traits.ttl.kind == ttlNever:
		return Verdict{Reason: NotMatched}
	case traits.inherited:
		return Verdict{
			Reason:   Inherited,
			Detail:   "Kubernetes copied the TTL label to this object, which goes with its source",
			Deadline: record.labelDeadline(),
		}
	case traits.ttl.kind == ttlInvalid:
		return Verdict{Reason: InvalidTTL, Detail: traits.ttlProblem()}
	}
	return Verdict{Reason: NotYetDue, Deadline: latest(record.labelDeadline(), record.rare().graceEnd)}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
