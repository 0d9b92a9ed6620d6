package expiry

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/internal/celexpr"
)

const (
	objectVariable    = "object"
	namespaceVariable = "namespaceObject"
	clockVariable     = "now"
)

// celEnvironment is built on first use, so that a cluster without policies does not pay for it.
var celEnvironment = sync.OnceValues(func() (*celexpr.Environment, error) {
	return celexpr.NewEnvironment(
		cel.Variable(objectVariable, cel.DynType),
		cel.Variable(namespaceVariable, cel.DynType),
		cel.Variable(clockVariable, cel.TimestampType),
		cel.Function("ttl", cel.Overload("ttl_string", []*cel.Type{cel.StringType}, cel.DurationType, cel.UnaryBinding(ttl))),
	)
})

func ttl(argument ref.Val) ref.Val {
	text, _ := argument.Value().(string) // the overload has checked the type
	duration, err := decide.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return celexpr.Fail(fmt.Errorf("the value given to ttl %w", err))
	}
	return types.Duration{Duration: duration}
}

// expression is compiled CEL, with what it was found to read.
type expression struct {
	name, source                          string
	want                                  *cel.Type
	program                               *celexpr.Program
	readsBody, readsNamespace, readsClock bool
	objectUses, namespaceUses             []celexpr.Use
}

func compileCondition(b *budget.Budget, condition v1alpha1.Condition) (*expression, error) {
	return compile(b, fmt.Sprintf("the condition %.100q", condition.Name), condition.Expression, cel.BoolType)
}

func compileTimestamp(b *budget.Budget, source string) (*expression, error) {
	compiled, err := compile(b, "expire.at", source, cel.TimestampType)
	if err == nil && compiled.readsClock {
		return nil, errors.New("expire.at reads now, which would move the deadline at every look: count from a field of the object")
	}
	return compiled, err
}

func compile(b *budget.Budget, name, source string, want *cel.Type) (*expression, error) {
	env, err := celEnvironment()
	if err != nil {
		return nil, err
	}
	checked, err := env.Check(b, name, source)
	if err != nil {
		return nil, err
	}
	if got := checked.OutputType(); !got.IsExactType(want) && !got.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("%s gives %s, and must give %s", name, got, want)
	}
	e := &expression{name: name, source: source, want: want}
	if err := e.findReads(checked); err != nil {
		return nil, err
	}
	if e.program, err = env.Plan(b, name, checked); err != nil {
		return nil, err
	}
	return e, nil
}

// findReads errs towards more: any use of object that is not plainly of its metadata or type reads the body.
func (e *expression) findReads(checked *cel.Ast) error {
	for _, use := range celexpr.Uses(checked) {
		switch field := use.Field; use.Variable {
		case clockVariable:
			e.readsClock = true
		case objectVariable:
			e.readsBody = e.readsBody || field != "metadata" && field != "kind" && field != "apiVersion"
			e.objectUses = append(e.objectUses, use)
		case namespaceVariable:
			e.readsNamespace, e.namespaceUses = true, append(e.namespaceUses, use)
			if field != "" && (field != "metadata" || use.Inner != "" && !slices.Contains(celexpr.NamespaceFields(), use.Inner)) {
				return fmt.Errorf("%s reads a field that %s lacks: it has only %s, under metadata", e.name, namespaceVariable, strings.Join(celexpr.NamespaceFields(), ", "))
			}
		}
	}
	return nil
}

func valueOf[T bool | time.Time](e *evaluation, x *expression) (value T, err error) {
	object := e.object
	variables := map[string]any{objectVariable: object.Content(), namespaceVariable: types.NullValue, clockVariable: object.Now}
	if x.readsNamespace && object.Resource.Namespaced {
		e.readNamespace = true
		if object.Namespace != nil {
			variables[namespaceVariable] = object.NamespaceContent()
		}
	}
	result, err := x.program.Eval(&e.budget, variables)
	if err != nil {
		return value, fmt.Errorf("%s fails: %s", x.name, celexpr.Explain(x.source, err))
	}
	if result.Type().TypeName() != x.want.TypeName() {
		return value, fmt.Errorf("%s gives %s, and must give %s", x.name, result.Type().TypeName(), x.want)
	}
	value, _ = result.Value().(T)
	return value, nil
}
