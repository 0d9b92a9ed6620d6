package informers

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-lapse/lapse/decide"
)

// View is what turning policies into rules needs to know of the cluster.
type View struct {
	// Resources are those that can be listed, watched and deleted, by someone.
	Resources []*decide.Resource
	// Missing returns the rights that lapse lacks to run the rule.
	Missing func(*decide.Rule) decide.Rights
}

// plan is the work of one watch on behalf of policies. All rules on an area share it. It is immutable.
type plan struct {
	rules []*decide.Rule
}

// placement is where a rule runs.
type placement struct {
	policies *watcher // the watch that would show a change to its policy
	matchers []*matcher
}

// areasOf returns where the rule's objects are watched. A namespaced policy is never shown anything else.
func (s Scope) areasOf(rule *decide.Rule) (areas []area) {
	for _, resource := range rule.Resources {
		switch {
		case rule.Namespace != "" || len(s.Namespaces) == 0 || !resource.Namespaced:
			areas = append(areas, area{resource, rule.Namespace})
		default:
			for _, namespace := range slices.Compact(slices.Sorted(slices.Values(s.Namespaces))) {
				areas = append(areas, area{resource, namespace})
			}
		}
	}
	return areas
}

func (s Scope) missingRights(rule *decide.Rule, granted func(area) verbs) (missing decide.Rights) {
	for _, where := range s.areasOf(rule) {
		if len(s.Namespaces) == 0 {
			where.namespace = "" // as for labels, Roles count only in the namespaces of the scope
		}
		if lacking := verbsForPolicies &^ granted(where); lacking != 0 {
			missing = append(missing, decide.Right{Verbs: lacking.names(), Resource: where.resource, Namespace: where.namespace})
		}
	}
	return missing
}

func (c *catalog) expirableResources() []*decide.Resource {
	return slices.SortedFunc(maps.Keys(c.expirable), compareNames)
}

// Resources asks the API server for what View.Resources would be now.
func (c *Cluster) Resources(ctx context.Context) ([]*decide.Resource, error) {
	served, err := c.discover(ctx, c.layout.Load().catalog)
	if err != nil {
		return nil, err
	}
	return served.expirableResources(), nil
}

// Missing asks the API server for what View.Missing would say now.
func (c *Cluster) Missing(ctx context.Context, rule *decide.Rule) (missing decide.Rights, err error) {
	missing = c.config.Scope.missingRights(rule, func(where area) (granted verbs) {
		if err == nil {
			granted, err = c.rights.review(ctx, where, verbsForPolicies)
		}
		return granted
	})
	return missing, err
}

// placeRules has the policies turned into rules, and adds to the next layout the watches that these need.
// A watch whose rules are unchanged goes on; any other lists again, to evaluate the new ones.
func (c *Cluster) placeRules(previous, next *layout) {
	rules := c.config.Rules(next.policies(), View{
		Resources: next.catalog.expirableResources(),
		Missing: func(rule *decide.Rule) decide.Rights {
			return c.config.Scope.missingRights(rule, func(where area) verbs { return next.grants[where].verbs })
		},
	})
	next.rules, next.matchers = map[*decide.Rule]*placement{}, map[area]*matcher{}
	byArea := map[area][]*decide.Rule{}
	for _, rule := range rules {
		next.rules[rule] = &placement{policies: inArea(rule.Policy.Key(), func(where area) *watcher {
			return next.watchers[watchKey{area: where, purpose: forPolicies}]
		})}
		for _, where := range c.config.Scope.areasOf(rule) {
			byArea[where] = append(byArea[where], rule)
		}
	}
	for where, rules := range byArea {
		m := previous.matchers[where]
		if m == nil || !slices.Equal(m.plan.rules, rules) {
			m = c.newMatcher(where, &plan{rules}, m)
		}
		next.matchers[where], next.watchers[m.watcher.watchKey] = m, m.watcher
		for _, rule := range rules {
			next.rules[rule].matchers = append(next.rules[rule].matchers, m)
		}
	}
}

// selector returns the requirements that all the rules have in common.
func (p *plan) selector() string {
	common, _ := p.rules[0].Selector.Requirements()
	for _, rule := range p.rules[1:] {
		own, _ := rule.Selector.Requirements()
		common = slices.DeleteFunc(slices.Clone(common), func(r labels.Requirement) bool { return !slices.ContainsFunc(own, r.Equal) })
	}
	return labels.NewSelector().Add(common...).String()
}

func readBodies(rules []*decide.Rule) bool {
	return slices.ContainsFunc(rules, func(rule *decide.Rule) bool { return rule.ReadsBody })
}
