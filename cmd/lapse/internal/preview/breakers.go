package preview

import (
	"fmt"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/policystatus"
)

// trip is the run at which a breaker stops its policy.
type trip struct {
	rule   *decide.Rule
	at     time.Time
	detail string
}

// foreseeTrips takes back the deletions that a breaker will stop. Those objects may fall to another rule, so it goes
// through the trips in the order of time.
func (p *Preview) foreseeTrips(entries []*entry) {
	for {
		var first *trip
		for _, policy := range p.policies {
			if next := p.tripOf(policy, entries); next != nil && (first == nil || next.at.Before(first.at)) {
				first = next
			}
		}
		if first == nil {
			return
		}
		p.tripped[first.rule] = true
		p.noteOn(first.rule.Namespace, "%s will stop at %s: %s", first.rule.Name, first.at.UTC().Format(time.RFC3339), first.detail)
		for _, each := range entries {
			if each.goesBy(first.rule) && !decide.Latest(each.forecast.Deadline, p.config.Now).Before(first.at) {
				if each.forecast = p.decider.Forecast(each.records, p.config.Now); each.forecast.Reason == decide.LimitReached {
					each.forecast.Detail = "the policy's breaker will have tripped by then"
				}
			}
		}
	}
}

// tripOf returns nil if the policy stays within its limit.
func (p *Preview) tripOf(policy *runnable, entries []*entry) *trip {
	rule := policy.Rule
	if rule == nil || rule.Limits.MaxDeletes == 0 || p.tripped[rule] {
		return nil
	}
	var times []time.Time
	for _, each := range entries {
		if each.goesBy(rule) {
			times = append(times, decide.Latest(each.forecast.Deadline, p.config.Now))
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	window := policystatus.Window(slices.Clone(policy.Stored.Breaker.Recent))
	for len(times) > 0 {
		at := times[0]
		together, _ := slices.BinarySearchFunc(times, at.Add(1), time.Time.Compare)
		if recent, admits := window.Admits(int64(together), at, rule.Limits); !admits {
			return &trip{rule, at, fmt.Sprintf("%d deletions within %s would pass its limit of %d", recent+int64(together), rule.Limits.Per, rule.Limits.MaxDeletes)}
		}
		window, times = window.Add(int64(together), at, rule.Limits.Per), times[together:]
	}
	return nil
}
