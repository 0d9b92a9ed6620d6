package decide

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Mark is what it takes to tell whether the start of an object's durations has changed. Times are Unix milliseconds.
type Mark struct {
	TTL     string `json:"ttl,omitempty"`
	Renewed int64  `json:"renewed,omitempty"`
	// Changed is the time of the change from which a duration counts, if one does.
	Changed int64 `json:"changed,omitempty"`
}

// Mark returns the zero Mark if the object's own metadata would tell a later process all of it.
func (r *Record) Mark() Mark {
	rare := r.rare()
	if rare.renewed.IsZero() && rare.changed.IsZero() {
		return Mark{}
	}
	return Mark{r.TTL(), millis(rare.renewed), millis(rare.changed)}
}

func millis(at time.Time) int64 {
	if at.IsZero() {
		return 0
	}
	return at.UnixMilli()
}

// Sighting is what is known of an object's past when a version of it arrives.
type Sighting struct {
	// Previous is the last record of that name from the same watch, or nil.
	Previous *Record
	// Remembered is what an earlier process has stored of the object.
	Remembered Mark
	// Live is set if the version comes from a watch that would have shown an earlier one with the label.
	Live bool
	// ManagedFields is called only for an object that is overdue.
	ManagedFields func() []metav1.ManagedFieldsEntry
	Now           time.Time
}

// Following returns the record with each duration that a change has made overdue counting from that change.
//
// People label yesterday's Pod "2h" and mean two hours from now, and a rollback brings back an old renewal.
func (g *Guards) Following(seen Sighting, record *Record) *Record {
	previous, now := seen.Previous, seen.Now.Round(0)
	if previous != nil && previous.UID() != record.UID() {
		previous = nil
	}
	if first := record.firstDuration(); first.IsZero() || first.After(now) {
		return record
	}
	sameStart := func(ttl string, renewed int64) bool {
		return renewed == millis(record.rare().renewed) && (record.FromPolicies() || ttl == record.TTL())
	}
	known := record
	switch remembered := seen.Remembered; {
	case previous != nil && !sameStart(previous.TTL(), millis(previous.rare().renewed)):
		return g.countFrom(record, now)
	case previous != nil:
		if known = g.countFrom(record, previous.rare().changed); !record.matchesMoreThan(previous) {
			return known
		}
	case remembered.Renewed != 0 && record.rare().renewed.IsZero(): // a removal leaves no time in managedFields
		return g.countFrom(record, now)
	case remembered.Changed != 0 && !seen.Live && sameStart(remembered.TTL, remembered.Renewed):
		known = g.countFrom(record, time.UnixMilli(remembered.Changed))
	}
	if first := known.firstDuration(); !first.After(now) {
		if written := seen.lastWrite(record, now); written.After(first) {
			return g.countFrom(record, written)
		}
	}
	return known
}

// lastWrite returns a time by which all that the record's durations rest on had been written, or zero.
func (s Sighting) lastWrite(record *Record, now time.Time) (last time.Time) {
	var labels []string
	for rule := range record.Rules() {
		requirements, _ := rule.Selector.Requirements()
		for _, requirement := range requirements {
			labels = append(labels, requirement.Key())
		}
	}
	if !record.FromPolicies() {
		labels = []string{TTLLabel}
	}
	entries, renewed := s.ManagedFields(), !record.rare().renewed.IsZero()
	// The API server tracks no change to an object that was made with no field, so nothing says when its label came.
	if len(entries) == 0 && len(labels) > 0 {
		return now
	}
	for _, entry := range entries {
		owned := fieldsOf(entry)
		// That command writes a renewal with each duration, and "kubectl replace" drops one without owning it.
		if !renewed && entry.Manager == CommandManager && owned.label(TTLLabel) && record.traits.Value().ttl.kind == ttlDuration {
			return now
		}
		concerned := slices.ContainsFunc(labels, owned.label) || owned.annotation(RenewedAtAnnotation) || !renewed && entry.Manager == "kubectl-replace"
		if concerned && entry.Time != nil && entry.Time.After(record.Created()) {
			last = latest(last, entry.Time.Add(time.Second)) // it has whole seconds
		}
	}
	if last.After(now) {
		return now
	}
	return last
}

// firstDuration returns the earliest of the record's deadlines that a duration other than 0 gives, or zero.
func (r *Record) firstDuration() (first time.Time) {
	if traits := r.traits.Value(); !r.FromPolicies() && traits.ttl.kind == ttlDuration && traits.ttl.value > 0 && !traits.inherited {
		return latest(r.labelDeadline(), r.rare().graceEnd)
	}
	for each := r.results; each != nil; each = each.next {
		if each.counts() {
			first = earliest(first, time.UnixMilli(each.deadline))
		}
	}
	return first
}

func (r *result) counts() bool { return r.rule.After > 0 && r.deadline != 0 }

// matchesMoreThan reports whether a policy with a duration has come to match the object.
func (r *Record) matchesMoreThan(previous *Record) bool {
	for each := r.results; each != nil; each = each.next {
		if each.counts() && !previous.MatchedBy(each.rule) {
			return true
		}
	}
	return false
}

// MatchedBy reports whether the rule's policy, in any generation, has matched the object.
func (r *Record) MatchedBy(rule *Rule) bool {
	for each := r.results; each != nil; each = each.next {
		if each.rule.Policy.UID() == rule.Policy.UID() && each.finding.Value().reason != NotMatched {
			return true
		}
	}
	return false
}

// countFrom moves the deadlines that had passed at the time of a change, which may be zero for none.
func (g *Guards) countFrom(record *Record, changed time.Time) *Record {
	if changed.Before(record.firstDuration()) {
		return record
	}
	changed = changed.Add(time.Millisecond - 1).Truncate(time.Millisecond)
	moved, rare := *record, record.rare()
	if !record.FromPolicies() {
		rare.changed, rare.graceEnd = changed, changed.Add(max(time.Duration(record.traits.Value().ttl.value), g.RelabelGrace))
	}
	for link := &moved.results; *link != nil; link = &(*link).next {
		*link = new(**link)
		// What is older than a policy has moved none of its deadlines.
		if each := *link; each.counts() && each.deadline <= changed.UnixMilli() && changed.After(each.rule.Policy.Created()) {
			rare.changed, each.deadline = changed, changed.Add(max(each.rule.After, g.RelabelGrace)).UnixMilli()
		}
	}
	if rare.changed.IsZero() {
		return record
	}
	moved.extras = &rare
	return &moved
}
