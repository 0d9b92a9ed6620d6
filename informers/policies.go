package informers

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

func isPolicies(resource *decide.Resource) bool {
	return resource.Group == v1alpha1.Group && (resource.Resource == v1alpha1.ExpiryPolicies || resource.Resource == v1alpha1.ClusterExpiryPolicies)
}

// policyConsumer asks for a refresh when a policy changes. The old rule need not wait for that: InForce reads the store.
type policyConsumer struct {
	passive
	cluster *Cluster
}

func (p policyConsumer) admits(record *decide.Record) bool {
	return !record.Key().Resource.Namespaced || p.cluster.config.Scope.hasNamespaceOf(record.Key())
}

func (p policyConsumer) put(previous, _, current *decide.Record) {
	if !current.SamePolicy(previous) {
		p.cluster.refreshSoon.send()
	}
}

func (p policyConsumer) remove(*decide.Record) { p.cluster.refreshSoon.send() }
func (p policyConsumer) listed()               { p.cluster.refreshSoon.send() }

// policies returns the last known policies, in a steady order.
func (l *layout) policies() []*decide.Record {
	var policies []*decide.Record
	for key, w := range l.watchers {
		if store := w.store.Load(); key.purpose == forPolicies && store != nil {
			for _, object := range (*store).List() {
				policies = append(policies, asRecord(object))
			}
		}
	}
	slices.SortFunc(policies, func(a, b *decide.Record) int { return strings.Compare(a.Key().Path, b.Key().Path) })
	return policies
}

// InForce implements decide.Lookup.
func (c *Cluster) InForce(rule *decide.Rule) bool {
	placed := c.layout.Load().rules[rule]
	return placed != nil && rule.Policy.SamePolicy(placed.policies.record(rule.Policy.Key().Path))
}

// Standing implements decide.Lookup.
func (c *Cluster) Standing(rule *decide.Rule) decide.Standing {
	placed := c.layout.Load().rules[rule]
	if placed == nil {
		return decide.Standing{}
	}
	standing := decide.Standing{PoliciesStale: placed.policies.problem(), Complete: true}
	for _, matcher := range placed.matchers {
		complete, problem := matcher.standing()
		standing.Complete, standing.Problem = standing.Complete && complete, cmp.Or(standing.Problem, problem)
	}
	return standing
}

// Matches yields the records that may have a result of the rule or, if that is nil, of any policy.
func (c *Cluster) Matches(rule *decide.Rule) iter.Seq[*decide.Record] {
	return func(yield func(*decide.Record) bool) {
		for _, matcher := range c.layout.Load().matchers {
			if rule != nil && !slices.Contains(matcher.plan.rules, rule) {
				continue
			}
			for _, record := range matcher.table.all() {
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
		for _, matcher := range placed.matchers {
			matcher.rereadAll()
		}
	}
}
