package decide

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Lookup tells a Decider what it needs to know of other objects. It answers from memory.
type Lookup interface {
	// Facts is for a deletion with that propagation.
	Facts(*Record, metav1.DeletionPropagation) Facts
	// Inherited is the zero Veto unless the record's TTL is, or may be, a copy of that of its workload.
	Inherited(*Record) Veto
	// Namespace returns the last known state of a Namespace, or nil.
	Namespace(name string) *Record
	// InForce reports whether the rule runs, and its policy has not been seen to change or go.
	InForce(*Rule) bool
	Standing(*Rule) Standing
	// Filtered applies Kyverno's resourceFilters, for the label's rule or one of Kyverno's formats.
	Filtered(*Rule, Key) Veto
}

// Breakers tells a Decider what the policies' status holds.
type Breakers interface {
	// TakenOver reports whether this process has read the status that the policy's last runner left.
	TakenOver(*Rule) bool
	Tripped(*Rule) bool
}

// Standing is how well a policy and its objects are known.
type Standing struct {
	// PoliciesStale says why an edit of the policy might go unseen.
	PoliciesStale string
	// Complete is set while every object has been evaluated and is being watched.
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
	Namespace *Record
	// NamespaceOutOfSight is set if lapse runs on Roles that do not show it the Namespace, and so does without.
	NamespaceOutOfSight bool
	// NamespacesStale says why Namespaces are not known to be current.
	NamespacesStale string
	// Related holds the refusals that rest on what would go with the object or uses it, or on not knowing that.
	Related []Veto
}

// vetoes applies the guards that concern other objects. Lasting reasons come first, so that the reason does not flap.
func (f Facts) vetoes(record *Record) (found vetoes) {
	if f.Namespace != nil && f.Namespace.CoversContents() {
		found.add(Protected, "its Namespace "+f.Namespace.traits.Value().protection.describe())
	}
	found = append(found, f.Related...)
	if f.MissingRight != "" {
		found.add(Forbidden, f.MissingRight)
	}
	if f.Halt.Reason != "" {
		found = append(found, f.Halt)
	}
	if f.NamespacesStale != "" {
		found.add(Unknown, f.NamespacesStale)
	}
	if !f.Synced {
		found = append(found, Veto{Reason: Unknown, Detail: "protections are still being read", Brief: true})
	} else if record.resource.Namespaced && f.Namespace == nil && !f.NamespaceOutOfSight {
		found.add(Unknown, "its Namespace has not been seen")
	}
	slices.SortStableFunc(found, func(a, b Veto) int { return a.transience() - b.transience() })
	return found
}

func (v Veto) transience() int {
	switch {
	case v.Brief:
		return 2
	case v.Reason == Unknown:
		return 1
	default:
		return 0
	}
}
