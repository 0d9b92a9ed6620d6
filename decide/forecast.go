package decide

import (
	"slices"
	"time"
)

// Forecast returns the verdict that ends the object's wait if nothing changes: the first that deletes it, or else the
// one that stands after the last deadline.
func (d *Decider) Forecast(records []*Record, now time.Time) Verdict {
	present := d.Judge(records, now)
	verdict := present
	for !verdict.Deletes() && !verdict.Next.IsZero() {
		verdict = d.Judge(records, verdict.Next)
	}
	if verdict.Deadline.IsZero() && !verdict.Reason.Guarded() && !present.Until.IsZero() { // nothing follows from the end of its protection
		return present
	}
	return verdict
}

// Claim returns what the one rule of a record makes of it at its deadline, whatever the guards say.
func (d *Decider) Claim(record *Record, now time.Time) Verdict {
	verdict := Verdict{Reason: NotMatched, Record: record}
	d.claims(record, now, func(claim Verdict) { verdict = d.withhold(claim, Latest(now, claim.Deadline)) })
	return verdict
}

// Vetoes returns that of every guard that would keep the object, were it due now under the rule, which may be nil.
// A verdict names only the first.
func (d *Decider) Vetoes(record *Record, rule *Rule, now time.Time) []Veto {
	found := append(d.Guards.ownVetoes(record, rule), d.Lookup.Facts(record, Propagation(rule, record)).vetoes(record)...)
	if record.resource().IsReleases() {
		found = append(found, d.releaseVetoes(d.Lookup.Release(record), rule)...)
	}
	return slices.DeleteFunc(found, func(veto Veto) bool { return !veto.standsAt(now) })
}
