// Package kyverno compiles Kyverno's cleanup and deleting policies to a decide.Rule, and reads its resourceFilters.
//
// A policy deletes nothing here that it keeps in Kyverno, but for the cases that docs/kyverno.md lists first.
// What lapse does not support refuses the whole policy.
package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/body"
	"github.com/kube-lapse/lapse/decide/internal/budget"
)

const (
	cleanupGroup  = "kyverno.io"
	deletingGroup = "policies.kyverno.io"
	// maxItems bounds each list of conditions, variables, context entries and rules.
	maxItems = 256
)

// IsPolicies reports whether the resource's objects are policies that Compile takes.
func IsPolicies(resource schema.GroupResource) bool {
	names := map[string][]string{
		cleanupGroup:  {"cleanuppolicies", "clustercleanuppolicies"},
		deletingGroup: {"deletingpolicies", "namespaceddeletingpolicies"},
	}
	return slices.Contains(names[resource.Group], resource.Resource)
}

// Policy is a compiled policy. It is immutable, and knows nothing of a cluster.
type Policy struct {
	format
	common
}

// format is what cleanup and deleting policies each do in their own way.
type format interface {
	// resolve adds to the binding what the policy names.
	resolve(b *binding, served []*decide.Resource) error
	// names returns the only ones, globs among them, that it can match of a resource, or nil for any.
	names(*decide.Resource) []string
	evaluate(*look) (decide.Outcome, error)
}

// common is what compiling either format finds out.
type common struct {
	// compiling pays for that, and is nil afterwards.
	compiling *budget.Budget

	namespace   string
	schedule    decide.Schedule
	propagation metav1.DeletionPropagation
	selector    labels.Selector
	namespaces  []string // the only ones that it can reach, if they are known
	notes       []string
	// inadmissible is a reason for which Kyverno's webhook refuses a policy that its controller would run.
	inadmissible error

	hasConditions, readsBody, readsClock, readsNamespace, looksUp bool
	namespaceParts                                                decide.NamespaceParts
	parts                                                         decide.Parts
	// reach bounds the lookups.
	reach []Reach
	// wholeNamespace is set if an expression may read more of the Namespace than lapse keeps.
	wholeNamespace bool
	// secretField is a field beyond a Secret's metadata that an expression may read of something other than its object.
	secretField string
}

// commonSpec is the part of the spec that all four kinds have.
type commonSpec struct {
	Schedule                  string                     `json:"schedule"`
	DeletionPropagationPolicy metav1.DeletionPropagation `json:"deletionPropagationPolicy"`
}

// Compile reads a policy of any served version. exceptions are the PolicyExceptions that name it.
func Compile(b *budget.Budget, content map[string]any, exceptions []*decide.Document) (p *Policy, err error) {
	object := unstructured.Unstructured{Object: content}
	p = &Policy{common: common{compiling: b, namespace: object.GetNamespace(), selector: labels.Everything(), namespaceParts: decide.NamespaceParts{}, parts: decide.Parts{}}}
	var spec commonSpec
	if object.GroupVersionKind().Group == cleanupGroup {
		p.format, spec, err = compileCleanup(&p.common, content)
	} else {
		p.format, spec, err = compileDeleting(&p.common, content, exceptions)
	}
	if err == nil {
		p.schedule, err = parseSchedule(spec.Schedule, object.GetCreationTimestamp().Time)
	}
	p.propagation, p.compiling = spec.DeletionPropagationPolicy, nil
	if err := cmp.Or(err, body.CheckPropagation("deletionPropagationPolicy", p.propagation)); err != nil {
		return nil, err
	}
	return p, nil
}

// Admissible refuses what Kyverno's webhook does, beyond what Compile and Rule refuse.
func (p *Policy) Admissible() error { return p.inadmissible }

// HasExpressions reports whether the policy reads more of an object than what selects it.
func (p *Policy) HasExpressions() bool { return p.hasConditions }

// Namespaces returns the only namespaces that the policy can reach, or nil if they are not all known by name.
func (p *Policy) Namespaces() []string {
	if p.namespace != "" {
		return []string{p.namespace}
	}
	return p.namespaces
}

