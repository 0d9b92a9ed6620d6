package deleter

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// Policy is one generation of a policy, and what became of it.
type Policy struct {
	Record *decide.Record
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

// account is all that the deleter keeps for one policy, through all its generations in one term.
type account struct {
	term      int64
	admitting sync.Mutex // serialises the breaker's checks; taken before mu, and never held over a request
	writing   sync.Mutex // keeps status writes in the order of their contents; taken before mu

	mu        sync.Mutex
	policy    Policy
	status    v1alpha1.PolicyStatus // as it is to be written
	written   v1alpha1.PolicyStatus
	problem   string // why its objects or the policy itself cannot be followed
	throttled bool
	tick      time.Time // the latest, while it is not yet in status
	pace      pace
	breaker   breaker
}

// accounts holds an account for each policy.
type accounts struct {
	byUID atomic.Pointer[map[types.UID]*account]
	dirty chan struct{} // some status may have changed
	// writers are the status writes that breakers have started.
	writers sync.WaitGroup
}

func newAccounts() *accounts {
	a := &accounts{dirty: make(chan struct{}, 1)}
	a.byUID.Store(&map[types.UID]*account{})
	return a
}

func (a *accounts) all() []*account { return slices.Collect(maps.Values(*a.byUID.Load())) }

// of returns nil for the label's rule, and for that of a policy that is gone.
func (a *accounts) of(rule *decide.Rule) *account {
	if rule.Policy == nil {
		return nil
	}
	return (*a.byUID.Load())[rule.Policy.UID()]
}

// update changes the account of the rule's policy, if it has one, and has its status written soon.
func (a *accounts) update(rule *decide.Rule, change func(*account)) {
	if found := a.of(rule); found != nil {
		found.with(func() { change(found) })
		a.touch()
	}
}

func (a *accounts) touch() {
	select {
	case a.dirty <- struct{}{}:
	default:
	}
}

func (a *account) with(use func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	use()
}

// SetPolicies names all the policies there are. It comes before their rules are put in force, one call at a time.
func (d *Deleter) SetPolicies(policies []Policy) {
	before, next := *d.accounts.byUID.Load(), map[types.UID]*account{}
	changed, inherits := len(before) != len(policies), false
	for _, policy := range policies {
		kept := before[policy.Record.UID()]
		if kept == nil || kept.term != policy.Term {
			inherits = inherits || kept != nil
			kept = &account{term: policy.Term, status: *policy.Stored.DeepCopy(), written: policy.Stored}
			// Nobody knows how many of these were sent before the last process ended.
			kept.status.Breaker = v1alpha1.BreakerStatus{Tripped: policy.Stored.Breaker.Tripped, Recent: kept.status.Breaker.Recent}
			kept.recordDeletions(policy.Stored.Breaker.Reserved, d.config.Clock.Now())
		}
		kept.with(func() { changed = kept.adopt(policy) || changed })
		next[policy.Record.UID()] = kept
	}
	d.accounts.byUID.Store(&next)
	if changed {
		d.accounts.touch()
	}
	if inherits {
		d.Reconsider(decide.Unknown, "")
		d.Reconsider(decide.LimitReached, "")
	}
}

// adopt reports whether anything has changed. The counts of deletions outlast an edit, and a tripped breaker does not.
func (a *account) adopt(policy Policy) bool {
	if policy.Record.SamePolicy(a.policy.Record) && policy.Rule == a.policy.Rule && policy.Detail == a.policy.Detail {
		return false
	}
	a.policy, a.problem, a.tick, a.pace, a.breaker.admitted = policy, "", time.Time{}, pace{}, nil
	if a.status.ObservedGeneration != policy.Record.Generation() {
		a.status.ObservedGeneration, a.status.Breaker.Tripped = policy.Record.Generation(), ""
	}
	a.status.NextRun, a.status.Scans = nil, false
	if rule := policy.Rule; rule != nil {
		a.pace, a.status.Scans = newPace(rule.Limits.Rate), rule.Scans
		if rule.Schedule != nil {
			a.status.NextRun = stamp(rule.Schedule.Next(rule.Since))
		}
	}
	return true
}

// Ticked notes that a rule's schedule has had a tick.
func (d *Deleter) Ticked(rule *decide.Rule, at time.Time) {
	d.accounts.update(rule, func(a *account) {
		if a.policy.Rule == rule {
			a.tick = at
		}
	})
}

// Unrun returns the first tick of the rule's policy whose run has not ended, or zero.
func (d *Deleter) Unrun(rule *decide.Rule) (tick time.Time) {
	if account := d.accounts.of(rule); account != nil {
		account.with(func() { tick = cmp.Or(account.status.NextRun, &metav1.Time{}).Time })
	}
	return tick
}

// Recount has the policies' counts brought up to date soon.
func (d *Deleter) Recount() { d.accounts.touch() }
