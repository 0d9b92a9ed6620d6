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
	for _, more := range []functions{r.timeFunctions(), arithmeticFunctions(), collectionFunctions(), encodingFunctions()} {
		maps.Copy(all, more)
	}
	return all
}

var functionNames = sync.OnceValue(func() []string {
	const standard = "abs avg ceil contains ends_with floor keys length map max max_by merge min min_by not_null reverse sort sort_by " +
		"starts_with to_array to_number to_string type values"
	return slices.AppendSeq(strings.Fields(standard), maps.Keys(new(run).functions()))
})

func checkFunction(name string) error {
	switch {
	case name == "random" || name == "is_external_url":
		return fmt.Errorf("lapse does not support the function %s: remove it", name)
	case !slices.Contains(functionNames(), name):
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
