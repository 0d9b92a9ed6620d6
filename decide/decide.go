// Package decide says what becomes of an object: object, rules and the time go in, and a verdict with its reason comes out.
// It does no I/O and reads no clock. It also owns the values that the other packages share.
package decide

import (
	"cmp"
	"slices"
	"time"
)

// Decider judges objects. It is safe for concurrent use.
//
// An object can have several records, one from each watch that sees it, and they need not be of the same version.
// A verdict rests on one of them alone, whose version the DELETE then pins.
type Decider struct {
	Label    *Rule
	Guards   *Guards
	Lookup   Lookup
	Breakers Breakers
	// Relations may be nil while no rule Relates.
	Relations Relations
	DryRun    bool
}

// Deadline returns the time at which the object next needs a verdict, whatever the guards then say.
// It is zero, and the rule nil, when no rule names a time.
func (d *Decider) Deadline(records []*Record, now time.Time) (deadline time.Time, rule *Rule) {
	for _, record := range records {
		d.claims(record, now, func(claim Verdict) {
			if first := Earliest(deadline, claim.Deadline); !first.Equal(deadline) {
				deadline, rule = first, claim.Rule
			}
		})
	}
	return deadline, rule
}

// Judge returns the verdict on the object at the given time. With no records, that is the zero Verdict.
func (d *Decider) Judge(records []*Record, now time.Time) Verdict {
	if len(records) == 0 {
		return Verdict{}
	}
	best := Verdict{Reason: NotMatched, Record: records[0]}
	var next time.Time
	// These are of every rule, since any of them could come to delete the object.
	var waitsOn []Dependency
	var recheck time.Duration
	for _, record := range records {
		d.claims(record, now, func(claim Verdict) {
			if claim.Deadline.After(now) {
				next = Earliest(next, claim.Deadline)
			}
			claim = d.withhold(claim, now)
			next, waitsOn, recheck = Earliest(next, claim.Next), append(waitsOn, claim.WaitsOn...), cmp.Or(recheck, claim.Recheck)
			if cmp.Or(claim.rank(now)-best.rank(now), claim.Deadline.Compare(best.Deadline)) < 0 {
				best = claim
			}
		})
	}
	if best.Next, best.WaitsOn = next, waitsOn; best.Reason != NotYetDue {
		best.Recheck = recheck
	}
	if best = d.guard(best, now); best.Reason == Forbidden && !best.Record.FromPolicies() && len(records) > 1 {
		// A policy can have a right that the label has not.
		others := d.Judge(slices.DeleteFunc(slices.Clone(records), func(record *Record) bool { return !record.FromPolicies() }), now)
		if others.Reason != NotMatched && !others.Deadline.IsZero() {
			others.Next, others.WaitsOn = Earliest(others.Next, best.Next), append(others.WaitsOn, best.WaitsOn...)
			return others
		}
	}
	return best
}

// JudgeEach yields the verdict that each rule would give if it were the only one.
func (d *Decider) JudgeEach(record *Record, now time.Time, yield func(Verdict)) {
	d.claims(record, now, func(claim Verdict) {
		if claim.Reason == NotYetDue {
			claim = d.guard(d.withhold(claim, now), now)
		}
		yield(claim)
	})
}

// claims yields what each rule that matches says of the record: NotYetDue if it applies, and else why not.
// A result whose stamps are out of date says nothing.
func (d *Decider) claims(record *Record, now time.Time, yield func(Verdict)) {
	if !record.FromPolicies() {
		if claim := applyLabel(record); claim.Reason != NotMatched {
			claim.Rule, claim.Record = d.Label, record
			yield(awaitHelm(claim))
		}
		return
	}
	namespace := d.Lookup.Namespace(record.Key().Namespace())
	for each := record.results; each != nil; each = each.next {
		if claim := each.verdict(); claim.Reason != NotMatched && d.Lookup.InForce(each.rule) && !each.stale(namespace, now) {
			if claim.Record = record; each.rule.Relates() {
				claim = d.relate(claim)
			}
			yield(awaitHelm(d.renewInside(claim)))
		}
	}
}

