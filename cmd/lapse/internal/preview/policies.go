package preview

import (
	"cmp"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
)

// runnable is a policy, held against the cluster.
type runnable struct {
	name   string
	stored v1alpha1.PolicyStatus
	// rule is what the policy would do, even if it is stopped. It is nil if that cannot be told.
	rule *decide.Rule
	// stopped is why the controller does not run the policy, if it does not.
	stopped decide.Veto
}

func (p *Preview) bindPolicies() {
	live, drafts := p.survey.Policies(), p.config.Drafts
	sameAs := func(a *decide.Record) func(*decide.Record) bool {
		return func(b *decide.Record) bool { return a.Key().String() == b.Key().String() }
	}
	exceptions := slices.DeleteFunc(slices.Clone(live), func(record *decide.Record) bool { return slices.ContainsFunc(drafts, sameAs(record)) })
	exceptions = slices.DeleteFunc(append(exceptions, drafts...), engine.IsPolicy)
	for _, record := range live {
		if len(drafts) == 0 && engine.IsPolicy(record) {
			stored, unreadable := policy.Status(record)
			p.bind(record, exceptions, stored, unreadable).start(p, policy.Since(record, stored, p.config.Now))
		}
	}
	for _, draft := range drafts {
		if !engine.IsPolicy(draft) {
			continue
		}
		var stored v1alpha1.PolicyStatus
		if i := slices.IndexFunc(live, sameAs(draft)); i >= 0 {
			before, _ := policy.Status(live[i]) // an edit keeps the count of deletions, if it can be read
			stored.Breaker.Recent = before.Breaker.Recent
		}
		bound := p.bind(draft, exceptions, stored, nil)
		if bound.rule != nil && bound.stopped.Reason != "" {
			p.note("%s is shown as if it ran, but %s", bound.name, bound.stopped.Detail)
			bound.stopped = decide.Veto{}
		}
		if !p.survey.Runs(draft) {
			p.note("%s is shown as if it ran, but it is outside what this lapse may read", bound.name)
		}
		bound.start(p, p.config.Now)
	}
}

func (p *Preview) bind(record *decide.Record, exceptions []*decide.Record, stored v1alpha1.PolicyStatus, unreadable error) *runnable {
	bound, view := &runnable{name: engine.RuleName(record), stored: stored}, p.survey.View()
	compiled, invalid := new(policy.Compiler).Compile(record.Body(), kyverno.ExceptionsTo(record, exceptions))
	rule, reason, err := p.config.Bind(record, compiled, cmp.Or(unreadable, invalid), view)
	if err != nil {
		bound.stopped = decide.Veto{Reason: reason, Detail: err.Error()}
	}
	if reason == decide.Forbidden || reason == decide.Suspended {
		compiled.Suspended, view.Missing = false, func(*decide.Rule) decide.Rights { return nil }
		view.MayWatch = func(*decide.Rule) bool { return true }
		rule, _, _ = p.config.Bind(record, compiled, nil, view) // stopped already has the first cause
	}
	bound.rule = rule
	return bound
}

func (r *runnable) start(p *Preview, since time.Time) {
	p.policies = append(p.policies, r)
	if r.rule != nil {
		r.rule.Since = since
		if r.stored.Breaker.Tripped != "" && r.stored.ObservedGeneration == r.rule.Policy.Generation() {
			p.breakers[r.rule] = true
		}
	}
}

func (r *runnable) runs() bool { return r.stopped.Reason == "" }

// evaluatedAt is the time as the rule next sees it: a rule that scans decides at its tick.
func (r *runnable) evaluatedAt(now time.Time) time.Time {
	if r.rule.Scans {
		return later(now, r.rule.Schedule.Next(r.rule.Since))
	}
	return now
}

// evaluate returns nil for an object that the rule does not concern.
func (p *Preview) evaluate(object *decide.Object, rule *decide.Rule) *decide.Record {
	record := p.config.Guards.Evaluate(object, []*decide.Rule{rule})
	if record == nil || !p.config.Scope.HasNamespaceOf(record.Key()) {
		return nil
	}
	record = p.survey.Following(object, record).OnSchedule(nil, p.config.Now, func(*decide.Rule) time.Time { return rule.Since })
	if rule.Scans {
		record = record.HeldUntil(p.config.Now.Add(decide.Forever))
	}
	return record
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
