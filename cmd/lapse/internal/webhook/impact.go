package webhook

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// countTimeout is how long whoever applies a policy waits for the count, within the API server's ten seconds.
	countTimeout = 3 * time.Second
	maxCounts    = 2 // at once
)

// Impact is what a policy deletes as soon as it runs.
type Impact struct {
	Deletes int64
	// Tick is the first of its schedule, or zero without one.
	Tick time.Time
	// Limit is that of its breaker, or 0.
	Limit int64
}

// impactWarnings says how many objects the policy deletes at once, unless that is none. It never refuses a policy.
func (s *Server) impactWarnings(ctx context.Context, passed admitted) []string {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	for _, resource := range passed.rule.Resources {
		// A dry run of a policy must not be a way to list.
		if len(passed.author.lacksIn(ctx, needOn(&decide.Rule{}, resource, passed.namespaces, "list"))) > 0 && passed.author.err == nil {
			return []string{fmt.Sprintf("lapse does not say how many objects this policy deletes at once, since you may not list %s", resource)}
		}
	}
	var impact Impact
	err := passed.author.err
	if err == nil {
		select {
		case s.counts <- struct{}{}:
			impact, err = s.config.Count(ctx, passed.rule)
			<-s.counts
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return impact.warnings(passed.rule, err == nil, s.config.DryRun)
}

func (i Impact) warnings(rule *decide.Rule, complete, dryRun bool) []string {
	count, when := fmt.Sprint(i.Deletes, " objects"), "at once"
	switch {
	case i.Deletes == 0 && complete:
		return nil
	case i.Deletes == 0:
		return []string{`lapse could not count the objects that this policy deletes at once: see "lapse plan"`}
	case i.Deletes == 1:
		count = "1 object"
	}
	if !complete {
		count = "at least " + count
	}
	if !i.Tick.IsZero() {
		when = "at its first tick, " + i.Tick.UTC().Format(time.RFC3339)
	}
	switch {
	case dryRun || rule.DryRun:
		return []string{fmt.Sprintf("this policy would delete %s %s, if it were not a dry run", count, when)}
	case i.Limit > 0 && i.Deletes > i.Limit:
		return []string{fmt.Sprintf("this policy would delete %s %s, which passes its limit of %d, so it stops instead", count, when, i.Limit)}
	default:
		return []string{fmt.Sprintf("this policy deletes %s %s", count, when)}
	}
}
