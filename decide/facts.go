package decide

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Lookup tells a Decider what it needs to know of other objects. It answers from memory.
type Lookup interface {
	// Facts is for a deletion with that propagation.
	Facts(*Record, metav1.DeletionPropagation) Facts
	// Inherited is the zero Veto unless the record's TTL is, or may be, a copy of that of its workload.
	Inherited(*Record) Veto
	// Release returns the last reading of that version of a release, or nil.
	Release(*Record) *Release
	// Namespace returns the last known state of a Namespace, or nil.
	Namespace(name string) *Namespace
	// RenewedInside returns when the members of a Namespace have renewed it, or zero. A Veto says that this is not known.
	RenewedInside(namespace *Record) (time.Time, Veto)
	// InForce reports whether the rule runs, and its policy has not been seen to change or go.
	InForce(*Rule) bool
	// RuleState speaks for the objects of one namespace or, if that is empty, for the cluster-scoped ones.
	RuleState(rule *Rule, namespace string) RuleState
	// Filtered applies Kyverno's resourceFilters, for a rule that heeds some.
	Filtered(*Rule, Key) Veto
}

// Breakers tells a Decider what the policies' status holds.
type Breakers interface {
	// TakenOver reports whether this process has read the status that the policy's last runner left.
	TakenOver(*Rule) bool
	Tripped(*Rule) bool
}

// RuleState is how well a policy and its objects are known.
type RuleState struct {
	// StaleReason says why an edit of the policy might go unseen.
	StaleReason string
	// Complete is set while every object has been evaluated and is being watched, as are those that the rule Follows.
	Complete bool
	// Problem says why not, unless a read under way will settle it.
	Problem string
	// Throttled is set while the policies of its namespace take more than their share of the CPU, and so wait.
	Throttled bool
}

// Facts is what the rest of the cluster means for one object. The zero Facts keeps it.
// Each string is empty when there is nothing to say, and otherwise fit to show to people.
type Facts struct {
	// Synced is set once every watch that started along with the right to delete this object has reported or failed.
	Synced bool
	// Halt is what keeps every object now.
	Halt Veto
	// MissingRight says which right lapse lacks to delete the object.
	MissingRight string
	// Namespace is the last known state of the object's Namespace, nil if there is none.
	Namespace *Namespace
	// NamespaceOutOfSight is set if lapse runs on Roles that do not show it the Namespace, and so does without.
	NamespaceOutOfSight bool
	// NamespacesStale says why Namespaces are not known to be current.
	NamespacesStale string
	// Related holds the refusals that rest on what would go with the object or uses it, or on not knowing that.
	Related []Veto
}

// vetoes applies the guards that concern other objects.
func (f Facts) vetoes(record *Record) (found vetoes) {
	if f.Namespace.CoversContents() {
		veto := f.Namespace.protectedVeto("its Namespace")
		veto.On = OnNamespace(record.Key().Namespace())
		found = append(found, veto)
	}
	found = append(found, f.Related...)
	if f.MissingRight != "" {
		found = append(found, Veto{Reason: Forbidden, Detail: f.MissingRight, On: OnRights})
	}
	if f.Halt.Reason != "" {
		found = append(found, f.Halt)
	}
	if f.NamespacesStale != "" {
		found.add(Unknown, f.NamespacesStale)
	}
	if !f.Synced {
		found = append(found, Veto{Reason: Unknown, Detail: "protections are still being read", Transient: true})
	} else if record.resource().Namespaced && f.Namespace == nil && !f.NamespaceOutOfSight {
		found = append(found, Veto{Reason: Unknown, Detail: "its Namespace has not been seen", On: OnNamespace(record.Key().Namespace())})
	}
	found.sort()
	return found
}

func (v Veto) transience() int {
	switch {
	case v.Transient:
		return 2
	case v.Reason == Unknown:
		return 1
	default:
		return 0
	}
}

// AsIfRunning has each policy's rule judged as if it were in force, with all its objects read. It is for previews.
type AsIfRunning struct{ Lookup }

// InForce implements Lookup.
func (AsIfRunning) InForce(*Rule) bool { return true }

// RuleState implements Lookup.
func (AsIfRunning) RuleState(*Rule, string) RuleState { return RuleState{Complete: true} }

// TrippedRules is the Breakers of a preview.
type TrippedRules map[*Rule]bool

// TakenOver implements Breakers.
func (TrippedRules) TakenOver(*Rule) bool { return true }

// Tripped implements Breakers.
func (t TrippedRules) Tripped(rule *Rule) bool { return t[rule] }
