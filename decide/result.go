package decide

import (
	"iter"
	"slices"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// result is what a record keeps of one policy's Outcome. A record has a list of them.
type result struct {
	rule      *Rule
	finding   unique.Handle[finding]
	deadline  int64              // Unix milliseconds; 0 for none
	start     int64              // likewise: the outcome's expiry less the rule's After, which nothing moves
	until     int64              // likewise: the tick at which the result of a rule that scans goes stale
	namespace *metav1.ObjectMeta // as the rule saw it
	labels    uint32             // a digest of those that the rule could read, if it has a duration
	next      *result
}

type finding struct {
	reason                     Reason
	detail, group              string
	readNamespace, lacksStatus bool
}

// Evaluate returns the object's record with the results of the policies' rules, which its TTL label has no part in.
// It returns nil if no rule matches the object, nor could after a change to its Namespace.
// The record must pass through OnSchedule before it is judged.
func (g *Guards) Evaluate(object *Object, rules []*Rule) *Record {
	var results *result
	for i, rule := range rules {
		if i > 0 && object.Checkpoint != nil && object.Checkpoint(-1) != nil {
			return nil
		}
		outcome := rule.Evaluate(object)
		if outcome.Reason == NotMatched && !outcome.ReadNamespace {
			continue
		}
		results = &result{rule: rule, finding: unique.Make(finding{outcome.Reason, outcome.Detail, outcome.Group, outcome.ReadNamespace, outcome.LacksStatus}), next: results}
		if !outcome.Expiry.IsZero() {
			results.deadline, results.start = ceilMillis(outcome.Expiry), ceilMillis(outcome.Expiry.Add(-rule.After))
		}
		if outcome.ReadNamespace {
			results.namespace = object.Namespace
		}
		if rule.After > 0 || rule.Basis != "" {
			results.labels = digestOf(object.Meta.Labels) - digestOf(rule.NamespaceParts.labelsOf(results.namespace))
		}
		if rule.Scans {
			results.until = rule.Schedule.Next(object.Now).UnixMilli()
		}
	}
	if results == nil {
		return nil
	}
	record := g.Record(object.Resource, object.Meta)
	record.results = results
	for each := results; each != nil; each = each.next {
		record.renew(each)
	}
	if !object.lookedUp.IsZero() && results.deadline != 0 { // a rule with lookups is evaluated alone
		rare := record.rare()
		rare.lookedUp = object.lookedUp
		record.extras = &rare
	}
	return record
}

func ceilMillis(at time.Time) int64 { return at.Add(time.Millisecond - 1).UnixMilli() }

// OnSchedule moves the expiries of a record from Evaluate to the ticks of their rules.
//
// An object goes at the first tick after both its expiry and the moment it came to match. That moment is what since
// gives, unless previous, the record before this one, was already part of a run.
func (r *Record) OnSchedule(previous *Record, now time.Time, since func(*Rule) time.Time) *Record {
	return r.retimed(func(fresh *result) time.Time {
		floor := since(fresh.rule)
		if previous != nil && previous.UID() == r.UID() {
			if tick := previous.resultOf(fresh.rule).openRun(now); tick != 0 {
				floor = time.UnixMilli(tick - 1)
			}
		}
		return fresh.rule.Schedule.Next(Latest(time.UnixMilli(fresh.deadline), floor))
	})
}

// Deferred returns the record with the ticks that have passed replaced by the next. It is for an object that a guard
// kept at its tick, which must not go at whatever hour the guard's reason ends.
func (r *Record) Deferred(now time.Time) *Record {
	return r.retimed(func(held *result) time.Time {
		return Latest(time.UnixMilli(held.deadline), held.rule.Schedule.Next(now))
	})
}

// HeldUntil returns the record of one rule that scans, with its result good until another tick.
func (r *Record) HeldUntil(tick time.Time) *Record {
	held := *r
	held.results = new(*r.results)
	held.results.until = tick.UnixMilli()
	return &held
}

// Absorbing lets a rule's scan, which began at that time, stand for the ticks that passed during it: the result holds
// until the next. Were a slow scan overtaken by each tick, its run would never be complete.
// It returns r if there is nothing to change.
func (r *Record) Absorbing(rule *Rule, began, next time.Time) *Record {
	if found := r.resultOf(rule); found == nil || found.overtaken(began) || found.until >= next.UnixMilli() {
		return r
	}
	held := *r
	for link := &held.results; *link != nil; link = &(*link).next {
		if *link = new(**link); (*link).rule == rule {
			if (*link).until = next.UnixMilli(); (*link).deadline > began.UnixMilli() { // it is no part of this run
				(*link).deadline = max((*link).deadline, next.UnixMilli())
			}
		}
	}
	return &held
}

// Only returns the record with the results of just those rules. That is nil if none is left, and r if all are.
func (r *Record) Only(rules []*Rule) *Record {
	kept, changed := *r, false
	for link := &kept.results; *link != nil; {
		if slices.Contains(rules, (*link).rule) {
			*link = new(**link)
			link = &(*link).next
		} else {
			*link, changed = (*link).next, true
		}
	}
	switch {
	case kept.results == nil:
		return nil
	case changed:
		return &kept
	default:
		return r
	}
}

// Overtaken yields the rules that have had a tick since they evaluated the object.
func (r *Record) Overtaken(now time.Time) iter.Seq[*Rule] {
	return func(yield func(*Rule) bool) {
		for each := r.results; each != nil; each = each.next {
			if each.overtaken(now) && !yield(each.rule) {
				return
			}
		}
	}
}

// retimed returns a copy with new deadlines for the rules that have a schedule, or r if there are none.
func (r *Record) retimed(deadline func(*result) time.Time) *Record {
	retimed, changed := *r, false
	for link := &retimed.results; *link != nil; link = &(*link).next {
		*link = new(**link)
		if (*link).rule.Schedule != nil && (*link).deadline != 0 {
			(*link).deadline, changed = deadline(*link).UnixMilli(), true
		}
	}
	if !changed {
		return r
	}
	return &retimed
}

// openRun returns the tick of the run that has yet to deal with the object, or 0.
func (r *result) openRun(now time.Time) int64 {
	switch {
	case r == nil:
		return 0
	case r.overtaken(now):
		return r.until
	case r.finding.Value().reason == NotYetDue && r.deadline <= now.UnixMilli():
		return r.deadline
	default:
		return 0
	}
}

func (r *Record) resultOf(rule *Rule) *result {
	found := r.results
	for found != nil && found.rule != rule {
		found = found.next
	}
	return found
}

// Rules returns the rules that the record has results of. It has none if it comes from the watch on the TTL label.
func (r *Record) Rules() iter.Seq[*Rule] {
	return func(yield func(*Rule) bool) {
		for each := r.results; each != nil; each = each.next {
			if !yield(each.rule) {
				return
			}
		}
	}
}

// FromPolicies reports whether the record comes from Evaluate.
func (r *Record) FromPolicies() bool { return r.results != nil }

// DueUnder reports whether the record has a result of the rule whose deadline has come. It is no verdict.
func (r *Record) DueUnder(rule *Rule, now time.Time) bool {
	found := r.resultOf(rule)
	return found != nil && found.deadline != 0 && found.deadline <= now.UnixMilli()
}

// RestsOnNamespace reports whether a change to the object's Namespace would make the record stale.
func (r *Record) RestsOnNamespace() bool {
	for each := r.results; each != nil; each = each.next {
		if each.finding.Value().readNamespace {
			return true
		}
	}
	return false
}

// AwaitsScan reports whether a tick has passed since a rule that scans evaluated the object.
func (r *Record) AwaitsScan(now time.Time) bool {
	for each := r.results; each != nil; each = each.next {
		if each.overtaken(now) {
			return true
		}
	}
	return false
}

func (r *result) overtaken(now time.Time) bool { return r.until != 0 && r.until <= now.UnixMilli() }

// Stale reports whether the object must be evaluated again, because a tick has passed or its Namespace has changed.
func (r *Record) Stale(namespace *Namespace, now time.Time) bool {
	for each := r.results; each != nil; each = each.next {
		if each.stale(namespace, now) {
			return true
		}
	}
	return false
}

func (r *result) stale(namespace *Namespace, now time.Time) bool {
	return r.overtaken(now) || r.finding.Value().readNamespace && !r.rule.NamespaceParts.Same(r.namespace, namespace.Meta())
}

func (r *result) verdict() Verdict {
	verdict := Verdict{Rule: r.rule, Reason: r.finding.Value().reason, Detail: r.finding.Value().detail}
	if r.deadline != 0 {
		verdict.Deadline = time.UnixMilli(r.deadline)
	}
	return verdict
}
