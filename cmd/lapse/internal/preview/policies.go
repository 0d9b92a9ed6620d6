package preview

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
)

// runnable is a policy, held against the cluster.
type runnable struct {
	name, namespace string
	rules.Binding
	// related is set once the objects that its deadlines rest on have been read.
	related bool
}

func (p *Preview) bindPolicies() {
	view, drafts := p.survey.View(), p.config.Drafts
	sameAs := func(a *decide.Document) func(*decide.Document) bool {
		return func(b *decide.Document) bool { return a.Key().String() == b.Key().String() }
	}
	exceptions := append(slices.DeleteFunc(view.Exceptions, func(live *decide.Document) bool {
		return slices.ContainsFunc(drafts.Exceptions, sameAs(live))
	}), drafts.Exceptions...)
	bind := func(document *decide.Document, known *rules.Compiled) *runnable {
		return &runnable{name: rules.Name(document), namespace: document.Key().Namespace(), Binding: p.config.Binder().Bind(document, rules.Compile(policy.Compiler{}, document, exceptions, known), view)}
	}
	if drafts.IsEmpty() {
		slices.SortFunc(view.Policies, func(a, b *decide.Document) int { return strings.Compare(a.Key().String(), b.Key().String()) })
		for _, live := range view.Policies {
			bound := bind(live, nil)
			p.start(bound, policy.Since(live, bound.Stored, p.config.Now))
		}
	}
	for _, draft := range drafts.Policies {
		bound := bind(draft.Document, draft)
		if i := slices.IndexFunc(view.Policies, sameAs(draft.Document)); i >= 0 {
			before, _ := policy.Status(view.Policies[i]) // an edit keeps the count of deletions, if it can be read
			bound.Stored.Breaker.Recent = before.Breaker.Recent
		}
		if bound.Rule != nil && !bound.runs() {
			p.note("%s is shown as if it ran, but %s", bound.name, bound.Stopped.Detail)
			bound.Stopped = decide.Veto{}
		}
		if !p.survey.Runs(draft.Document) {
			p.note("%s is shown as if it ran, but it is outside what this lapse may read", bound.name)
		}
		p.start(bound, p.config.Now)
	}
}

func (p *Preview) start(r *runnable, since time.Time) {
	if p.policies = append(p.policies, r); r.Rule != nil {
		r.Rule.Since = since
		p.tripped[r.Rule] = r.Stored.Breaker.Tripped != "" && r.Stored.ObservedGeneration == r.Rule.Policy.Generation()
	}
}

func (r *runnable) runs() bool { return r.Stopped.Reason == "" }

// evaluatedAt is the time as the rule next sees it: a rule that scans decides at its tick.
func (r *runnable) evaluatedAt(now time.Time) time.Time {
	if r.Rule.Scans {
		return decide.Latest(now, r.Rule.Schedule.Next(r.Rule.Since))
	}
	return now
}

// evaluate returns nil for an object that the rule does not concern.
func (p *Preview) evaluate(object *decide.Object, rule *decide.Rule) *decide.Record {
	record := p.config.Guards.Evaluate(object, []*decide.Rule{rule})
	if record == nil || !p.config.Scope.HasNamespaceOf(record.Key()) {
		return nil
	}
	since := rule.Since
	if _, hasTTL := object.Meta.Labels[decide.TTLLabel]; rule.Scans && record.Finding(rule).Reason == decide.ConditionFalse && (hasTTL || !object.Renewed().IsZero()) {
		if later, tick := p.firstMatch(object, rule); later != nil { // or the deadline that it has been given would be a false promise
			record, since = later, tick.Add(-time.Millisecond)
		}
	}
	record = p.survey.Following(object, record).OnSchedule(nil, p.config.Now, func(*decide.Rule) time.Time { return since })
	if rule.Scans {
		record = record.HeldUntil(p.config.Now.Add(decide.Forever))
	}
	p.survey.Add(record)
	return record
}

// firstMatch looks for the tick at which a rule that reads the clock comes to take the object, as one on its age does.
// It finds none for a condition that is false again by the horizon.
func (p *Preview) firstMatch(object *decide.Object, rule *decide.Rule) (record *decide.Record, tick time.Time) {
	const horizon = 10 * 365 * 24 * time.Hour
	takes := func(after time.Time) bool {
		later := *object
		if later.Now = rule.Schedule.Next(after); later.Now.Equal(tick) {
			return true
		}
		found := p.config.Guards.Evaluate(&later, []*decide.Rule{rule})
		if found == nil || found.Finding(rule).Reason != decide.NotYetDue {
			return false
		}
		record, tick = found, later.Now
		return true
	}
	early, late := object.Now, object.Now.Add(horizon)
	if !takes(late) {
		return nil, tick
	}
	for late.Sub(early) > time.Second && rule.Schedule.Next(early).Before(tick) {
		if middle := early.Add(late.Sub(early) / 2); takes(middle) {
			late = middle
		} else {
			early = middle
		}
	}
	takes(early)
	return record, tick
}

// relate reads the other objects that the policy's deadlines rest on. Its own are among them, unless the caller
// evaluates those anyway.
func (p *Preview) relate(ctx context.Context, policy *runnable, own bool) {
	rule, at := policy.Rule, policy.evaluatedAt(p.config.Now)
	if policy.related || !rule.Relates() {
		return
	}
	policy.related = true
	if p.survey.Prepare(ctx, rule); rule.KeepNewest == 0 {
		return
	}
	evaluate := func(object *decide.Object) { p.evaluate(object, rule) }
	if p.survey.EachPeer(ctx, rule, at, evaluate); own {
		p.survey.Each(ctx, rule, at, evaluate)
	}
}
