package rules

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/deleter/policystatus"
	"github.com/kube-lapse/lapse/informers"
	"github.com/kube-lapse/lapse/metrics"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// awaitingTerm is never stored or shown, as no status is written outside a term.
const awaitingTerm decide.Reason = "AwaitingTerm"

// Config is what a Set needs.
type Config struct {
	Binder
	Status  *policystatus.Store
	Warn    func(decide.Subject, decide.Warning)
	Clock   clock.PassiveClock
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Set gives the controller's policies their rules. It implements informers.Rules.
type Set struct {
	config   Config
	outdated wake.Signal
	rebind   atomic.Bool // the next update must bind every policy again

	// These belong to Update.
	known    map[types.UID]*knownPolicy
	compiled map[types.UID]*Compiled
	reviews  int64
	needs    []decide.Target
}

// knownPolicy is one generation of a policy. It is compiled once, and bound again after each review of the cluster.
type knownPolicy struct {
	policystatus.Policy
	compiled  *Compiled          // nil while it is put off
	ungrouped []*decide.Resource // the custom ones that it was last found to name without their group
	needs     []decide.Target
	// awaited is the review that was asked for on its behalf, if one was, and awaitedFor the policy as it then was.
	awaited    int64
	awaitedFor *Compiled
	// openTick is, while it is put off, that of the run which its last rule left open.
	openTick time.Time
}

// NewSet returns one with no policy.
func NewSet(config Config) *Set { return &Set{config: config, outdated: wake.NewSignal()} }

// Outdated implements informers.Rules.
func (s *Set) Outdated() <-chan struct{} { return s.outdated }

// Needs implements informers.Rules.
func (s *Set) Needs() []decide.Target { return s.needs }

// Term implements informers.Rules.
func (s *Set) Term() (int64, context.Context) { return s.config.Status.LastTerm() }

// Update implements informers.Rules.
func (s *Set) Update(view informers.View) (rules []*decide.Rule) {
	s.compiled = s.compileAll(view)
	rebind := s.rebind.Swap(false) || view.Reviews != s.reviews
	known := map[types.UID]*knownPolicy{}
	var policies []policystatus.Policy
	s.needs = nil
	for _, document := range view.Policies {
		next, compiled := cmp.Or(s.known[document.UID()], &knownPolicy{}), s.compiled[document.UID()]
		if compiled == nil {
			s.outdated.Send()
			next = s.putOff(next, document, "it waits to be compiled, after other policies")
		} else if rebind || !s.stands(next, document, compiled, view) {
			next = s.bind(next, document, compiled, view)
		}
		// One that lapse has not met keeps its status as it is stored.
		if known[document.UID()] = next; next.Document != nil {
			policies = append(policies, next.Policy)
		}
		if s.needs = append(s.needs, next.needs...); next.Rule != nil {
			rules = append(rules, next.Rule)
		}
	}
	s.known, s.reviews = known, view.Reviews
	s.config.Status.SetPolicies(policies)
	return rules
}

// stands reports whether a policy that was bound to this review of the cluster need not be again.
func (s *Set) stands(known *knownPolicy, document *decide.Document, compiled *Compiled, view informers.View) bool {
	return known.compiled == compiled && known.Rule != nil && !view.Revoked(known.Rule) && known.Term == view.Term(document) &&
		(known.Rule.Schedule == nil || s.config.Status.InTerm(known.Term)) && document.Meta.DeletionTimestamp == nil
}

// putOff leaves a policy without a rule for a moment.
func (s *Set) putOff(before *knownPolicy, document *decide.Document, why string) *knownPolicy {
	next := &knownPolicy{Policy: before.Policy, ungrouped: before.ungrouped, needs: before.needs, awaited: before.awaited, awaitedFor: before.awaitedFor}
	if before.Document != nil {
		next.Document, next.Rule, next.Reason, next.Detail, next.openTick = document, nil, decide.Unknown, why, s.openTick(before, document)
	}
	return next
}

// bind gives the policy a rule, the one it had if that still fits, or the reason why it has none.
func (s *Set) bind(before *knownPolicy, document *decide.Document, compiled *Compiled, view informers.View) *knownPolicy {
	bound := s.config.Bind(document, compiled, view)
	// A role or a CRD is often applied a moment before the policy that needs it. That CRD may also have the name of one
	// that is known, whose objects the policy must not take for its own.
	ungrouped := namedWithoutGroup(compiled, bound.Rule, view.Resources)
	doubtful := slices.ContainsFunc(ungrouped, func(r *decide.Resource) bool { return !slices.Contains(before.ungrouped, r) })
	unasked := slices.ContainsFunc(bound.needs, func(need decide.Target) bool { return !slices.Contains(before.needs, need) })
	if before.needs = bound.needs; unasked || (bound.wantsMore || doubtful) && before.awaitedFor != compiled && before.compiled != compiled {
		before.awaited, before.awaitedFor = view.AskForReview(), compiled
	}
	if view.Reviews < before.awaited && bound.Stopped.Reason != decide.Suspended && (doubtful || bound.wantsMore && bound.Stopped.Reason != "") {
		return s.putOff(before, document, "it waits for a look at the cluster's resources and lapse's rights")
	}
	for i := 0; doubtful && bound.Stopped.Reason == "" && i < len(ungrouped); i++ {
		if name, isNew := view.Namesake(ungrouped[i]); isNew {
			return s.putOff(before, document, "it waits until a new CRD is served, which may make a name ambiguous")
		} else if name != "" {
			bound.Stopped = decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("discovery lacks the CRD %s, which makes a name ambiguous: write %s", name, ungrouped[i])}
		}
	}
	next := &knownPolicy{Policy: policystatus.Policy{Document: document, Name: Name(document), Stored: bound.Stored, Term: view.Term(document)}, compiled: compiled, needs: bound.needs}
	if before.Rule != nil && view.Revoked(before.Rule) {
		before.Rule = nil
	}
	switch rule := bound.Rule; {
	case bound.Stopped.Reason != "":
		next.Reason, next.Detail = bound.Stopped.Reason, bound.Stopped.Detail
	case rule.Schedule != nil && !s.config.Status.InTerm(next.Term):
		// Where a schedule stands, and which objects its runs have passed over, only the leader knows.
		next.Reason = awaitingTerm
	case before.compiled == compiled && before.Rule != nil && readsAlike(before.Rule, rule) && (rule.Schedule == nil || before.Term == next.Term):
		next.Rule = before.Rule
	default:
		next.Rule, rule.Since = rule, s.since(before, next)
	}
	if bound.Stopped.Reason == "" {
		next.ungrouped = ungrouped
	}
	if before.compiled != compiled || next.Rule != before.Rule || next.Detail != before.Detail {
		s.report(next.Policy)
	}
	return next
}

