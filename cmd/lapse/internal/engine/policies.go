package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/expiry"
	"github.com/kube-lapse/lapse/deleter"
	"github.com/kube-lapse/lapse/informers"
)

// policySet is the current set of policies and their rules. It also runs their ticks.
type policySet struct {
	*Engine
	known map[types.UID]*knownPolicy // belongs to update
	// ticks is the resource of the keys under which ticks wait in the heap. Their path is the rule's name.
	ticks *decide.Resource

	mu        sync.Mutex
	scheduled map[string]*decide.Rule
}

// knownPolicy is one generation of a policy. It is compiled once, and held against the cluster at every refresh.
type knownPolicy struct {
	deleter.Policy
	compiled *expiry.Policy
	invalid  error
}

func newPolicySet(e *Engine) *policySet { return &policySet{Engine: e, ticks: &decide.Resource{}} }

// update returns the rules that are to run.
func (s *policySet) update(records []*decide.Record, view informers.View) (rules []*decide.Rule) {
	known := map[types.UID]*knownPolicy{}
	var policies []deleter.Policy
	for _, record := range records {
		policy := s.known[record.UID()]
		if policy == nil || !record.SamePolicy(policy.Record) {
			policy = &knownPolicy{Policy: deleter.Policy{Name: record.Key().Resource.Kind + "/" + record.Key().Path}}
			policy.compiled, policy.invalid = expiry.Compile(record.Key().Namespace(), record.Body())
		}
		before := policy.Policy
		s.review(policy, record, view)
		if policy.Rule != before.Rule || policy.Detail != before.Detail {
			s.report(policy.Policy)
		}
		known[record.UID()], policies = policy, append(policies, policy.Policy)
		if policy.Rule != nil {
			rules = append(rules, policy.Rule)
		}
	}
	s.known = known
	s.deleter.SetPolicies(policies)
	s.setTicks(rules)
	return rules
}

// review gives the policy a rule, the one it had if that still fits, or the reason why it has none.
func (s *policySet) review(policy *knownPolicy, record *decide.Record, view informers.View) {
	had := policy.Rule
	policy.Record, policy.Rule = record, nil
	rule, reason, err := s.bind(policy, view)
	switch {
	case err != nil:
		policy.Reason, policy.Detail = reason, err.Error()
	case had != nil && slices.Equal(had.Resources, rule.Resources):
		policy.Rule = had
	default:
		rule.Name, rule.Policy, rule.Since = policy.Name, record, expiry.Since(record, policy.Stored, s.clock.Now())
		if rule.Limits.MaxDeletes == 0 && s.config.MaxDeletes > 0 {
			rule.Limits.MaxDeletes, rule.Limits.Per = s.config.MaxDeletes, s.config.MaxDeletesPer
		}
		policy.Rule, policy.Reason, policy.Detail = rule, "", ""
	}
}

func (s *policySet) bind(policy *knownPolicy, view informers.View) (rule *decide.Rule, reason decide.Reason, err error) {
	policy.Stored, err = expiry.Status(policy.Record.Body())
	switch deletion, _ := policy.Record.Deletion(); {
	case err != nil:
		return nil, decide.InvalidPolicy, err
	case policy.invalid != nil:
		return nil, decide.InvalidPolicy, policy.invalid
	case !deletion.IsZero():
		return nil, decide.Terminating, errors.New("the policy is being deleted")
	case policy.compiled.Spec.Suspend:
		return nil, decide.Suspended, errors.New("the policy is suspended")
	}
	if rule, err = policy.compiled.Rule(view.Resources); err != nil {
		return nil, decide.InvalidPolicy, err
	}
	if err := s.config.Scope.Admit(rule); err != nil {
		return nil, decide.Forbidden, err
	}
	if missing := view.Missing(rule); missing != nil {
		return nil, decide.Forbidden, fmt.Errorf("lapse cannot %s: grant that with a ClusterRole labelled %s=true", missing, decide.AggregationLabel)
	}
	return rule, "", nil
}

func (s *policySet) report(policy deleter.Policy) {
	name, generation := slog.String("rule", policy.Name), slog.Int64("generation", policy.Record.Generation())
	switch {
	case policy.Rule != nil:
		s.config.Log.Info("running a policy", name, generation)
	case policy.Reason == decide.Suspended || policy.Reason == decide.Terminating:
		s.config.Log.Info(policy.Detail, name, generation)
	default:
		s.deleter.Warn(policy.Record, decide.Warning{Reason: policy.Reason, Message: policy.Detail})
	}
}

// setTicks puts each new schedule's first tick in the heap. After downtime that is overdue, and is the catch-up run.
func (s *policySet) setTicks(rules []*decide.Rule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	scheduled := map[string]*decide.Rule{}
	for _, rule := range rules {
		if rule.Schedule != nil {
			scheduled[rule.Name] = rule
		}
	}
	for name, rule := range s.scheduled {
		if scheduled[name] != rule {
			s.scheduler.Cancel(decide.Key{Resource: s.ticks, Path: name})
		}
	}
	for name, rule := range scheduled {
		if s.scheduled[name] != rule {
			s.scheduler.Set(decide.Key{Resource: s.ticks, Path: name}, rule.Schedule.Next(rule.Since))
		}
	}
	s.scheduled = scheduled
}

func (s *policySet) isTick(key decide.Key) bool { return key.Resource == s.ticks }

// tick deletes nothing itself: the objects that go at a tick have that time as their own deadline.
func (s *policySet) tick(key decide.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rule, now := s.scheduled[key.Path], s.clock.Now()
	if rule == nil || rule.Schedule.Next(rule.Since).After(now) {
		return // the tick of a rule that has just been replaced
	}
	if rule.Scans {
		s.cluster.Rescan(rule)
	}
	s.deleter.Ticked(rule, now)
	s.scheduler.Set(key, rule.Schedule.Next(now))
}
