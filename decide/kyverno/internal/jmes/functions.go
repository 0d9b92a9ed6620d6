package jmes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/kyverno/go-jmespath"
)

// functions are by name. Their errors are never shown, since they may quote the arguments.
type functions map[string]jmespath.FunctionEntry

var errArguments = errors.New("the arguments do not fit")

type functionError struct{ name string }

func (f functionError) Error() string { return f.name + " cannot use the values that it is given" }

func (r *run) functions() functions {
	all := r.textFunctions()
	for _, more := range []functions{r.timeFunctions(), r.arithmeticFunctions(), collectionFunctions(), r.encodingFunctions()} {
		maps.Copy(all, more)
	}
	return all
}

// The library's own functions: those that take only values, and those that take an expression too.
const (
	plainStandard = "abs avg ceil contains ends_with floor keys length max merge min not_null reverse sort starts_with to_array to_number to_string type values"
	otherStandard = "map max_by min_by sort_by"
)

// FunctionNames returns all that an expression can call.
var FunctionNames = sync.OnceValue(func() []string {
	return slices.AppendSeq(strings.Fields(plainStandard+" "+otherStandard), maps.Keys(new(run).functions()))
})

func takesExpression(function string) bool {
	return slices.Contains(strings.Fields(otherStandard), function)
}

// expressionArgument returns which of such a function's two arguments is the expression.
func expressionArgument(function string) int {
	if function == "map" {
		return 0
	}
	return 1
}

// fitsStandard checks the arguments' types before the library does, whose error would write out the whole value.
func fitsStandard(function string, given bill) bool {
	list, isList := given.at(0).([]any)
	_, isObject := given.at(0).(map[string]any)
	isNumber := func(content any) bool {
		_, ok := content.(float64)
		return ok
	}
	hasOnly := func(is func(any) bool) bool {
		return isList && !slices.ContainsFunc(list, func(item any) bool { return !is(item) })
	}
	switch function {
	case "abs", "ceil", "floor":
		return isNumber(given.at(0))
	case "avg":
		return hasOnly(isNumber)
	case "max", "min", "sort":
		return hasOnly(isNumber) || hasOnly(isText)
	case "contains", "reverse":
		return isList || isText(given.at(0))
	case "length":
		return isList || isObject || isText(given.at(0))
	case "starts_with", "ends_with":
		return isText(given.at(0)) && isText(given.at(1))
	case "keys", "values":
		return isObject
	default:
		return true
	}
}

func checkCall(name string, arguments []jmespath.ASTNode) error {
	if takesExpression(name) && (len(arguments) != 2 || arguments[expressionArgument(name)].NodeType != jmespath.ASTExpRef) {
		return fmt.Errorf("%s takes a list, and an expression that begins with &", name)
	}
	switch {
	case name == "random" || name == "is_external_url":
		return fmt.Errorf("lapse does not support the function %s: remove it", name)
	case !slices.Contains(FunctionNames(), name):
		return fmt.Errorf("there is no function %q", name)
	default:
		return nil
	}
}

func blamed(function jmespath.FunctionEntry) jmespath.FunctionEntry {
	handler := function.Handler
	function.Handler = func(values []any) (any, error) {
		result, err := handler(values)
		if err != nil {
			return nil, functionError{function.Name}
		}
		return result, nil
	}
	return function
}

// arguments hands out the arguments of a call by type, and remembers whether one did not fit.
type arguments struct {
	values []any
	failed bool
}

func take[T any](from *arguments) T {
	next, ok := from.values[0].(T)
	_, takesNull := any(&next).(*any)
	from.values, from.failed = from.values[1:], from.failed || !ok && !takesNull
	return next
}

func entry[R any](count int, bind func(*arguments) func() (R, error)) jmespath.FunctionEntry {
	return jmespath.FunctionEntry{Handler: func(values []any) (any, error) {
		if len(values) != count {
			return nil, errArguments
		}
		given := arguments{values: values}
		call := bind(&given)
		if given.failed {
			return nil, errArguments
		}
		return call()
	}}
}

func nullary[R any](f func() (R, error)) jmespath.FunctionEntry {
	return entry(0, func(*arguments) func() (R, error) { return f })
}

func unary[A, R any](f func(A) (R, error)) jmespath.FunctionEntry {
	return entry(1, func(given *arguments) func() (R, error) {
		a := take[A](given)
		return func() (R, error) { return f(a) }
	})
}

func binary[A, B, R any](f func(A, B) (R, error)) jmespath.FunctionEntry {
	return entry(2, func(given *arguments) func() (R, error) {
		a, b := take[A](given), take[B](given)
		return func() (R, error) { return f(a, b) }
	})
}

func ternary[A, B, C, R any](f func(A, B, C) (R, error)) jmespath.FunctionEntry {
	return entry(3, func(given *arguments) func() (R, error) {
		a, b, c := take[A](given), take[B](given), take[C](given)
		return func() (R, error) { return f(a, b, c) }
	})
}
