package expiry

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const (
	objectVariable    = "object"
	namespaceVariable = "namespaceObject"
	clockVariable     = "now"
)

// celEnvironment is built on first use, so that a cluster without policies does not pay for it. Kubernetes' base
// environment brings its libraries and its cost limit.
var celEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return environment.MustBaseEnvSet(version.MajorMinor(1, 37)).NewExpressionsEnv().Extend(
		cel.Variable(objectVariable, cel.DynType),
		cel.Variable(namespaceVariable, cel.DynType),
		cel.Variable(clockVariable, cel.TimestampType),
		cel.Function("ttl", cel.Overload("ttl_string", []*cel.Type{cel.StringType}, cel.DurationType, cel.UnaryBinding(ttl))),
	)
})

// errTTL marks the errors of ttl, which quote nothing.
var errTTL = errors.New("the value given to ttl")

func ttl(argument ref.Val) ref.Val {
	text, _ := argument.Value().(string) // the overload has checked the type
	duration, err := decide.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return types.WrapErr(fmt.Errorf("%w %w", errTTL, err))
	}
	return types.Duration{Duration: duration}
}

// expression is compiled CEL, with what it was found to read.
type expression struct {
	name, source                          string
	want                                  *cel.Type
	program                               cel.Program
	readsBody, readsNamespace, readsClock bool
}

func compileCondition(condition v1alpha1.Condition) (*expression, error) {
	return compile(fmt.Sprintf("the condition %q", condition.Name), condition.Expression, cel.BoolType)
}

func compileTimestamp(source string) (*expression, error) {
	compiled, err := compile("expire.at", source, cel.TimestampType)
	if err == nil && compiled.readsClock {
		return nil, errors.New("expire.at reads now, which would move the deadline at every look: count from a field of the object")
	}
	return compiled, err
}

func compile(name, source string, want *cel.Type) (*expression, error) {
	env, err := celEnvironment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s does not compile: line %d, column %d: %s", name, first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	if got := checked.OutputType(); !got.IsExactType(want) && !got.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("%s gives %s, and must give %s", name, got, want)
	}
	e := &expression{name: name, source: source, want: want}
	if err := e.findReads(checked); err != nil {
		return nil, err
	}
	if e.program, err = env.Program(checked); err != nil {
		return nil, fmt.Errorf("%s does not compile: %w", name, err)
	}
	return e, nil
}

// findReads errs towards more: any use of object that is not plainly of its metadata or type reads the body.
func (e *expression) findReads(checked *cel.Ast) error {
	namespaceFields := []string{"", "name", "uid", "creationTimestamp", "labels", "annotations"}
	for _, variable := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		field, selected := fieldOf(variable)
		switch strings.TrimPrefix(variable.AsIdent(), ".") {
		case clockVariable:
			e.readsClock = true
		case objectVariable:
			e.readsBody = e.readsBody || field != "metadata" && field != "kind" && field != "apiVersion"
		case namespaceVariable:
			e.readsNamespace = true
			if inner, _ := fieldOf(selected); field != "" && (field != "metadata" || !slices.Contains(namespaceFields, inner)) {
				return fmt.Errorf("%s reads a field that %s lacks: it has only %s, under metadata", e.name, namespaceVariable, strings.Join(namespaceFields[1:], ", "))
			}
		}
	}
	return nil
}

// fieldOf returns the field that is taken from the operand, as in x.f, x.?f, x["f"] or x[?"f"], and the expression
// that takes it. Otherwise it returns "" and the operand.
func fieldOf(operand ast.NavigableExpr) (string, ast.NavigableExpr) {
	parent, ok := operand.Parent()
	switch {
	case !ok:
	case parent.Kind() == ast.SelectKind:
		return parent.AsSelect().FieldName(), parent
	case parent.Kind() == ast.CallKind && slices.Contains([]string{operators.OptSelect, operators.Index, operators.OptIndex}, parent.AsCall().FunctionName()):
		arguments := parent.AsCall().Args()
		if field, ok := arguments[1].AsLiteral().(types.String); ok && arguments[0].ID() == operand.ID() {
			return string(field), parent
		}
	}
	return "", operand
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
	result, _, err := x.program.Eval(variables)
	if err != nil {
		return value, fmt.Errorf("%s fails: %s", x.name, x.explain(err))
	}
	value, ok := result.Value().(T)
	if !ok || result.Type().TypeName() != x.want.TypeName() {
		return value, fmt.Errorf("%s gives %s, and must give %s", x.name, result.Type().TypeName(), x.want)
	}
	return value, nil
}

// explain says what went wrong without CEL's own words, which may quote the object.
func (e *expression) explain(err error) string {
	_, cancelled := errors.AsType[interpreter.EvalCancelledError](err)
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	switch {
	case errors.Is(err, errTTL):
		return err.Error()
	case cancelled:
		return "it passed the cost limit"
	case missing && slices.ContainsFunc([]string{"." + key, "'" + key + "'", `"` + key + `"`}, func(written string) bool { return strings.Contains(e.source, written) }):
		return fmt.Sprintf("there is no %q: test for it with has(), in or ?", key)
	case missing:
		return "a key is missing"
	case strings.HasPrefix(err.Error(), "no such overload"):
		return "a value has another type than its operator or function takes"
	default:
		return "a value cannot be converted, or is out of range"
	}
}