// withhold applies the reasons that take a rule out once its deadline has come.
func (d *Decider) withhold(claim Verdict, now time.Time) Verdict {
	rule := claim.Rule
	if claim.Reason != NotYetDue || claim.Deadline.After(now) {
		return claim
	}
	if rule.Filters != NoFilters {
		if veto := d.Lookup.Filtered(rule, claim.Record.Key()); veto.Reason != "" {
			return claim.vetoed(veto)
		}
	}
	if claim.Record.resource().IsReleases() {
		claim.Release = d.Lookup.Release(claim.Record)
		var held bool
		if claim, held = claim.heldBy(d.releaseVetoes(claim.Release, rule), now); held {
			return claim
		}
	}
	if claim.RenewableInside() {
		if _, veto := d.Lookup.RenewedInside(claim.Record); veto.Reason != "" {
			return claim.vetoed(veto)
		}
	}
	if rule.Policy == nil {
		if veto := d.Lookup.Inherited(claim.Record); veto.Reason != "" {
			return claim.vetoed(veto)
		}
		return claim
	}
	veto := Veto{Reason: Unknown}
	switch state := d.Lookup.RuleState(rule, claim.Record.Key().Namespace()); {
	case rule.DryRun:
		return claim.vetoed(Veto{Reason: DryRun, Detail: "it would be deleted if the policy were not a dry run"})
	case !d.Breakers.TakenOver(rule):
		veto.Detail, veto.Transient = cmp.Or(state.StaleReason, "the policy's status is being read"), true
	case d.Breakers.Tripped(rule):
		veto.Reason, veto.Detail = LimitReached, "the policy has reached its limit: see its status"
	case state.StaleReason != "":
		veto.Detail = state.StaleReason
	case rule.Relates() && !state.Complete:
		veto.Detail, veto.Transient = cmp.Or(state.Problem, "what its deadline rests on is still being read"), state.Problem == ""
	case rule.Limits.MaxDeletes > 0 && !state.Complete:
		veto.Detail, veto.Transient = "the policy's limit cannot be checked: "+cmp.Or(state.Problem, "its objects are still being read"), state.Problem == ""
	default:
		return claim
	}
	veto.On = OnPolicy(rule)
	return claim.vetoed(veto)
}

// rank orders the claims on one object; the lowest gives the verdict.
func (v Verdict) rank(now time.Time) int {
	applies, due := v.Reason == NotYetDue, v.IsDue(now)
	switch {
	case due && applies && v.Rule.outlivesRenewals() && v.Record.traits.Value().unreadableRenewal != "": // no other rule passes that guard
		return -1
	case due && applies && v.Rule.Limits == Limits{}: // one rule's limits must not hold up another
		return 0
	case due && applies:
		return 1
	case due && v.Reason == Unknown: // its end is announced, so it is the reason to wait under
		return 2
	case due:
		return 3
	case applies:
		return 4
	case v.Reason != NotMatched:
		return 5
	default:
		return 6
	}
}

// guard turns the winning claim into the verdict.
func (d *Decider) guard(verdict Verdict, now time.Time) Verdict {
	record := verdict.Record
	verdict, held := verdict.heldBy(d.Guards.ownVetoes(record, verdict.Rule), now)
	if !held && (verdict.Reason == NotYetDue || verdict.Reason == DryRun || verdict.Reason == Unknown) {
		verdict.Propagation = Propagation(verdict.Rule, record)
		verdict, held = verdict.heldBy(d.Lookup.Facts(record, verdict.Propagation).vetoes(record), now)
	}
	switch {
	case held:
	case verdict.Reason != NotYetDue || verdict.Deadline.IsZero() || now.Before(verdict.Deadline):
	case d.DryRun:
		verdict.Reason, verdict.Detail = DryRun, "it would be deleted without --dry-run"
	default:
		verdict.Reason = Expired
	}
	return verdict
}

func (v Verdict) vetoed(veto Veto) Verdict {
	v.Reason, v.Detail, v.Transient, v.Recheck, v.Until = veto.Reason, veto.Detail, veto.Transient, veto.Recheck, veto.Until
	if veto.On != "" {
		v.WaitsOn = append(v.WaitsOn, veto.On)
	}
	if veto.Reason == Unknown {
		v.WaitsOn = append(v.WaitsOn, OnWatches)
	}
	return v
}
