package informers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-lapse/lapse/decide"
)

// View is what turning policies into rules needs to know of the cluster.
type View struct {
	// Resources are those that can be listed, watched and deleted, by someone.
	Resources []*decide.Resource
	// Missing returns the rights that lapse lacks to run the rule.
	Missing func(*decide.Rule) decide.Rights
	// MayWatch reports whether lapse may watch all of the rule's objects.
	MayWatch func(*decide.Rule) bool
	// Term returns the number of the term in which the policy was listed.
	Term func(policy *decide.Record) int64
	// Revoked reports whether the rule's policy has been seen to change. It may have changed back, but the rule's
	// deadlines are lost, so it must be replaced.
	Revoked func(*decide.Rule) bool
}

func (s Scope) view(served *catalog, granted func(area) verbs) View {
	return View{
		Resources: served.expirableResources(),
		Missing:   func(rule *decide.Rule) decide.Rights { return s.missingRights(rule, verbsFor(rule), granted) },
		MayWatch:  func(rule *decide.Rule) bool { return s.missingRights(rule, verbWatch, granted) == nil },
	}
}

// plan is the work of one watch on behalf of policies. All rules on an area share it. It is immutable.
type plan struct {
	rules []*decide.Rule
}

// placement is where a rule runs.
type placement struct {
	policies *watcher // the watch that would show a change to its policy
	readers  []reader
	revoked  *atomic.Bool
}

// reader keeps the results of rules in one area: a matcher or a scanner.
type reader interface {
	records() *table
	// rescan follows each tick of a rule that scans.
	rescan()
	// standing reports whether every object has been evaluated and, if a failure is the cause of a no, which.
	standing() (complete bool, problem string)
}

// reconsider announces that the area has been read for the rules. A limit waits for all of its rule's areas, so the
// objects in the others may go now too.
func (a area) reconsider(sink Sink, rules ...*decide.Rule) {
	if slices.ContainsFunc(rules, func(rule *decide.Rule) bool { return rule.Namespace == "" && rule.Limits.MaxDeletes > 0 }) {
		a.namespace = ""
	}
	sink.Reconsider(decide.Unknown, a.namespace)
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

func verbsFor(rule *decide.Rule) verbs {
	if rule.Kyverno {
		return verbsForKyverno
	}
	return verbsForPolicies
}

func (s Scope) missingRights(rule *decide.Rule, needed verbs, granted func(area) verbs) (missing decide.Rights) {
	for _, where := range s.areasOf(rule) {
		if len(s.Namespaces) == 0 {
			where.namespace = "" // as for labels, Roles count only in the namespaces of the scope
		}
		if lacking := needed &^ granted(where); lacking != 0 {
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
	missing = c.config.Scope.missingRights(rule, verbsFor(rule), func(where area) (granted verbs) {
		if err == nil {
			var unsure verbs
			if granted, unsure, err = c.rights.review(ctx, where, verbsFor(rule)); unsure != 0 {
				err = fmt.Errorf("the authorizer cannot say whether lapse may %s %s", unsure, where)
			}
		}
		return granted
	})
	return missing, err
}

// placeRules has the policies turned into rules, and adds to the next layout the watches that these need.
// A watch whose rules are unchanged goes on; any other lists again, to evaluate the new ones.
func (c *Cluster) placeRules(previous, next *layout) {
	next.countExceptions()
	terms, view := next.policyTerms(), c.config.Scope.view(next.catalog, func(where area) verbs { return next.grants[where].verbs })
	view.Term = func(policy *decide.Record) int64 { return terms[next.watcherOf(policy)] }
	view.Revoked = func(rule *decide.Rule) bool {
		return previous.rules[rule] != nil && previous.rules[rule].revoked.Load()
	}
	rules := c.config.Rules(next.policies(), view)
	next.rules, next.matchers, next.scanners = map[*decide.Rule]*placement{}, map[area]*matcher{}, map[area][]*scanner{}
	byArea, tenants := map[area][]*decide.Rule{}, map[string]bool{}
	defer c.share.Keep(tenants)
	for _, rule := range rules {
		tenants[rule.Namespace] = true
		next.rules[rule] = &placement{policies: next.watcherOf(rule.Policy), revoked: new(atomic.Bool)}
		if before := previous.rules[rule]; before != nil {
			next.rules[rule].revoked = before.revoked
		}
		for _, where := range c.config.Scope.areasOf(rule) {
			if rule.Kyverno && rule.Scans {
				c.placeScanner(previous, next, where, rule)
			} else {
				byArea[where] = append(byArea[where], rule)
			}
		}
	}
	for where, rules := range byArea {
		m := previous.matchers[where]
		if m == nil || !slices.Equal(m.plan.rules, rules) {
			m = c.newMatcher(where, &plan{rules}, m)
		}
		next.matchers[where], next.watchers[m.watcher.watchKey] = m, m.watcher
		for _, rule := range rules {
			next.rules[rule].readers = append(next.rules[rule].readers, m)
		}
	}
}

func (c *Cluster) placeScanner(previous, next *layout, where area, rule *decide.Rule) {
	s := c.newScanner(where, rule)
	if i := slices.IndexFunc(previous.scanners[where], func(s *scanner) bool { return s.rule == rule }); i >= 0 {
		s = previous.scanners[where][i]
	}
	next.scanners[where], next.rules[rule].readers = append(next.scanners[where], s), append(next.rules[rule].readers, s)
}

func (p *plan) selector() string {
	var selectors []labels.Selector
	for _, rule := range p.rules {
		selectors = append(selectors, rule.Selector)
	}
	return decide.CommonSelector(selectors).String()
}

func readBodies(rules []*decide.Rule) bool {
	return slices.ContainsFunc(rules, func(rule *decide.Rule) bool { return rule.ReadsBody })
}
