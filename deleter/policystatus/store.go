// Package policystatus owns all that lapse knows of a policy beyond its spec: its status, its breaker, its rate, its
// ticks, and the term in which this process may act on them. It knows nothing of workers.
package policystatus

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/deleter/internal/limits"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// Policy is one generation of a policy, and what became of it.
type Policy struct {
	Document *decide.Document
	// Name is that of its rule.
	Name string
	// Rule is nil if the policy does not run. Reason and Detail then say why.
	Rule   *decide.Rule
	Reason decide.Reason
	Detail string
	// Stored is its status on the API server, from which lapse carries on when it first meets the policy.
	Stored v1alpha1.PolicyStatus
	// Term is that in which Stored was read. In a new one lapse meets the policy afresh.
	Term int64
}

// Scheduler holds the ticks, and the objects that wait on a policy.
type Scheduler interface {
	Set(decide.Key, time.Time)
	Wake(decide.Dependency)
}

// Config is what a Store needs.
type Config struct {
	// Client is nil in a dry run, which writes nothing to the cluster.
	Client dynamic.Interface
	// Elected is set if the process begins as a standby.
	Elected   bool
	Scheduler Scheduler
	// Tripped tells people of a breaker. It must not block.
	Tripped func(rule *decide.Rule, detail string)
	Clock   clock.Clock
	Log     *slog.Logger
}

// Store has a state for each policy. It is safe for concurrent use.
type Store struct {
	config Config
	terms  terms
	states atomic.Pointer[map[types.UID]*policyState]
	// ticks is the resource of the keys under which ticks wait in the scheduler. Their path is the policy's UID.
	ticks   *decide.Resource
	changes changes
	// writes are those that breakers have started.
	writes sync.WaitGroup
	// refused is set once a refusal to write status has been logged.
	refused atomic.Bool
}

// policyState is all that is kept for one policy, through all its generations in one term.
type policyState struct {
	term      int64
	namespace string
	admitting sync.Mutex // serialises the breaker's checks; taken before mu, and never held over a request
	writing   sync.Mutex // keeps status writes in the order of their contents; taken before mu

	mu      sync.Mutex
	policy  Policy
	status  v1alpha1.PolicyStatus // as it is to be written
	written v1alpha1.PolicyStatus
	problem string // why its objects or the policy itself cannot be followed
	paused  bool
	// unsettled is set while its counts have an Unknown, which can end with news from any namespace.
	unsettled bool
	throttled bool
	tick      time.Time // the latest, while it is not yet in status
	nextTick  time.Time
	pace      limits.Pace
	breaker   breaker
}

func (a *policyState) with(use func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	use()
}

// New returns a Store with no policy.
func New(config Config) *Store {
	s := &Store{config: config, ticks: &decide.Resource{}, changes: changes{some: wake.NewSignal(), pending: newChangeSet()}}
	s.states.Store(&map[types.UID]*policyState{})
	if s.terms.over, s.terms.end = context.WithCancel(context.Background()); config.Elected {
		s.terms.current.Store(standby)
	}
	return s
}

// stateOf returns nil for the label's rule, and for that of a policy that is gone.
func (s *Store) stateOf(rule *decide.Rule) *policyState {
	if rule.Policy == nil {
		return nil
	}
	return (*s.states.Load())[rule.Policy.UID()]
}

// update changes the state of the rule's policy, if it has one, and has its status written soon.
func (s *Store) update(rule *decide.Rule, change func(*policyState)) {
	if found := s.stateOf(rule); found != nil {
		found.with(func() { change(found) })
		s.changes.add(func(c *changeSet) { c.touched.Insert(found.namespace) })
	}
}

// SetPolicies names all the policies there are. It comes before their rules are put in force, one call at a time.
func (s *Store) SetPolicies(policies []Policy) {
	before, next := *s.states.Load(), map[types.UID]*policyState{}
	var changed []*policyState
	for _, policy := range policies {
		kept := before[policy.Document.UID()]
		if kept == nil || kept.term != policy.Term {
			kept = &policyState{term: policy.Term, namespace: policy.Document.Meta.Namespace, status: *policy.Stored.DeepCopy(), written: policy.Stored}
			// Nobody knows how many of these were sent before the last process ended.
			recent := Window(kept.status.Breaker.Recent).Add(policy.Stored.Breaker.Reserved, s.config.Clock.Now(), 0)
			kept.status.Breaker = v1alpha1.BreakerStatus{Tripped: policy.Stored.Breaker.Tripped, Recent: recent}
		}
		kept.with(func() {
			if kept.adopt(policy) {
				changed = append(changed, kept)
			}
		})
		next[policy.Document.UID()] = kept
	}
	s.states.Store(&next)
	for uid := range before {
		if next[uid] == nil {
			s.config.Scheduler.Set(s.tickKey(uid), time.Time{})
			s.Recount("") // for its metrics
		}
	}
	for _, a := range changed {
		s.announce(a)
	}
}

// announce follows a change of a policy. After downtime its first tick is overdue, and is the catch-up run.
func (s *Store) announce(a *policyState) {
	var policy Policy
	var tick time.Time
	a.with(func() { policy, tick = a.policy, a.nextTick })
	s.config.Scheduler.Set(s.tickKey(policy.Document.UID()), tick)
	if policy.Rule != nil {
		s.config.Scheduler.Wake(decide.OnPolicy(policy.Rule))
	}
	s.Recount(a.namespace)
}

// adopt reports whether anything has changed. The counts of deletions outlast an edit, and a tripped breaker does not.
func (a *policyState) adopt(policy Policy) bool {
	if policy.Document.SamePolicy(a.policy.Document) && policy.Rule == a.policy.Rule && policy.Detail == a.policy.Detail {
		return false
	}
	a.policy, a.problem, a.tick, a.nextTick, a.pace, a.breaker.admitted = policy, "", time.Time{}, time.Time{}, limits.Pace{}, nil
	if a.status.ObservedGeneration != policy.Document.Generation() {
		a.status.ObservedGeneration, a.status.Breaker.Tripped = policy.Document.Generation(), ""
	}
	a.status.NextRun, a.status.Scans = nil, false
	if rule := policy.Rule; rule != nil {
		a.pace, a.status.Scans = limits.NewPace(rule.Limits.Rate), rule.Scans
		if rule.Schedule != nil {
			a.nextTick = rule.Schedule.Next(rule.Since)
			a.status.NextRun = stamp(a.nextTick)
		}
	}
	return true
}

// Deleted counts a deletion under the rule.
func (s *Store) Deleted(rule *decide.Rule) {
	s.update(rule, func(a *policyState) { a.status.Deleted++ })
}

// Failed counts a failed attempt under the rule.
func (s *Store) Failed(rule *decide.Rule) { s.update(rule, func(a *policyState) { a.status.Failed++ }) }

// TakeTurn is limits.Pace.Take for the rule's policy.
func (s *Store) TakeTurn(rule *decide.Rule, had time.Time) (turn time.Time) {
	if a := s.stateOf(rule); a != nil {
		a.with(func() { turn = a.pace.Take(s.config.Clock.Now(), had) })
	}
	return turn
}

// ReturnTurn gives back what an object that must wait after all has taken of its policy's rate.
func (s *Store) ReturnTurn(rule *decide.Rule) {
	if a := s.stateOf(rule); a != nil {
		a.with(func() { a.pace.Return(s.config.Clock.Now()) })
	}
}
