package decide

import (
	"hash/maphash"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// creationLag is the age up to which the first version that a watch brings may be that of the object's creation.
const creationLag = 5 * time.Second

// Mark is what it takes to tell whether the start of an object's durations has changed. Times are Unix milliseconds.
type Mark struct {
	TTL     string `json:"ttl,omitempty"`
	Renewed int64  `json:"renewed,omitempty"`
	// Changed is the time of the change from which a duration counts, if one does.
	Changed int64 `json:"changed,omitempty"`
	// Capped is set if a policy's cap has cut that duration short.
	Capped bool `json:"capped,omitempty"`
	// Inherited is set for a claim whose TTL is, or was until Changed, a copy of that of its workload.
	Inherited bool `json:"inherited,omitempty"`
}

// Mark returns the zero Mark if the object's own metadata would tell a later process all of it.
func (r *Record) Mark() Mark {
	rare := r.rare()
	if rare.renewed.IsZero() && rare.changed.IsZero() {
		return Mark{}
	}
	return Mark{TTL: r.TTL(), Renewed: millis(rare.renewed), Changed: millis(rare.changed), Capped: rare.capped}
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
	// Live is set if the version comes as a change, and not in a list.
	Live bool
	// ManagedFields is called only for an object that is overdue.
	ManagedFields func() []metav1.ManagedFieldsEntry
	Now           time.Time
}

// Following returns the record with each duration that a change has made overdue counting from that change.
//
// People label yesterday's Pod "2h" and mean two hours from now, and a rollback brings back an old renewal.
func (g *Guards) Following(seen Sighting, record *Record) *Record {
	if seen.Previous != nil && seen.Previous.UID() != record.UID() {
		seen.Previous = nil
	}
	return seen.withinCaps(record, g.graced(seen, record))
}

func (g *Guards) graced(seen Sighting, record *Record) *Record {
	previous, now := seen.Previous, seen.Now.Round(0)
	if first := record.firstDuration(); first.IsZero() || first.After(now) {
		return record
	}
	sameStart := func(ttl string, renewed int64) bool {
		return renewed == millis(record.rare().renewed) && (record.FromPolicies() || ttl == record.TTL())
	}
	known := record
	switch remembered := seen.Remembered; {
	case previous != nil && (!sameStart(previous.TTL(), millis(previous.rare().renewed)) || record.relabelledSince(previous)):
		return g.countFrom(record, now)
	case previous == nil && seen.Live && now.Sub(record.Created()) > creationLag: // this version has brought it under the rule
		return g.countFrom(record, now)
	case previous != nil && !record.matchesMoreThan(previous):
		return g.countFrom(record, previous.rare().changed)
	case remembered.Renewed != 0 && record.rare().renewed.IsZero(): // a removal leaves no time in managedFields
		return g.countFrom(record, now)
	case previous != nil && previous.rare().changed.UnixMilli() > remembered.Changed:
		known = g.countFrom(record, previous.rare().changed)
	case remembered.Changed != 0 && sameStart(remembered.TTL, remembered.Renewed):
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
	var anyWrite time.Time
	owners := 0
	for _, entry := range entries {
		owned := fieldsOf(entry)
		// That command writes a renewal with each duration, and "kubectl replace" drops one without owning it.
		if !renewed && entry.Manager == CommandManager && owned.label(TTLLabel) && record.traits.Value().ttl.kind == ttlDuration {
			return now
		}
		var written time.Time
		if entry.Time != nil && entry.Time.After(record.Created()) {
			written = entry.Time.Add(time.Second) // it has whole seconds
		}
		ownsLabel := slices.ContainsFunc(labels, owned.label)
		if ownsLabel {
			owners++
		}
		if ownsLabel || owned.annotation(RenewedAtAnnotation) || !renewed && entry.Manager == "kubectl-replace" {
			last = Latest(last, written)
		}
		if entry.Subresource == "" {
			anyWrite = Latest(anyWrite, written)
		}
	}
	if owners == 0 && len(labels) > 0 { // a mutating webhook has added it, to anyone's write
		last = Latest(last, anyWrite)
	}
	if last.After(now) {
		return now
	}
	return last
}

// firstDuration returns the earliest of the record's deadlines that a duration other than 0 gives, or zero.
func (r *Record) firstDuration() (first time.Time) {
	if traits := r.traits.Value(); !r.FromPolicies() && traits.ttl.kind == ttlDuration && traits.ttl.value > 0 && !traits.inherited {
		return Latest(r.labelDeadline(), r.rare().graceEnd)
	}
	for each := r.results; each != nil; each = each.next {
		if each.counts() {
			first = Earliest(first, time.UnixMilli(each.deadline))
		}
	}
	return first
}

func (r *result) counts() bool { return r.rule.After > 0 && r.deadline != 0 }

// relabelledSince reports whether a copied TTL has become the object's own, or a change to its labels or those of its
// Namespace has made a policy's duration apply.
func (r *Record) relabelledSince(previous *Record) bool {
	for each := r.results; each != nil; each = each.next {
		if before := previous.resultBefore(each.rule); each.counts() && before != nil && before.deadline == 0 && before.labels != each.labels &&
			before.finding.Value().reason != Unknown {
			return true
		}
	}
	return !r.FromPolicies() && previous.traits.Value().inherited
}

// resultBefore returns that of the rule or, as an edit may have come since, of one that it succeeds. r may be nil.
func (r *Record) resultBefore(rule *Rule) *result {
	if r == nil {
		return nil
	}
	before := r.results
	for before != nil && before.rule != rule && !rule.Succeeds(before.rule) {
		before = before.next
	}
	return before
}

var digestSeed = maphash.MakeSeed()

// digestOf is the same for equal sets of labels, within one process.
func digestOf(labels map[string]string) (digest uint32) {
	for key, value := range labels {
		digest += uint32(maphash.Comparable(digestSeed, [2]string{key, value}))
	}
	return digest
}

// Grace returns how long the TTL label gives the object after a change. It is 0 for an instant, and for 0.
func (g *Guards) Grace(record *Record) time.Duration {
	if ttl := record.traits.Value().ttl; ttl.kind == ttlDuration && ttl.value > 0 {
		return max(time.Duration(ttl.value), g.RelabelGrace)
	}
	return 0
}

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
		rare.changed, rare.graceEnd = changed, changed.Add(g.Grace(record))
	}
	for link := &moved.results; *link != nil; link = &(*link).next {
		*link = new(**link)
		if g.countResultFrom(*link, changed) {
			rare.changed = changed
		}
	}
	if rare.changed.IsZero() {
		return record
	}
	moved.extras = &rare
	return &moved
}

// countResultFrom reports whether it has moved the deadline. What is older than a policy moves none of its deadlines.
func (g *Guards) countResultFrom(held *result, changed time.Time) bool {
	moves := held.counts() && held.deadline <= changed.UnixMilli() && changed.After(held.rule.Policy.Created())
	if moves {
		held.deadline = changed.Add(max(held.rule.After, g.RelabelGrace)).UnixMilli()
	}
	return moves
}