// namedWithoutGroup returns the rule's custom resources for which a namesake in another group would be ambiguous.
func namedWithoutGroup(compiled *Compiled, rule *decide.Rule, served []*decide.Resource) (found []*decide.Resource) {
	for _, resource := range cmp.Or(rule, &decide.Rule{}).Resources {
		if !resource.Custom {
			continue
		}
		namesake := *resource
		namesake.Group = "namesake.invalid"
		if _, err := compiled.Policy.Rule(append(slices.Clip(served), &namesake)); err != nil {
			found = append(found, resource)
		}
	}
	return found
}

func readsAlike(a, b *decide.Rule) bool {
	return slices.Equal(a.Resources, b.Resources) && a.Scans == b.Scans && maps.Equal(a.ListsByName, b.ListsByName)
}

// since makes up for the ticks that passed before lapse met the policy, and loses no run to a change in the cluster.
// A policy that has been edited, or could not run, waits for its next tick.
func (s *Set) since(before, next *knownPolicy) time.Time {
	now := s.config.Clock.Now()
	if before.Document == nil || before.Term != next.Term {
		return policy.Since(next.Document, next.Stored, now)
	}
	if tick := s.openTick(before, next.Document); !tick.IsZero() {
		return tick.Add(-time.Millisecond)
	}
	return now
}

// openTick returns the first tick whose run has not ended, or zero if there is none or the policy has been edited.
func (s *Set) openTick(before *knownPolicy, document *decide.Document) time.Time {
	switch {
	case !document.SamePolicy(before.Document):
		return time.Time{}
	case before.Rule == nil:
		return before.openTick
	default:
		return s.config.Status.OpenTick(before.Rule)
	}
}

func (s *Set) report(state policystatus.Policy) {
	name, generation := slog.String("rule", state.Name), slog.Int64("generation", state.Document.Generation())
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
		s.config.Warn(state.Document, decide.Warning{Reason: state.Reason, Message: state.Detail})
	}
}
