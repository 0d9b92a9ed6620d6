package engine

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/deleter"
	"github.com/kube-lapse/lapse/informers"
)

// awaitingTerm is never stored or shown, as no status is written outside a term.
const awaitingTerm decide.Reason = "AwaitingTerm"

// policySet is the current set of policies and their rules. It also runs their ticks.
type policySet struct {
	*Engine
	// These belong to update.
	known        map[types.UID]*knownPolicy
	compilations map[types.UID]*compilation
	// ticks is the resource of the keys under which ticks wait in the heap. Their path is the rule's name.
	ticks *decide.Resource

	mu        sync.Mutex
	scheduled map[string]*decide.Rule
}

// knownPolicy is one generation of a policy. It is compiled once, and held against the cluster at every refresh.
type knownPolicy struct {
	deleter.Policy
	*compilation
	// unrun is, while the policy waits to be compiled, the tick of the run that its last rule left open.
	unrun time.Time
}

func newPolicySet(e *Engine) *policySet { return &policySet{Engine: e, ticks: &decide.Resource{}} }

// update returns the rules that are to run.
func (s *policySet) update(records []*decide.Record, view informers.View) (rules []*decide.Rule) {
	s.compilations = s.compileAll(records)
	known := map[types.UID]*knownPolicy{}
	var policies []deleter.Policy
	for _, record := range slices.DeleteFunc(slices.Clone(records), func(record *decide.Record) bool { return !IsPolicy(record) }) {
		var next *knownPolicy
		if compiled := s.compilations[record.UID()]; compiled != nil {
			next = s.review(record, compiled, view)
		} else if next = s.postpone(record); next == nil {
			continue
		}
		known[record.UID()], policies = next, append(policies, next.Policy)
		if next.Rule != nil {
			rules = append(rules, next.Rule)
		}
	}
	s.known = known
	s.deleter.SetPolicies(policies)
	s.setTicks(rules)
	return rules
}

// postpone is for a policy that waits to be compiled. It returns nil for one that lapse has not met, whose status must
// stay as it is stored.
func (s *policySet) postpone(record *decide.Record) *knownPolicy {
	s.cluster.RefreshSoon()
	before := s.known[record.UID()]
	if before == nil {
		return nil
	}
	next := &knownPolicy{Policy: before.Policy, unrun: s.unrun(before, record)}
	next.Record, next.Rule, next.Reason, next.Detail = record, nil, decide.Unknown, "it waits to be compiled, after other policies"
	return next
}

// review gives the policy a rule, the one it had if that still fits, or the reason why it has none.
func (s *policySet) review(record *decide.Record, compiled *compilation, view informers.View) *knownPolicy {
	before := s.known[record.UID()]
	next := &knownPolicy{Policy: deleter.Policy{Record: record, Name: RuleName(record), Term: view.Term(record)}, compilation: compiled}
	unchanged := before != nil && before.compilation == compiled
	if before != nil && before.Rule != nil && view.Revoked(before.Rule) {
		before.Rule = nil
	}
	var unreadable error
	next.Stored, unreadable = policy.Status(record)
	switch rule, reason, err := s.config.Bind(record, next.compiled, cmp.Or(unreadable, next.invalid), view); {
	case err != nil:
		next.Reason, next.Detail = reason, err.Error()
	case rule.Schedule != nil && next.Term != s.terms.current.Load():
		// Where a schedule stands, and which objects its runs have passed over, only the leader knows.
		next.Reason = awaitingTerm
	case unchanged && before.Rule != nil && readsAlike(before.Rule, rule) && (rule.Schedule == nil || before.Term == next.Term):
		next.Rule = before.Rule
	default:
		next.Rule, rule.Since = rule, s.since(before, next)
	}
	if !unchanged || next.Rule != before.Rule || next.Detail != before.Detail {
		s.report(next.Policy)
	}
	return next
}

func readsAlike(a, b *decide.Rule) bool {
	return slices.Equal(a.Resources, b.Resources) && a.Scans == b.Scans
}

// since makes up for the ticks that passed before lapse met the policy, and loses no run to a change in the cluster.
// A policy that has been edited, or could not run, waits for its next tick.
func (s *policySet) since(before, next *knownPolicy) time.Time {
	now := s.clock.Now()
	if before == nil || before.Term != next.Term {
		return policy.Since(next.Record, next.Stored, now)
	}
	if tick := s.unrun(before, next.Record); !tick.IsZero() {
		return tick.Add(-time.Millisecond)
	}
	return now
}

// unrun returns the first tick whose run has not ended, or zero if there is none or the policy has been edited.
func (s *policySet) unrun(before *knownPolicy, record *decide.Record) time.Time {
	switch {
	case !record.SamePolicy(before.Record):
		return time.Time{}
	case before.Rule == nil:
		return before.unrun
	default:
		return s.deleter.Unrun(before.Rule)
	}
}

func (s *policySet) report(state deleter.Policy) {
	name, generation := slog.String("rule", state.Name), slog.Int64("generation", state.Record.Generation())
	switch {
	case state.Rule != nil:
		s.config.Log.Info("running a policy", name, generation)
		for _, note := range state.Rule.Notes {
			s.config.Log.Warn(note, name, generation)
		}
	case state.Reason == awaitingTerm:
	case state.Reason == decide.Suspended || state.Reason == decide.Terminating:
		s.config.Log.Info(state.Detail, name, generation)
	default:
		s.deleter.Warn(state.Record, decide.Warning{Reason: state.Reason, Message: state.Detail})
	}
}

// setTicks puts each new schedule's first tick in the heap. After downtime that is overdue, and is the catch-up run.
func (s *policySet) setTicks(rules []*decide.Rule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	scheduled := map[string]*decide.Rule{}
	for _, rule := range rules {
		if rule.Schedule != nil {
			scheduled[rule.Name] = rule
		}
	}
	for name, rule := range s.scheduled {
		if scheduled[name] != rule {
			s.scheduler.Cancel(decide.Key{Resource: s.ticks, Path: name})
		}
	}
	for name, rule := range scheduled {
		if s.scheduled[name] != rule {
			s.scheduler.Set(decide.Key{Resource: s.ticks, Path: name}, rule.Schedule.Next(rule.Since))
		}
	}
	s.scheduled = scheduled
}

func (s *policySet) isTick(key decide.Key) bool { return key.Resource == s.ticks }

// tick deletes nothing itself: the objects that go at a tick have that time as their own deadline.
func (s *policySet) tick(key decide.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rule, now := s.scheduled[key.Path], s.clock.Now()
	if rule == nil || rule.Schedule.Next(rule.Since).After(now) {
		return // the tick of a rule that has just been replaced
	}
	if rule.Scans {
		s.cluster.Rescan(rule)
	}
	s.deleter.Ticked(rule, now)
	s.scheduler.Set(key, rule.Schedule.Next(now))
}