// Rule holds the policy against the resources that a cluster can expire. The caller sets Name, Policy and Since.
func (p *Policy) Rule(served []*decide.Resource) (*decide.Rule, error) {
	b := binding{versions: map[*decide.Resource]string{}}
	if err := p.resolve(&b, served); err != nil {
		return nil, err
	}
	if len(b.resources) == 0 {
		return nil, emptyError{b}
	}
	_, isDeleting := p.format.(*deleting)
	rule := &decide.Rule{
		Capabilities: decide.Capabilities{
			Verbs: decide.List | decide.Delete, Filters: decide.AllFilters, HeedsExceptions: isDeleting, RightsMayFollow: isDeleting,
			ScansWithoutWatch: true, OwnsPropagation: true, SharesStatus: true,
		},
		NamespaceParts: p.namespaceParts, Evaluate: p.outcome, Resources: b.resources, Namespace: p.namespace, Selector: p.selector, ReadsBody: p.readsBody,
		Parts: p.parts, Schedule: p.schedule, Propagation: p.propagation, Notes: slices.Concat(p.notes, b.skipped), Versions: map[*decide.Resource]string{},
	}
	for resource, version := range b.versions {
		rule.NameOnly(resource, p.names(resource))
		if p.readsBody && version != resource.Version { // metadata is the same in every version
			rule.Versions[resource] = version
		}
	}
	rule.Scans = p.readsClock || p.looksUp || len(rule.Versions) > 0
	return rule, nil
}

// binding collects the resources that a policy names, and why it lists nothing for its other names.
type binding struct {
	resources []*decide.Resource
	versions  map[*decide.Resource]string
	skipped   []string
	unserved  bool
}

// emptyError is that of a binding with no resource.
type emptyError struct{ binding }

func (e emptyError) Error() string {
	return cmp.Or(strings.Join(e.skipped, "; "), "the policy names no kind or resource") + ", so it would never delete anything"
}

func (e emptyError) Is(target error) bool { return e.unserved && target == decide.ErrNotServed }

// add reads a resource in one version: the preferred if the policy names that, and else the first that it names.
func (b *binding) add(resource *decide.Resource, version string) {
	if b.versions[resource] == "" {
		b.resources = append(b.resources, resource)
	} else if version != resource.Version {
		return
	}
	b.versions[resource] = version
}

func (b *binding) skip(format string, values ...any) {
	if reason := fmt.Errorf(format, values...); !slices.Contains(b.skipped, reason.Error()) {
		b.skipped, b.unserved = append(b.skipped, reason.Error()), b.unserved || errors.Is(reason, decide.ErrNotServed)
	}
}

// look is one policy's look at one object.
type look struct {
	*common
	object        *decide.Object
	budget        *budget.Budget
	readNamespace bool
	// paidFor has the lookups that it has made.
	paidFor map[*decide.Reply]bool
	// lookupError is that of the first failed lookup. No fallback in an expression can get past it.
	lookupError error
}

func (p *Policy) outcome(object *decide.Object) decide.Outcome {
	if p.namespace != "" && object.Meta.Namespace != p.namespace {
		return decide.Outcome{Reason: decide.NotMatched}
	}
	l := &look{common: &p.common, object: object, budget: &budget.Budget{Checkpoint: object.Checkpoint}}
	outcome, err := p.evaluate(l)
	if spent := l.budget.Err(); spent != nil && (err == nil || !strings.Contains(err.Error(), spent.Error())) {
		err = fmt.Errorf("the policy fails: %w", spent) // whatever else came of it means nothing
	}
	if l.readNamespace && object.Namespace == nil {
		outcome = decide.Outcome{Reason: decide.Unknown, Detail: "its Namespace has not been seen"}
	} else if err = cmp.Or(err, l.lookupError); err != nil {
		outcome = decide.Outcome{Reason: decide.EvaluationError, Detail: err.Error()}
	}
	outcome.ReadNamespace = l.readNamespace
	return outcome
}

// applies is the outcome for an object that goes. It has always been expired, so a catch-up run takes whatever
// matches then, as in Kyverno.
func applies() decide.Outcome {
	return decide.Outcome{Reason: decide.NotYetDue, Expiry: time.Unix(1, 0)}
}

// namespaceLabels returns those of a Namespace itself, and none for any other cluster-scoped object.
func (l *look) namespaceLabels() map[string]string {
	if l.object.Resource.IsNamespaces() {
		return l.object.Meta.Labels
	}
	l.readNamespace = l.readNamespace || l.object.Resource.Namespaced
	return cmp.Or(l.object.Namespace, &metav1.ObjectMeta{}).Labels
}

func checkLength(field string, length int) error {
	if length > maxItems {
		return fmt.Errorf("%s has more than %d entries: split the policy", field, maxItems)
	}
	return nil
}

// checkNames bounds the kinds or resources that a policy names, each of which is held against all that are served.
func checkNames(field string, count int) error {
	const maxNames = 1024
	if count > maxNames {
		return fmt.Errorf("%s names more than %d kinds or resources: split the policy", field, maxNames)
	}
	return nil
}
