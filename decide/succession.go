package decide

import (
	"slices"
	"time"
)

// Succeeds reports whether the rule's results follow from those of another, with no look at the objects. That is so
// after most edits that leave alone what a policy matches.
func (r *Rule) Succeeds(other *Rule) bool {
	return r.Basis != "" && r.Basis == other.Basis && !r.Scans && !other.Scans &&
		r.Policy.UID() == other.Policy.UID() && slices.Equal(r.Resources, other.Resources)
}

// Inherit returns the record with each result whose rule is not among these passed on to the one that succeeds it, if
// one does. It returns the record itself if there is none. scheduled says whether it has been through OnSchedule.
func (g *Guards) Inherit(record *Record, rules []*Rule, scheduled bool) *Record {
	heirOf := func(rule *Rule) int {
		if slices.Contains(rules, rule) {
			return -1
		}
		return slices.IndexFunc(rules, func(heir *Rule) bool { return heir.Succeeds(rule) })
	}
	var last *result // the results after it are shared
	for each := record.results; each != nil; each = each.next {
		if heirOf(each.rule) >= 0 {
			last = each
		}
	}
	if last == nil {
		return record
	}
	inherited := *record
	for link := &inherited.results; *link != last.next; link = &(*link).next {
		*link = new(**link)
		if i := heirOf((*link).rule); i >= 0 {
			g.passOn(record, *link, rules[i], scheduled)
		}
	}
	return &inherited
}

// passOn changes a result to what the heir would make of the same version.
func (g *Guards) passOn(record *Record, held *result, heir *Rule, scheduled bool) {
	if held.rule = heir; held.deadline == 0 {
		return
	}
	held.deadline = ceilMillis(time.UnixMilli(held.start).Add(heir.After))
	record.renew(held)
	limit := max(held.deadline, millis(heir.Cap(record)))
	if g.countResultFrom(held, record.rare().changed); record.rare().capped && heir.Max > 0 {
		held.deadline = min(held.deadline, limit)
	}
	if scheduled && heir.Schedule != nil {
		held.deadline = heir.Schedule.Next(Latest(time.UnixMilli(held.deadline), heir.Since)).UnixMilli()
	}
}
