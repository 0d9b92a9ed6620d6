package expiry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/uses"
)

// Rule holds the policy against the resources that a cluster can expire. The caller sets Name, Policy and Since.
func (p *Policy) Rule(served []*decide.Resource) (*decide.Rule, error) {
	rule := &decide.Rule{
		Capabilities: decide.Capabilities{Verbs: decide.AllVerbs}, NamespaceParts: p.namespaceParts(),
		Evaluate: p.evaluate, Namespace: p.namespace, Selector: p.match.selector, Parts: p.parts(),
		After: p.after, Renewable: p.at == nil, Max: p.maxAge, Basis: p.basis, Schedule: p.schedule, Propagation: p.Spec.PropagationPolicy, GracePeriodSeconds: p.Spec.GracePeriodSeconds,
		SkipsHooks: p.Spec.SkipHooks, DryRun: p.Spec.DryRun, Limits: p.limits,
	}
	if err := p.Admissible(); err != nil {
		rule.Notes = []string{"warning: it runs as it was stored, but would be refused now, since " + err.Error()}
	}
	for _, each := range p.expressions() {
		rule.ReadsBody, rule.Scans = rule.ReadsBody || each.readsBody, rule.Scans || each.readsClock
	}
	for _, name := range p.match.resources {
		resource, err := resolve(name, served)
		if err == nil {
			err = p.admit(resource)
		}
		if err != nil {
			return nil, fmt.Errorf("match.resources: %w", err)
		}
		if !slices.Contains(rule.Resources, resource) {
			rule.Resources = append(rule.Resources, resource)
			if rule.NameOnly(resource, p.match.names); p.readsEnding(resource) || p.from() == v1alpha1.Unused && resource.IsSecrets() {
				rule.ReadsBodyOf = append(rule.ReadsBodyOf, resource)
			}
		}
	}
	for _, excluded := range p.exclude {
		for _, name := range excluded.resources {
			// An exclusion may name several resources.
			if _, err := resolve(name, served); errors.Is(err, decide.ErrNotServed) {
				return nil, fmt.Errorf("%s.resources: %w", excluded.field, err)
			}
		}
	}
	switch releases := slices.ContainsFunc(rule.Resources, (*decide.Resource).IsReleases); {
	case releases && len(rule.Resources) > 1 && p.from() == v1alpha1.LastDeployed:
		return nil, errors.New("match.resources: from: LastDeployed takes either Namespaces or releases: give each a policy of its own")
	case !releases && p.Spec.SkipHooks:
		rule.Notes = append(rule.Notes, "skipHooks has no effect, as it does not match releases.helm.sh")
	}
	p.relate(rule, served)
	return rule, nil
}

// readsEnding reports whether it matters to the policy if the resource's objects have finished.
func (p *Policy) readsEnding(resource *decide.Resource) bool {
	return (p.from() == v1alpha1.Finished || p.Spec.Keep != nil) && finisherOf(resource) != nil
}

func (p *Policy) parts() decide.Parts {
	parts := decide.Parts{}
	for _, each := range p.expressions() {
		for _, use := range each.objectUses {
			parts = parts.With(use.Path...)
		}
	}
	if p.from() == v1alpha1.Unused {
		parts = parts.With("type")
	}
	if p.from() == v1alpha1.Finished || p.Spec.Keep != nil {
		for _, path := range finishPaths() {
			parts = parts.With(strings.Split(path, ".")...)
		}
	}
	return parts
}

func (p *Policy) namespaceParts() decide.NamespaceParts {
	parts := decide.NamespaceParts{}
	for _, each := range append(slices.Clip(p.exclude), p.match) {
		parts.AddSelector(each.namespaceSelector)
	}
	for _, each := range p.expressions() {
		for _, use := range each.namespaceUses {
			parts.AddRead(use.Inner, use.Key)
		}
	}
	return parts
}

func resolve(name decide.ResourceName, served []*decide.Resource) (*decide.Resource, error) {
	return decide.OnlyResource(name.String(), decide.Named(served, name.Names))
}

func (p *Policy) admit(resource *decide.Resource) error {
	switch {
	case p.namespace != "" && !resource.Namespaced:
		return fmt.Errorf("%s is cluster-scoped, and an ExpiryPolicy reaches only its own namespace: use a ClusterExpiryPolicy", resource)
	case p.match.needsNamespace() && !resource.Namespaced && !resource.IsNamespaces():
		return fmt.Errorf("%s is cluster-scoped, so namespaces and namespaceSelector can never match it: give it a policy of its own", resource)
	case p.from() == v1alpha1.Finished && finisherOf(resource) == nil:
		return fmt.Errorf("from: Finished is for Jobs and Pods, and for custom resources that run, not %s: read its time of finishing with expire.at", resource)
	case p.from() == v1alpha1.Unused && !uses.CanBeUnused(resource):
		return fmt.Errorf("from: Unused is for ConfigMaps, Secrets and PersistentVolumeClaims, not %s", resource)
	case p.from() == v1alpha1.LastDeployed && !resource.IsNamespaces() && !resource.IsReleases():
		return fmt.Errorf("from: LastDeployed is for Namespaces and releases.helm.sh, not %s", resource)
	default:
		return nil
	}
}

func (p *Policy) from() v1alpha1.Origin { return cmp.Or(p.Spec.Expire, &v1alpha1.Expire{}).From }

func (p *Policy) expressions() []*expression {
	if p.at == nil {
		return p.conditions
	}
	return append(slices.Clip(p.conditions), p.at)
}

// HasExpressions reports whether the policy has any CEL.
func (p *Policy) HasExpressions() bool { return len(p.expressions()) > 0 }

// ReadsNamespace reports whether an expression reads its object's Namespace.
func (p *Policy) ReadsNamespace() bool {
	return slices.ContainsFunc(p.expressions(), func(each *expression) bool { return each.readsNamespace })
}

// Namespaces returns the only namespaces that the policy can reach, or nil if they are not all known by name.
func (p *Policy) Namespaces() []string {
	switch {
	case p.namespace != "":
		return []string{p.namespace}
	case strings.ContainsAny(strings.Join(p.match.namespaces, ""), "*?"):
		return nil
	default:
		return p.match.namespaces
	}
}

// Since returns the value for Rule.Since. Only ticks that passed while lapse was not there are made up for: those
// from before an edit, or from a time when the policy could not run, are not.
func Since(policy *decide.Document, status v1alpha1.PolicyStatus, now time.Time) time.Time {
	switch {
	case status.ObservedGeneration == policy.Generation() && status.NextRun != nil:
		return status.NextRun.Add(-time.Millisecond)
	case status.ObservedGeneration == 0 && policy.Generation() == 1:
		return policy.Created()
	default:
		return now
	}
}
