package informers

import (
	"context"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/relative"
)

// Relations answers for the rules that are in force.
func (c *Cluster) Relations() decide.Relations { return c.relative }

// CatchUp returns nil once the watches are known to be current on which the verdict of a rule that relates rests.
func (c *Cluster) CatchUp(ctx context.Context, verdict decide.Verdict) error {
	return c.relative.CatchUp(ctx, verdict)
}

// HasClocks reports whether some rule needs decide.ClocksConfigMap.
func (c *Cluster) HasClocks() bool { return c.relative.HasClocks() }

// RecallClocks reads that. It must come before the first Clocks of each term.
func (c *Cluster) RecallClocks(ctx context.Context) error { return c.relative.Recall(ctx) }

// Clocks returns its data, which is nil if none is known. It is to be stored no sooner than rest after the last, and
// again after renewal.
func (c *Cluster) Clocks() (data map[string][]byte, rest, renewal time.Duration) {
	return c.relative.Clocks()
}

// MissingReads is decide.Rule.MissingReads, by the rights as they were last reviewed.
func (c *Cluster) MissingReads(rule *decide.Rule) string {
	current := c.snapshots.Load()
	return rule.MissingReads(func(where decide.Target) decide.Verbs {
		if where.Resource = current.Resources[where.Resource.GroupResource()]; where.Resource == nil {
			return decide.AllVerbs // it is too new to have been reviewed
		}
		return current.VerbsOn(where)
	})
}

// EachMatch lists the objects of a rule that is not in force, and hands over the record of each that it concerns, with
// the relations to judge it by. If it fails, it has handed over some.
func (c *Cluster) EachMatch(ctx context.Context, rule *decide.Rule, visit func(*decide.Record, decide.Relations)) error {
	// Only a clock that is running can have run out, so no holder need be read.
	if !rule.Relates() || rule.From == decide.FromUnused {
		return c.matches.Try(ctx, rule, func(record *decide.Record) { visit(record, c.relative) })
	}
	look := c.relative.Look(relative.LookConfig{Now: c.config.Clock.Now(), Failed: func(*decide.Resource, error) {}})
	look.Prepare(ctx, rule)
	var records []*decide.Record
	err := c.matches.Try(ctx, rule, func(record *decide.Record) {
		records = append(records, record)
		look.Add(record)
	})
	for _, record := range records {
		visit(record, look)
	}
	return err
}

// Relations answers for the rules that have been through Prepare, and the records that have been through Add.
func (s *Survey) Relations() decide.Relations { return s.look }

// Prepare reads what the rule follows. It comes before any of its objects is evaluated.
func (s *Survey) Prepare(ctx context.Context, rule *decide.Rule) { s.look.Prepare(ctx, rule) }

// Add takes what one rule has made of an object.
func (s *Survey) Add(record *decide.Record) { s.look.Add(record) }

// Describe says how the record stands among other objects under the rule, if that matters to it.
func (s *Survey) Describe(record *decide.Record, rule *decide.Rule) string {
	return s.look.Describe(record, rule)
}
