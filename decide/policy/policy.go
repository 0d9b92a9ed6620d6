// Package policy gives policies of every format one face.
package policy

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/expiry"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// Is reports whether the resource's objects are policies.
func Is(resource schema.GroupResource) bool {
	return kyverno.IsPolicies(resource) ||
		resource.Group == v1alpha1.Group && (resource.Resource == v1alpha1.ExpiryPolicies || resource.Resource == v1alpha1.ClusterExpiryPolicies)
}

// Policy is a compiled policy. It is immutable, and knows nothing of a cluster.
type Policy struct {
	format
	Suspended bool
	// Inadmissible is a reason to refuse the policy when it is written, although a stored one can run.
	Inadmissible error
	dryRun       bool
}

type format interface {
	Rule(served []*decide.Resource) (*decide.Rule, error)
	// Namespaces returns the only namespaces that the policy can reach, or nil if they are not all known by name.
	Namespaces() []string
	HasExpressions() bool
	// ReadsNamespace reports whether an expression reads its object's Namespace.
	ReadsNamespace() bool
}

// Compile reads a policy's body. exceptions are the PolicyExceptions that name it.
func Compile(content map[string]any, exceptions []*decide.Record) (*Policy, error) {
	object := unstructured.Unstructured{Object: content}
	switches := decide.ReadSwitches(object.GetAnnotations())
	p := &Policy{Suspended: switches.Suspend, dryRun: switches.DryRun}
	if object.GroupVersionKind().Group == v1alpha1.Group {
		compiled, err := expiry.Compile(object.GetNamespace(), content)
		if err != nil {
			return nil, err
		}
		p.format, p.Suspended, p.Inadmissible = compiled, p.Suspended || compiled.Spec.Suspend, compiled.Admissible()
		return p, nil
	}
	compiled, err := kyverno.Compile(content, exceptions)
	if err != nil {
		return nil, err
	}
	p.format, p.Inadmissible = compiled, compiled.Admissible()
	return p, nil
}

// Rule holds the policy against the resources that a cluster can expire. The caller sets Name, Policy and Since.
func (p *Policy) Rule(served []*decide.Resource) (*decide.Rule, error) {
	rule, err := p.format.Rule(served)
	if err == nil {
		rule.DryRun = rule.DryRun || p.dryRun
	}
	return rule, err
}

// Reach returns all that the policy's lookups can read.
func (p *Policy) Reach() []kyverno.Reach {
	if compiled, ok := p.format.(*kyverno.Policy); ok {
		return compiled.Reach()
	}
	return nil
}

// Lookups returns the resources of Reach that the policy's text names, and whether that is all. A query has a name if
// it gets one object.
func (p *Policy) Lookups() (queries []decide.Query, complete bool) {
	complete = true
	for _, reach := range p.Reach() {
		query := decide.Query{GroupVersionResource: reach.WithVersion(""), Subresource: reach.Subresource}
		if reach.Verb == kyverno.Get {
			query.Name = "any"
		}
		if reach.Resource == kyverno.Any {
			complete = false
		} else {
			queries = append(queries, query)
		}
	}
	return queries, complete
}

func isKyvernos(policy *decide.Record) bool { return policy.Key().Resource.Group != v1alpha1.Group }

// Since returns the value for Rule.Since when lapse first meets a policy.
func Since(policy *decide.Record, status v1alpha1.PolicyStatus, now time.Time) time.Time {
	switch {
	case !isKyvernos(policy):
		return expiry.Since(policy, status, now)
	case status.LastRun != nil:
		return status.LastRun.Time
	default:
		return policy.Created()
	}
}
