package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/internal/celexpr"
)

// The variables of a deleting policy. No expression can name the clock itself.
const (
	objectVariable    = "object"
	namespaceVariable = "namespaceObject"
	resourceVariable  = "resource"
	variablePrefix    = "variables."
	clockVariable     = "@now"
)

type expressionSpec struct {
	Name       string `json:"name"`
	Expression string `json:"expression"`
}

// expression is a compiled variable or condition of a deleting policy.
type expression struct {
	expressionSpec
	name    string // as messages give it
	program *celexpr.Program
}

func (c *common) compileExpressions(variableSpecs, conditionSpecs []expressionSpec) (variables, conditions []*expression, err error) {
	if err := cmp.Or(checkLength("variables", len(variableSpecs)), checkLength("conditions", len(conditionSpecs))); err != nil || len(variableSpecs)+len(conditionSpecs) == 0 {
		return nil, nil, err
	}
	env, err := celEnvironment(c.namespace != "")
	if err != nil {
		return nil, nil, err
	}
	for _, spec := range variableSpecs {
		compiled, output, err := c.compileExpression(env, "variable", spec)
		if err != nil {
			return nil, nil, err
		}
		if slices.ContainsFunc(variables, func(earlier *expression) bool { return earlier.Name == spec.Name }) {
			return nil, nil, fmt.Errorf("%s is defined twice", compiled.name)
		}
		if env, err = env.With(c.compiling, variablePrefix+spec.Name, output); err != nil {
			return nil, nil, err
		}
		variables = append(variables, compiled)
	}
	for _, spec := range conditionSpecs {
		compiled, output, err := c.compileExpression(env, "condition", spec)
		if err != nil {
			return nil, nil, err
		}
		if !output.IsExactType(cel.BoolType) {
			return nil, nil, fmt.Errorf("%s gives %s, and must give bool: for a field, write == true", compiled.name, output)
		}
		c.hasConditions, conditions = true, append(conditions, compiled)
	}
	return variables, conditions, nil
}

func (c *common) compileExpression(env *celexpr.Environment, role string, spec expressionSpec) (*expression, *cel.Type, error) {
	e := &expression{expressionSpec: spec, name: fmt.Sprintf("the %s %.100q", role, spec.Name)}
	checked, err := env.Check(c.compiling, e.name, spec.Expression)
	if err != nil {
		return nil, nil, cmp.Or(unsupported(checked, e), err)
	}
	for _, use := range celexpr.Uses(checked) {
		switch use.Variable {
		case clockVariable:
			c.readsClock = true
		case resourceVariable:
			c.looksUp = true
		case objectVariable:
			c.readsBody = c.readsBody || use.Field != "metadata" && use.Field != "kind"
			c.parts = c.parts.With(use.Path...)
		case namespaceVariable:
			c.readsNamespace = true
			c.namespaceParts.AddRead(use.Inner, use.Key)
			if use.Field != "metadata" || !slices.Contains(celexpr.NamespaceFields(), use.Inner) {
				c.looksUp, c.wholeNamespace = true, true
			} else {
				c.parts = c.parts.With(use.Path...) // a Namespace is its own
			}
		}
	}
	c.noteSecretFields([]string{spec.Expression})
	c.noteCELLookups(checked)
	if e.program, err = env.Plan(c.compiling, e.name, checked); err != nil {
		return nil, nil, err
	}
	return e, checked.OutputType(), nil
}

// unsupported names what an expression that does not compile uses of Kyverno's that lapse lacks, if anything.
func unsupported(parsed *cel.Ast, e *expression) error {
	lacking := map[string]string{
		"http": "it calls no outside URL", "globalContext": "read the objects with resource.Get or resource.List",
		"Post": "it only reads", "post": "it only reads", "GetMetadata": "it contacts no registry", "getMetadata": "it contacts no registry",
		"random": "a verdict must be repeatable", "x509": "remove it", "gzip": "remove it", "listObjToMap": "use transformMapEntry",
		"request": "a deletion has none, so it fails in Kyverno too", "oldObject": "it fails in Kyverno too", "exceptions": "it fails in Kyverno too",
	}
	if parsed == nil {
		return nil
	}
	for _, node := range ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), ast.AllMatcher()) {
		if name := cmp.Or(node.AsIdent(), node.AsCall().FunctionName()); lacking[name] != "" {
			return fmt.Errorf("%s uses %s, which lapse does not support: %s", e.name, name, lacking[name])
		}
	}
	return nil
}

// activation returns the variables for one object. Each is evaluated once, when it is first needed.
func (l *look) activation(variables []*expression) map[string]any {
	activation := map[string]any{
		objectVariable:    func() any { return l.object.Content() },
		namespaceVariable: l.namespaceObject,
		resourceVariable:  opaque[*look]{l, resourceType},
		clockVariable:     l.object.Now,
	}
	for _, variable := range variables {
		activation[variablePrefix+variable.Name] = sync.OnceValue(func() ref.Val {
			result, err := variable.evaluate(l.budget, activation)
			if err != nil {
				return celexpr.Fail(err)
			}
			return result
		})
	}
	return activation
}

// namespaceObject comes from memory, unless the policy reads more of it than lapse keeps.
func (l *look) namespaceObject() any {
	object, name := l.object, l.object.Meta.Namespace
	switch {
	case object.Resource.IsNamespaces() && !l.wholeNamespace:
		return object.Content()
	case object.Resource.IsNamespaces():
		name = object.Meta.Name
	case !object.Resource.Namespaced:
		return types.NullValue
	case !l.wholeNamespace:
		if l.readNamespace = true; object.Namespace == nil {
			return celexpr.Fail(errors.New("its Namespace has not been seen"))
		}
		return object.NamespaceContent()
	}
	return l.fetch(namespaceQuery(name))
}

func namespaceQuery(name string) decide.Query {
	return decide.Query{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("namespaces"), Name: name}
}

func (e *expression) evaluate(b *budget.Budget, activation map[string]any) (ref.Val, error) {
	result, err := e.program.Eval(b, activation)
	if err != nil {
		return nil, fmt.Errorf("%s fails: %s", e.name, celexpr.Explain(e.Expression, err))
	}
	return result, nil
}

// firstFalse returns a condition that is false, which hides the errors of the others, or else the first error.
func (l *look) firstFalse(conditions []*expression, activation map[string]any) (_ *expression, failure error) {
	for _, each := range conditions {
		result, err := each.evaluate(l.budget, activation)
		if err == nil && result != types.True {
			return each, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, failure
}
