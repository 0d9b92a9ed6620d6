package informers

import (
	"cmp"
	"context"

	"github.com/kube-lapse/lapse/decide"
)

// EachMatch lists the objects of a rule that need not be in force, and hands over the record of each that it concerns.
// It keeps nothing, and makes no lookups.
func (c *Cluster) EachMatch(ctx context.Context, rule *decide.Rule, visit func(*decide.Record)) error {
	for _, where := range c.config.Scope.areasOf(rule) {
		_, err := c.sourceOf(where, rule).list(ctx, rule.Selector.String(), func(read item) {
			record, _ := c.evaluate(ctx, where.resource, read, []*decide.Rule{rule}, nil) // the list fails too
			if record != nil && c.config.Scope.HasNamespaceOf(record.Key()) {
				visit(record)
			}
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
