package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/webhook"
	"github.com/kube-lapse/lapse/decide"
)

func (e *Engine) newWebhook() (*webhook.Server, error) {
	return webhook.New(webhook.Config{
		REST: e.config.REST, Listener: e.config.WebhookListener, Configuration: e.config.WebhookConfiguration,
		Cluster: e.cluster, Scope: e.config.Scope, Guards: &e.config.Guards, Compiler: e.rules.Compiler("a policy under review"), Count: e.countImpact,
		Reviews: e.config.Reviews(Live{e.config, e.cluster, e.decider}), DryRun: e.config.DryRun, Clock: e.clock, Log: e.config.Log,
	})
}

// countImpact counts the objects that a rule would delete at once, or at its first tick, if it were put in force now.
func (e *Engine) countImpact(ctx context.Context, rule *decide.Rule) (webhook.Impact, error) {
	impact, now := webhook.Impact{Limit: cmp.Or(rule.Limits.MaxDeletes, e.config.MaxDeletes)}, e.clock.Now()
	at := now
	if rule.Schedule != nil {
		at = rule.Schedule.Next(now)
		impact.Tick = at
	}
	draft := *rule
	draft.DryRun = false
	decider := decide.Decider{Guards: &e.config.Guards, Lookup: decide.AsIfRunning{Lookup: e.cluster}, Breakers: decide.TrippedRules{}}
	err := e.cluster.EachMatch(ctx, &draft, func(record *decide.Record, relations decide.Relations) {
		decider.Relations = relations
		if record = record.OnSchedule(nil, now, func(*decide.Rule) time.Time { return now }); rule.Scans {
			record = record.HeldUntil(at.Add(time.Second))
		}
		// These reasons pass by themselves. The rights were just reviewed, and may be newer than what the watches know.
		verdict := decider.Judge([]*decide.Record{record}, at)
		if reason := verdict.Reason; verdict.Deletes() ||
			verdict.IsDue(at) && (reason == decide.Unknown || reason == decide.Forbidden || reason.Halts()) {
			impact.Deletes++
		}
	})
	return impact, err
}
