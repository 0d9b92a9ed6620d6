// Package decide says what becomes of an object: object, rules and the time go in, and a verdict with its reason comes out.
// It does no I/O and reads no clock. It also owns the values that the other packages share.
package decide

import "time"

// Decider judges records. It is safe for concurrent use.
type Decider struct {
	Rules  []*Rule
	Guards *Guards
	Lookup Lookup
	DryRun bool
}

// Deadline returns the time at which the record next needs a verdict, whatever the guards then say.
// It is zero when no rule names a time.
func (d *Decider) Deadline(record *Record) time.Time {
	return d.earliest(record).Deadline
}

// Judge returns the verdict on the record at the given time.
func (d *Decider) Judge(record *Record, now time.Time) Verdict {
	verdict := d.earliest(record)
	veto := d.Guards.ownVeto(record)
	if veto.reason == "" && verdict.Reason == NotYetDue {
		veto = d.Lookup.Facts(record).veto(record)
	}
	switch {
	case veto.reason != "":
		verdict.Reason, verdict.Detail, verdict.Brief = veto.reason, veto.detail, veto.brief
	case verdict.Reason != NotYetDue || now.Before(verdict.Deadline):
	case d.DryRun:
		verdict.Reason, verdict.Detail = DryRun, "it would be deleted without --dry-run"
	default:
		verdict.Reason = Expired
	}
	return verdict
}

// earliest picks the first deadline among the rules that apply. When none does, the first rule that says more than
// NotMatched gives the reason.
func (d *Decider) earliest(record *Record) Verdict {
	best := Verdict{Reason: NotMatched}
	for _, rule := range d.Rules {
		verdict := rule.apply(record)
		verdict.Rule = rule
		applies := verdict.Reason == NotYetDue
		if applies && (best.Reason != NotYetDue || verdict.Deadline.Before(best.Deadline)) ||
			best.Reason == NotMatched && verdict.Reason != NotMatched {
			best = verdict
		}
	}
	return best
}
