// Package policies follows the policy objects themselves, and knows whether a rule still stands for its policy.
package policies

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// Tracker is safe for concurrent use, but calls of Enforce must come one at a time.
type Tracker struct {
	snapshots *snapshot.Store
	changed   wake.Signal
	// exceptionChanges counts what has been seen to come, change or go among the exceptions.
	exceptionChanges atomic.Int64
	enforced         atomic.Pointer[enforced]
}

type enforced struct {
	rules map[*decide.Rule]*enforcement
	// exceptionChanges is how many the rules take in.
	exceptionChanges int64
}

type enforcement struct {
	watcher *snapshot.Documents // that would show a change to its policy
	revoked *atomic.Bool
}

// New returns a Tracker with no rule in force. changed is sent whenever the rules must be made anew. An old rule need
// not wait for that: InForce and StaleReason see the change at once.
func New(snapshots *snapshot.Store, changed wake.Signal) *Tracker {
	t := &Tracker{snapshots: snapshots, changed: changed}
	t.enforced.Store(&enforced{})
	return t
}

// Handler returns that of a watch on policies, or on exceptions.
func (t *Tracker) Handler(ofExceptions bool) watch.Handler[*decide.Document] {
	changed := func() {
		if ofExceptions {
			t.exceptionChanges.Add(1)
		}
		t.changed.Send()
	}
	return watch.Handler[*decide.Document]{
		Put: func(previous, _, current *decide.Document) {
			if !current.SamePolicy(previous) {
				t.revoke(previous, current)
				changed()
			}
		},
		Remove: func(*decide.Document) { changed() },
		Listed: func(*watch.Store[*decide.Document]) { changed() },
	}
}

func (t *Tracker) revoke(previous, current *decide.Document) {
	if previous == nil {
		return
	}
	for rule, held := range t.enforced.Load().rules {
		// That of a later generation may be in force already, as the store is ahead of its handler.
		if rule.Policy.UID() == current.UID() && rule.Policy.Generation() <= previous.Generation() && rule.Policy.Version() != current.Version() {
			held.revoked.Store(true)
		}
	}
}

// Reading is the policies and exceptions as they were known at one moment.
type Reading struct {
	// Policies and Exceptions are in a steady order.
	Policies, Exceptions []*decide.Document

	watchers         map[*decide.Document]*snapshot.Documents
	terms            map[*snapshot.Documents]int64
	exceptionChanges int64
}

// Read takes the terms and the count of changes before the documents, so that nothing is taken for newer than it is.
func (t *Tracker) Read() *Reading {
	current := t.snapshots.Load()
	r := &Reading{watchers: map[*decide.Document]*snapshot.Documents{}, terms: map[*snapshot.Documents]int64{}, exceptionChanges: t.exceptionChanges.Load()}
	read := func(watchers []*snapshot.Documents) (all []*decide.Document) {
		for _, w := range watchers {
			r.terms[w] = w.Term()
			for _, document := range w.All() {
				all, r.watchers[document] = append(all, document), w
			}
		}
		slices.SortFunc(all, func(a, b *decide.Document) int {
			return cmp.Or(strings.Compare(a.Key().Path, b.Key().Path), strings.Compare(a.Key().Resource.Kind, b.Key().Resource.Kind))
		})
		return all
	}
	r.Policies, r.Exceptions = read(current.Policies), read(current.Exceptions)
	return r
}

// Term returns the number of the term in which one of the policies was listed.
func (r *Reading) Term(policy *decide.Document) int64 { return r.terms[r.watchers[policy]] }

// Enforce puts the rules in force that were made from the reading, and no others. It reports whether they take in a
// change to the exceptions.
func (t *Tracker) Enforce(reading *Reading, rules []*decide.Rule) (exceptionsChanged bool) {
	watchers := map[types.UID]*snapshot.Documents{}
	for _, policy := range reading.Policies {
		watchers[policy.UID()] = reading.watchers[policy]
	}
	previous, next := t.enforced.Load(), &enforced{map[*decide.Rule]*enforcement{}, reading.exceptionChanges}
	for _, rule := range rules {
		next.rules[rule] = &enforcement{watchers[rule.Policy.UID()], cmp.Or(previous.rules[rule], &enforcement{revoked: new(atomic.Bool)}).revoked}
	}
	t.enforced.Store(next)
	return next.exceptionChanges != previous.exceptionChanges
}

// Revoked reports whether the rule's policy has been seen to change. It may have changed back, but the rule's deadlines
// are lost, so it must be replaced.
func (t *Tracker) Revoked(rule *decide.Rule) bool {
	held := t.enforced.Load().rules[rule]
	return held != nil && held.revoked.Load()
}

// InForce is decide.Lookup.InForce.
func (t *Tracker) InForce(rule *decide.Rule) bool {
	held := t.enforced.Load().rules[rule]
	return held != nil && !held.revoked.Load() && rule.Policy.SamePolicy(held.watcher.Get(rule.Policy.Key().Path))
}

// StaleReason says why a change to the rule's policy, or to something that it heeds, might go unseen.
func (t *Tracker) StaleReason(rule *decide.Rule) (reason string) {
	current := t.enforced.Load()
	if held := current.rules[rule]; held != nil {
		reason = held.watcher.Health().Problem()
	}
	if rule.HeedsExceptions {
		known := t.snapshots.Coverage()
		for _, w := range known.Exceptions {
			reason = cmp.Or(reason, w.Health().Problem())
		}
		if t.exceptionChanges.Load() != current.exceptionChanges {
			reason = cmp.Or(reason, "the PolicyExceptions have changed, and are being read")
		}
		reason = cmp.Or(reason, known.ExceptionsUnknown)
	}
	if rule.Filters == decide.AllFilters {
		reason = cmp.Or(reason, t.snapshots.Load().FiltersProblem())
	}
	return reason
}
