package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/body"
)

// deletingSpec is that of DeletingPolicy and NamespacedDeletingPolicy.
type deletingSpec struct {
	commonSpec
	MatchConstraints admissionv1.MatchResources `json:"matchConstraints"`
	Variables        []expressionSpec           `json:"variables"`
	Conditions       []expressionSpec           `json:"conditions"`
}

type resourceRule = admissionv1.NamedRuleWithOperations

type deleting struct {
	namespaced                        bool
	rules, excluded                   []resourceRule
	objectSelector, namespaceSelector labels.Selector
	variables, conditions             []*expression
	exceptions                        []exception
}

func compileDeleting(c *common, content map[string]any, exceptions []*decide.Document) (*deleting, commonSpec, error) {
	var spec deletingSpec
	p := &deleting{namespaced: c.namespace != ""}
	err := body.Spec(content, &spec)
	if err == nil {
		err = p.compileConstraints(spec.MatchConstraints)
	}
	if err == nil {
		c.selector, c.namespaces = p.objectSelector, namesIn(p.namespaceSelector)
		c.namespaceParts.AddSelector(p.namespaceSelector)
		p.variables, p.conditions, err = c.compileExpressions(spec.Variables, spec.Conditions)
	}
	if err == nil {
		p.exceptions, err = c.compileExceptions(exceptions)
	}
	return p, spec.commonSpec, err
}

func (p *deleting) compileConstraints(spec admissionv1.MatchResources) (err error) {
	p.rules, p.excluded = spec.ResourceRules, spec.ExcludeResourceRules
	if len(p.rules) == 0 {
		return errors.New("matchConstraints.resourceRules is empty: name at least one resource")
	}
	names := 0
	for _, rule := range slices.Concat(p.rules, p.excluded) {
		names += len(rule.Resources)
		if err := cmp.Or(checkLength("apiGroups", len(rule.APIGroups)), checkLength("apiVersions", len(rule.APIVersions)), checkNames("matchConstraints", names)); err != nil {
			return err
		}
		if rule.Scope != nil && !slices.Contains([]admissionv1.ScopeType{admissionv1.AllScopes, admissionv1.ClusterScope, admissionv1.NamespacedScope}, *rule.Scope) {
			return fmt.Errorf("matchConstraints: scope is %.100q: write Cluster, Namespaced or *", *rule.Scope)
		}
	}
	if p.objectSelector, err = decide.ParseSelector(cmp.Or(spec.ObjectSelector, &metav1.LabelSelector{})); err != nil {
		return fmt.Errorf("matchConstraints.objectSelector: %w", err)
	}
	if p.namespaceSelector, err = decide.ParseSelector(cmp.Or(spec.NamespaceSelector, &metav1.LabelSelector{})); err != nil {
		return fmt.Errorf("matchConstraints.namespaceSelector: %w", err)
	}
	return checkLength("matchConstraints", len(p.rules)+len(p.excluded))
}

// namesIn returns the only Namespaces that the selector can pick, or nil if it does not name them.
func namesIn(selector labels.Selector) []string {
	requirements, _ := selector.Requirements()
	for _, each := range requirements {
		if operator := each.Operator(); each.Key() == corev1.LabelMetadataName && (operator == selection.In || operator == selection.Equals) {
			return each.ValuesUnsorted()
		}
	}
	return nil
}

// resolve takes groups, versions and resources literally, as Kyverno does.
func (p *deleting) resolve(b *binding, served []*decide.Resource) error {
	for _, rule := range p.rules {
		for _, name := range rule.Resources {
			found := false
			for _, resource := range served {
				if resource.Resource != name || !slices.Contains(rule.APIGroups, resource.Group) {
					continue
				}
				versions := slices.DeleteFunc(slices.Clone(rule.APIVersions), func(version string) bool { return !slices.Contains(resource.Versions, version) })
				if len(versions) == 0 {
					continue
				}
				if found = true; p.namespaced && !resource.Namespaced {
					b.skip("%s is cluster-scoped, and a NamespacedDeletingPolicy reaches only its own namespace", resource)
					continue
				}
				for _, version := range versions {
					b.add(resource, version)
				}
			}
			if !found {
				b.skip("%w %.100q with apiGroups %.100q and apiVersions %.100q (Kyverno does not expand *)", decide.ErrNotServed, name, firstFew(rule.APIGroups), firstFew(rule.APIVersions))
			}
		}
	}
	return nil
}

func firstFew(names []string) []string { return names[:min(len(names), 8)] }

func (p *deleting) names(resource *decide.Resource) (names []string) {
	for _, rule := range p.rules {
		if !coversResource(rule, resource) {
			continue
		} else if len(rule.ResourceNames) == 0 {
			return nil
		}
		names = append(names, rule.ResourceNames...)
	}
	return names
}

// covers ignores operations, without which an exclusion does nothing in Kyverno, and versions.
func covers(rule resourceRule, object *decide.Object) bool {
	return coversResource(rule, object.Resource) && (len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, object.Meta.Name))
}

func coversResource(rule resourceRule, resource *decide.Resource) bool {
	has := func(list []string, name string) bool {
		return slices.Contains(list, name) || slices.Contains(list, "*")
	}
	return has(rule.APIGroups, resource.Group) &&
		(has(rule.Resources, resource.Resource) || slices.Contains(rule.Resources, "*/*") || slices.Contains(rule.Resources, resource.Resource+"/*")) &&
		(rule.Scope == nil || *rule.Scope == admissionv1.AllScopes || resource.Namespaced == (*rule.Scope == admissionv1.NamespacedScope))
}

func (p *deleting) matches(l *look) bool {
	object := l.object
	// A rule for other versions alone does not match in Kyverno.
	included := func(rule resourceRule) bool {
		return covers(rule, object) && slices.ContainsFunc(rule.APIVersions, func(version string) bool {
			return version == "*" || slices.Contains(object.Resource.Versions, version)
		})
	}
	return slices.ContainsFunc(p.rules, included) && !slices.ContainsFunc(p.excluded, func(rule resourceRule) bool { return covers(rule, object) }) &&
		p.objectSelector.Matches(labels.Set(object.Meta.Labels)) &&
		(p.namespaceSelector.Empty() || !object.Resource.Namespaced && !object.Resource.IsNamespaces() || p.namespaceSelector.Matches(labels.Set(l.namespaceLabels())))
}

func (p *deleting) evaluate(l *look) (decide.Outcome, error) {
	if !p.matches(l) {
		return decide.Outcome{Reason: decide.NotMatched}, nil
	}
	activation := l.activation(p.variables)
	for _, each := range p.exceptions {
		if spares, err := each.spares(l, activation); spares || err != nil {
			return decide.Outcome{Reason: decide.ConditionFalse, Detail: each.name + " spares it"}, err
		}
	}
	failed, err := l.firstFalse(p.conditions, activation)
	if failed != nil {
		return decide.Outcome{Reason: decide.ConditionFalse, Detail: failed.name + " is false"}, nil
	}
	return applies(), err
}
