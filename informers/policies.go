package informers

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// policyConsumer asks for a refresh when a policy or an exception changes. The old rule need not wait for that: InForce
// reads the store, and Standing the count of changes.
type policyConsumer struct {
	passive
	watcher *watcher
}

func (p policyConsumer) admits(record *decide.Record) bool {
	return p.watcher.cluster.config.Scope.hasPolicy(record.Key())
}

func (s Scope) hasPolicy(key decide.Key) bool {
	return kyverno.IsExceptions(key.Resource.GroupResource()) || (!key.Resource.Namespaced || s.HasNamespaceOf(key)) && s.Shard.Has(key)
}

func (p policyConsumer) put(previous, _, current *decide.Record) {
	if current.SamePolicy(previous) {
		return
	}
	for rule, placed := range p.watcher.cluster.layout.Load().rules {
		// That of a later generation may be placed already, as the store is ahead of its handler.
		if previous != nil && rule.Policy.UID() == current.UID() && rule.Policy.Generation() <= previous.Generation() && rule.Policy.Version() != current.Version() {
			placed.revoked.Store(true)
		}
	}
	p.listed()
}

func (p policyConsumer) remove(*decide.Record) { p.listed() }

func (p policyConsumer) listed() {
	p.watcher.changes.Add(1)
	p.watcher.cluster.refreshSoon.send()
}

// countExceptions comes before policies, so that a change in between counts as not taken in.
func (l *layout) countExceptions() {
	l.exceptions = map[*watcher]int64{}
	for key, w := range l.watchers {
		if key.purpose == forPolicies && kyverno.IsExceptions(key.resource.GroupResource()) {
			l.exceptions[w] = w.changes.Load()
		}
	}
}

// exceptionsStale says why the rules might lack an exception.
func (l *layout) exceptionsStale() (problem string) {
	for w, counted := range l.exceptions {
		if problem = cmp.Or(problem, w.problem()); w.changes.Load() != counted {
			problem = cmp.Or(problem, "the PolicyExceptions have changed, and are being read")
		}
	}
	return problem
}

func (l *layout) watcherOf(policy *decide.Record) *watcher {
	return inArea(policy.Key(), func(where area) *watcher { return l.watchers[watchKey{area: where, purpose: forPolicies}] })
}

// policies returns the last known policies and exceptions, in a steady order.
func (l *layout) policies() []*decide.Record {
	var policies []*decide.Record
	for key, w := range l.watchers {
		if key.purpose == forPolicies {
			policies = append(policies, w.all()...)
		}
	}
	slices.SortFunc(policies, func(a, b *decide.Record) int { return strings.Compare(a.Key().Path, b.Key().Path) })
	return policies
}

// InForce implements decide.Lookup.
func (c *Cluster) InForce(rule *decide.Rule) bool {
	placed := c.layout.Load().rules[rule]
	return placed != nil && !placed.revoked.Load() && rule.Policy.SamePolicy(placed.policies.record(rule.Policy.Key().Path))
}

// Standing implements decide.Lookup.
func (c *Cluster) Standing(rule *decide.Rule) decide.Standing {
	current := c.layout.Load()
	placed := current.rules[rule]
	if placed == nil || c.skew.isAhead() { // no status may be written by a wrong clock
		return decide.Standing{}
	}
	standing := decide.Standing{PoliciesStale: placed.policies.problem(), Complete: true}
	standing.Throttled = c.share.Throttled(rule.Namespace)
	if kyverno.HeedsExceptions(rule.Policy.Key().Resource) {
		standing.PoliciesStale = cmp.Or(standing.PoliciesStale, current.exceptionsStale(), c.coverage().exceptionsUnknown)
	}
	if rule.Kyverno {
		standing.PoliciesStale = cmp.Or(standing.PoliciesStale, current.filtersProblem())
	}
	for _, reader := range placed.readers {
		complete, problem := reader.standing()
		standing.Complete, standing.Problem = standing.Complete && complete, cmp.Or(standing.Problem, problem)
	}
	return standing
}

// Matches yields the records that may have a result of the rule or, if that is nil, of any policy.
func (c *Cluster) Matches(rule *decide.Rule) iter.Seq[*decide.Record] {
	return func(yield func(*decide.Record) bool) {
		tables := map[*table]bool{}
		for each, placed := range c.layout.Load().rules {
			for _, reader := range placed.readers {
				if rule == nil || rule == each {
					tables[reader.records()] = true
				}
			}
		}
		for table := range tables {
			for _, record := range table.all() {
				if !yield(record) {
					return
				}
			}
		}
	}
}

// Rescan has the objects of a rule that scans evaluated again, now that a tick has passed. It does not wait for that.
func (c *Cluster) Rescan(rule *decide.Rule) {
	if placed := c.layout.Load().rules[rule]; placed != nil {
		for _, reader := range placed.readers {
			reader.rescan()
		}
	}
}
