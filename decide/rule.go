package decide

// Rule gives objects deadlines. Every source of deadlines is a Rule, and all of them pass the same guards.
type Rule struct {
	// Name stands for the rule in audit lines and metric labels.
	Name string
	// apply returns NotYetDue with the deadline, or the reason why the rule does not apply. It knows no guard and no clock.
	apply func(*Record) Verdict
}

// LabelRule returns the rule that serves the TTL label.
func LabelRule() *Rule {
	return &Rule{Name: "ttl-label", apply: applyLabel}
}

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
		return Verdict{Reason: InvalidTTL, Detail: traits.ttl.problem}
	}
	deadline := record.labelDeadline()
	if grace := record.rare().graceEnd; grace.After(deadline) {
		deadline = grace
	}
	return Verdict{Reason: NotYetDue, Deadline: deadline, Propagation: traits.propagation}
}
