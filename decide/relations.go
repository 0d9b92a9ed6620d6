package decide

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Origin says which event among other objects restarts a rule's duration.
type Origin uint8

// The values of Origin.
const (
	FromObject       Origin = iota // none: the object itself says when its duration starts
	FromUnused                     // the end of its last use
	FromLastDeployed               // the last rollout in it, which is a Namespace
)

// Relations tells a Decider how an object stands among others. It answers from memory. A Veto leaves the object without
// a deadline under that rule, and its end is announced as a change to the object.
type Relations interface {
	// Start returns the time of the rule's Origin, or zero if there has been no such event.
	Start(*Record, *Rule) (time.Time, Veto)
	// Displaced returns when newer objects took the record's place in its group, or zero if it never had one.
	Displaced(*Record, *Rule) (time.Time, Veto)
}

// Relates reports whether the rule's deadlines rest on other objects, which watches follow.
func (r *Rule) Relates() bool { return r.From != FromObject || r.KeepNewest > 0 }

// Lineage is the same for the rules of one policy that differ only in when, and how fast, they delete.
type Lineage struct {
	policy types.UID
	basis  string
}

// Lineage returns that of a policy's rule.
func (r *Rule) Lineage() Lineage { return Lineage{r.Policy.UID(), r.Basis} }

// Finding is what a rule has made of one version of an object, before any other object is considered.
type Finding struct {
	// Reason is NotYetDue if the rule applies.
	Reason Reason
	// Group and LacksStatus are those of the Outcome.
	Group       string
	LacksStatus bool
}

// Finding has the reason NotMatched if the record has no result of the rule.
func (r *Record) Finding(rule *Rule) Finding {
	found := r.resultOf(rule)
	if found == nil {
		return Finding{Reason: NotMatched}
	}
	value := found.finding.Value()
	return Finding{value.reason, value.group, value.lacksStatus}
}

// TakesPlace reports whether the object can count in a group. One that its own metadata keeps from every rule does not,
// unless that has an end, and nor does a release that is no longer installed.
func (g *Guards) TakesPlace(record *Record) bool {
	return !slices.ContainsFunc(g.ownVetoes(record, nil), func(veto Veto) bool { return veto.Until.IsZero() }) && !record.Uninstalled()
}

// relate moves the deadline of a claim whose rule Relates, or takes it away.
func (d *Decider) relate(claim Verdict) Verdict {
	rule := claim.Rule
	if claim.Reason != NotYetDue {
		claim.Deadline = time.Time{} // it is not known when the refusal would matter
		return claim
	}
	var start, displaced time.Time
	var veto Veto
	if rule.From != FromObject {
		start, veto = d.Relations.Start(claim.Record, rule)
	}
	if veto.Reason == "" && rule.KeepNewest > 0 && d.Guards.TakesPlace(claim.Record) {
		displaced, veto = d.Relations.Displaced(claim.Record, rule)
	}
	if veto.Reason != "" {
		claim.Deadline = time.Time{}
		return claim.vetoed(veto)
	}
	if !start.IsZero() {
		start = start.Add(rule.After)
	}
	claim.Deadline = Latest(claim.Deadline, rule.tickAfter(Latest(start, displaced)))
	return claim
}

// MissingReads says which of the resources that the rule Follows lapse may not watch. It is empty if there is none.
func (r *Rule) MissingReads(granted func(Target) Verbs) string {
	const named = 8
	var missing Rights
	for _, resource := range r.Follows {
		if lacking := VerbsToRead &^ granted(Target{Area: resource.Everywhere()}); lacking != 0 {
			missing = append(missing, Right{Verbs: lacking.Names(), Resource: resource})
		}
	}
	if missing == nil {
		return ""
	}
	text, shown := missing[:min(named, len(missing))].String(), "a use"
	if len(missing) > named {
		text += fmt.Sprintf(", nor %d more resources,", len(missing)-named)
	}
	if r.From == FromLastDeployed {
		shown = "a rollout"
	}
	return fmt.Sprintf(`lapse cannot %s in the whole cluster, so %s could go unseen and the policy waits: set the chart's presets.readEverything, or apply what "lapse rbac -f" prints for the policy`, text, shown)
}
