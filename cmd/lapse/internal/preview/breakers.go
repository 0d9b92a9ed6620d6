package preview

import (
	"fmt"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// breakers holds the rules that have tripped, or will have by the time that is being looked at.
type breakers map[*decide.Rule]bool

func (breakers) TakenOver(*decide.Rule) bool { return true }

func (b breakers) Tripped(rule *decide.Rule) bool { return b[rule] }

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
		p.breakers[first.rule] = true
		p.note("%s will stop at %s: %s", first.rule.Name, first.at.UTC().Format(time.RFC3339), first.detail)
		for _, each := range entries {
			if each.goesBy(first.rule) && !later(each.forecast.Deadline, p.config.Now).Before(first.at) {
				if each.forecast = p.decider.Forecast(each.records, p.config.Now); each.forecast.Reason == decide.LimitReached {
					each.forecast.Detail = "the policy's breaker will have tripped by then"
				}
			}
		}
	}
}

// tripOf returns nil if the policy stays within its limit.
func (p *Preview) tripOf(policy *runnable, entries []*entry) *trip {
	rule := policy.rule
	if rule == nil || rule.Limits.MaxDeletes == 0 || p.breakers[rule] {
		return nil
	}
	var times []time.Time
	for _, each := range entries {
		if each.goesBy(rule) {
			times = append(times, later(each.forecast.Deadline, p.config.Now))
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	for oldest, start, end := 0, 0, 0; start < len(times); start = end {
		at := times[start]
		for end < len(times) && times[end].Equal(at) {
			end++
		}
		for at.Sub(times[oldest]) > rule.Limits.Per {
			oldest++
		}
		count := int64(end - oldest)
		for _, step := range policy.stored.Breaker.Recent {
			if at.Sub(step.Until.Time) <= rule.Limits.Per {
				count += step.Count
			}
		}
		if count > rule.Limits.MaxDeletes {
			return &trip{rule, at, fmt.Sprintf("%d deletions within %s would pass its limit of %d", count, rule.Limits.Per, rule.Limits.MaxDeletes)}
		}
	}
	return nil
}
