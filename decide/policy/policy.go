// Package policy gives policies of every format one face, and keeps a panic in one from reaching anything else.
package policy

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/expiry"
	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// Is reports whether the resource's objects are policies.
func Is(resource schema.GroupResource) bool {
	return kyverno.IsPolicies(resource) ||
		resource.Group == v1alpha1.Group && (resource.Resource == v1alpha1.ExpiryPolicies || resource.Resource == v1alpha1.ClusterExpiryPolicies)
}

// Policy is a compiled policy. It is safe for concurrent use, and knows nothing of a cluster.
type Policy struct {
	format
	Suspended bool
	// Inadmissible is a reason to refuse the policy when it is written, although a stored one can run.
	Inadmissible error
	// Bytes bounds the memory that it takes.
	Bytes  int
	dryRun bool

	panicked    func(*Panic)
	hasPanicked atomic.Bool
	broken      atomic.Pointer[Panic] // that of its schedule
}

type format interface {
	Rule(served []*decide.Resource) (*decide.Rule, error)
	// Namespaces returns the only namespaces that the policy can reach, or nil if they are not all known by name.
	Namespaces() []string
	Admissible() error
	HasExpressions() bool
	// ReadsNamespace reports whether an expression reads its object's Namespace.
	ReadsNamespace() bool
}

// Compiler compiles policies. The zero Compiler tells nobody of a panic but by the error.
type Compiler struct {
	// Panicked, unless nil, hears of each panic in the work on a policy.
	Panicked func(*Panic)
}

// Compile reads a policy's body. exceptions are the PolicyExceptions that name it.
func (c Compiler) Compile(content map[string]any, exceptions []*decide.Document) (*Policy, error) {
	p := &Policy{panicked: c.Panicked}
	if err := p.contain(Compiling, func() error { return p.compile(content, exceptions) }); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Policy) compile(content map[string]any, exceptions []*decide.Document) (err error) {
	weight, fits := weighSpec(content)
	if !fits {
		return errOversized
	}
	var b budget.Budget
	b.Spend(20*weight.Values, 4*weight.Structure()+4*weight.Text)
	object := unstructured.Unstructured{Object: content}
	switches := decide.ReadSwitches(object.GetAnnotations())
	p.Suspended, p.dryRun = switches.Suspend, switches.DryRun
	if object.GroupVersionKind().Group == v1alpha1.Group {
		var compiled *expiry.Policy
		if compiled, err = expiry.Compile(&b, object.GetNamespace(), content); err == nil {
			p.format, p.Suspended = compiled, p.Suspended || compiled.Spec.Suspend
		}
	} else {
		p.format, err = kyverno.Compile(&b, content, exceptions)
	}
	if b.Err() != nil {
		return fmt.Errorf("the policy is too much to compile, so split it or shorten its expressions: %w", b.Err())
	} else if err == nil {
		p.Inadmissible, p.Bytes = showable(p.Admissible()), b.Bytes()
	}
	return err
}

// Rule holds the policy against the resources that a cluster can expire. The caller sets Name, Policy and Since.
func (p *Policy) Rule(served []*decide.Resource) (rule *decide.Rule, err error) {
	if _, own := p.format.(*expiry.Policy); !own { // no wildcard of Kyverno's may reach a release
		served = slices.DeleteFunc(slices.Clone(served), (*decide.Resource).IsReleases)
	}
	if err := p.contain(Compiling, func() error {
		rule, err = p.format.Rule(served)
		return err
	}); err != nil {
		return nil, err
	}
	rule.DryRun = rule.DryRun || p.dryRun
	if p.containRule(rule); rule.Schedule != nil {
		rule.Schedule.Next(time.Unix(0, 0)) // a command must hear of a panic here, as it asks only once
	}
	if failure := p.broken.Load(); failure != nil {
		return nil, failure
	}
	return rule, nil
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

func isKyvernos(policy *decide.Document) bool { return policy.Key().Resource.Group != v1alpha1.Group }

// Since returns the value for Rule.Since when lapse first meets a policy.
func Since(policy *decide.Document, status v1alpha1.PolicyStatus, now time.Time) time.Time {
	switch {
	case !isKyvernos(policy):
		return expiry.Since(policy, status, now)
	case status.LastRun != nil:
		return status.LastRun.Time
	default:
		return policy.Created()
	}
}
