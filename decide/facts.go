package decide

// Lookup tells a Decider what it needs to know of other objects. It answers from memory.
type Lookup interface {
	Facts(*Record) Facts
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
	// Dependent names a protected object that the deletion would cascade to.
	Dependent string
	// OwnersPending is set while a chain of owners that could lead to this object is being read.
	OwnersPending bool
	// UnreadableOwner says which link of such a chain cannot be read.
	UnreadableOwner string
	// Uncovered says which resource may hold protected objects that lapse has not seen.
	Uncovered string
}

// vetoes applies the guards that concern other objects. Lasting reasons come first, so that the reason does not flap.
func (f Facts) vetoes(record *Record) (found vetoes) {
	resource := record.resource
	if f.Namespace != nil && f.Namespace.CoversContents() {
		found.add(Protected, "its Namespace "+f.Namespace.traits.Value().protection.describe())
	}
	if f.Dependent != "" {
		found.add(ProtectedDependent, "deleting it would delete the protected "+f.Dependent)
	}
	if f.MissingRight != "" {
		found.add(Forbidden, f.MissingRight)
	}
	if f.Halt.Reason != "" {
		found.add(f.Halt.Reason, f.Halt.Detail)
	}
	if !f.Synced {
		found.addBrief("protections are still being read")
	}
	if f.NamespacesStale != "" {
		found.add(Unknown, f.NamespacesStale)
	}
	if resource.Namespaced && f.Namespace == nil && !f.NamespaceOutOfSight {
		found.add(Unknown, "its Namespace has not been seen")
	}
	if f.Uncovered != "" && (resource.IsNamespaces() || resource.IsDefinitions()) {
		found.add(Unknown, "it may hold a protected object: "+f.Uncovered)
	}
	if f.UnreadableOwner != "" && resource.UsuallyOwns() {
		found.add(Unknown, "it may be an indirect owner of a protected object: "+f.UnreadableOwner)
	}
	if f.OwnersPending {
		found.addBrief("the owners of a protected object are still being read")
	}
	return found
}
