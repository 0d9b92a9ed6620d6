package kyverno

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/celexpr"
)

// IsExceptions reports whether the resource's objects are the PolicyExceptions that can name a deleting policy.
func IsExceptions(resource schema.GroupResource) bool {
	return resource == schema.GroupResource{Group: deletingGroup, Resource: "policyexceptions"}
}

// exceptionSpec leaves out the fields that concern other kinds of policy. Without them an exception spares more.
type exceptionSpec struct {
	MatchConditions []expressionSpec `json:"matchConditions"`
	ExpiresAt       *metav1.Time     `json:"expiresAt"`
}

type exception struct {
	name       string
	conditions []*expression
	expiresAt  time.Time
}

// ExceptionsTo returns those of the exceptions that name the policy.
func ExceptionsTo(policy *decide.Document, exceptions []*decide.Document) []*decide.Document {
	key := policy.Key()
	return slices.DeleteFunc(slices.Clone(exceptions), func(exception *decide.Document) bool {
		spec, _ := exception.Body["spec"].(map[string]any)
		references, _ := spec["policyRefs"].([]any)
		return key.Resource.Group != deletingGroup || !slices.ContainsFunc(references, func(item any) bool {
			reference, _ := item.(map[string]any)
			return reference["kind"] == key.Resource.Kind && reference["name"] == key.Name()
		})
	})
}

// compileExceptions stops the policy for one that is broken, like any other exclusion.
func (c *common) compileExceptions(records []*decide.Document) (exceptions []exception, err error) {
	defer func(own []Reach) { c.reach = own }(c.reach)
	for _, record := range records {
		compiled, spec := exception{name: "the PolicyException " + record.Key().Path}, exceptionSpec{}
		content, _ := record.Body["spec"].(map[string]any)
		if err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &spec); err == nil {
			_, compiled.conditions, err = c.compileExpressions(nil, spec.MatchConditions)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", compiled.name, err)
		}
		if spec.ExpiresAt != nil {
			compiled.expiresAt, c.readsClock = spec.ExpiresAt.Time, true
		}
		exceptions = append(exceptions, compiled)
	}
	return exceptions, nil
}

func (e exception) spares(l *look, activation map[string]any) (bool, error) {
	if !e.expiresAt.IsZero() && l.object.Now.After(e.expiresAt) {
		return false, nil
	}
	// No webhook checks the author of an exception, who could tell from an object's fate what a lookup found.
	activation = maps.Clone(activation)
	activation[resourceVariable] = celexpr.Fail(errors.New("an exception cannot look up other objects: put that condition in the policy"))
	failed, err := l.firstFalse(e.conditions, activation)
	if err != nil {
		return true, fmt.Errorf("%s: %w", e.name, err)
	}
	return failed == nil, nil
}
