package policystatus

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/metrics"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	// A pass waits for statusGap after one that wrote, and at least tallyShare times as long as counting took.
	statusGap  = time.Second
	tallyShare = 50
	statusRate = 20 // writes a second, over all policies
	// statusRetry is the wait after a pass in which a write failed.
	statusRetry = 5 * time.Second
)

// Cluster tells what there is to count.
type Cluster interface {
	// Matches yields at least the records with a result of one of the rules.
	Matches(...*decide.Rule) iter.Seq[*decide.Record]
	RuleState(rule *decide.Rule, namespace string) decide.RuleState
	Halt() decide.Veto
}

// Counting is what Publish needs.
type Counting struct {
	Cluster   Cluster
	JudgeEach func(*decide.Record, time.Time, func(decide.Verdict))
	// Sent reports whether the object has had a DELETE.
	Sent    func(*decide.Record) bool
	Metrics *metrics.Metrics
}

type publisher struct {
	*Store
	Counting
	rules   map[string]*decide.Rule   // of the policies that have metrics, by name
	reasons map[string]string         // of each one's series of readiness
	batches map[*decide.Rule]*batches // of the rules with many objects
}

// Publish brings the policies' status and metrics up to date whenever something may have changed them, until ctx ends.
func (s *Store) Publish(ctx context.Context, counting Counting) {
	p, bucket := &publisher{Store: s, Counting: counting, reasons: map[string]string{}, batches: map[*decide.Rule]*batches{}}, rate.NewLimiter(statusRate, statusRate)
	defer p.withdrawMetrics()
	s.RecountFor(decide.OnWatches) // all of them
	for pause := time.Duration(0); wake.Sleep(ctx, s.config.Clock, pause) && s.changes.some.Await(ctx); {
		pause = p.pass(ctx, bucket)
	}
}

// pass returns the wait before the next.
func (p *publisher) pass(ctx context.Context, bucket *rate.Limiter) (pause time.Duration) {
	clock := p.config.Clock
	changed, began, all := p.changes.take(), clock.Now(), *p.states.Load()
	p.retireSeries(all)
	// The rules' states are read first, so that a yes covers the counts too.
	var concerned []*policyState
	ruleStates := map[*decide.Rule]decide.RuleState{}
	for _, a := range all {
		var rule *decide.Rule
		var unsettled bool
		if a.with(func() { rule, unsettled = a.policy.Rule, a.unsettled }); !unsettled && !changed.concerns(a.namespace) {
			continue
		}
		if concerned = append(concerned, a); rule != nil {
			ruleStates[rule] = p.Cluster.RuleState(rule, "")
		}
	}
	// The counts of half a read are not used, and to pause for them would delay the first that are.
	maps.DeleteFunc(p.batches, func(rule *decide.Rule, _ *batches) bool {
		state, isConcerned := ruleStates[rule]
		return p.rules[rule.Name] != rule || isConcerned && (!state.Complete || changed.concernsAll(rule.Namespace))
	})
	tallies := p.tallyOf(slices.DeleteFunc(slices.Collect(maps.Keys(ruleStates)), func(rule *decide.Rule) bool { return underWay(ruleStates[rule]) }), changed, began)
	pause = max(statusGap/10, tallyShare*clock.Since(began))
	for _, a := range concerned {
		if !p.InTerm(a.term) || !p.review(a, began, ruleStates, tallies) {
			continue
		}
		if pause = max(pause, statusGap); wake.Token(ctx, clock, bucket) && p.write(ctx, a) != nil {
			pause = max(pause, statusRetry)
			p.Recount(a.namespace)
		}
	}
	return pause
}

func underWay(state decide.RuleState) bool {
	return !state.Complete && state.Problem == "" && !state.Throttled
}

// review puts the counts in the policy's state, and reports whether its status needs writing.
func (p *publisher) review(a *policyState, began time.Time, ruleStates map[*decide.Rule]decide.RuleState, tallies map[*decide.Rule]*tally) (changed bool) {
	paused := p.Cluster.Halt().Reason == decide.Paused
	a.with(func() {
		rule := a.policy.Rule
		state := ruleStates[rule]
		if a.paused, a.throttled = paused, state.Throttled; rule != nil && underWay(state) {
			return // the read that is under way ends in another pass
		}
		counted := cmp.Or(tallies[rule], &tally{})
		a.unsettled = counted.reasons[string(decide.Unknown)] > 0
		if state.Complete && !a.tick.IsZero() && !a.tick.After(began) {
			a.endRun(counted.unfinished || state.StaleReason != "")
		}
		if rule == nil || state.Complete || state.Problem != "" { // the counts of half a read would flap
			counted.fill(&a.status)
		}
		a.problem = cmp.Or(state.StaleReason, state.Problem)
		ready := a.setReady(p.config.Clock.Now())
		counted.export(p.Metrics, a.policy, p.reasons[a.policy.Name], ready)
		p.reasons[a.policy.Name] = ready.Reason
		changed = p.config.Client != nil && !policy.SameStatus(a.policy.Document, a.status, a.written)
	})
	return changed
}

// retireSeries drops the metrics of the policies that are gone, and notes the present rules.
func (p *publisher) retireSeries(all map[types.UID]*policyState) {
	m, before := p.Metrics, p.rules
	p.rules = map[string]*decide.Rule{}
	for _, a := range all {
		a.with(func() { p.rules[a.policy.Name] = a.policy.Rule })
	}
	for name, rule := range before {
		if now, exists := p.rules[name]; !exists {
			delete(p.reasons, name)
			for _, vector := range []*prometheus.MetricVec{m.PolicyReady.MetricVec, m.PolicyObjects.MetricVec, m.Eligible.MetricVec, m.Deleted.MetricVec, m.Failed.MetricVec} {
				vector.DeletePartialMatch(prometheus.Labels{"rule": name})
			}
		} else if now != rule {
			m.Eligible.DeletePartialMatch(prometheus.Labels{"rule": name})
		}
	}
}

// withdrawMetrics is for a process that stops leading, as only the leader's are current.
func (p *publisher) withdrawMetrics() {
	p.Metrics.PolicyReady.Reset()
	p.Metrics.PolicyObjects.Reset()
	for name := range p.rules {
		p.Metrics.Eligible.DeletePartialMatch(prometheus.Labels{"rule": name})
	}
}
