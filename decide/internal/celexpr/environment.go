package celexpr

import (
	"errors"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

const (
	maxSource = 16 << 10
	// Only a map with a computed key has two types in it that can grow. Each can so double the checker's work.
	maxComputedMaps = 8
	// maxTypeSize is the number of parts past which a variable's type is forgotten.
	maxTypeSize = 16
)

// Environment is Kubernetes' own, with further variables and functions. It is safe for concurrent use.
type Environment struct {
	*cel.Env
	// All programs share the functions. cel.Env.Program would make a table of them for each, and charge after each call.
	functions interpreter.Dispatcher
}

// NewEnvironment returns one with the options.
func NewEnvironment(options ...cel.EnvOption) (*Environment, error) {
	env, err := environment.MustBaseEnvSet(version.MajorMinor(1, 37)).NewExpressionsEnv().Extend(options...)
	if err != nil {
		return nil, err
	}
	e := &Environment{Env: env, functions: interpreter.NewDispatcher()}
	for _, function := range env.Functions() {
		bindings, err := function.Bindings()
		if err := errors.Join(err, e.functions.Add(bindings...)); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// With returns an Environment that has one more variable.
func (e *Environment) With(b *budget.Budget, name string, kind *cel.Type) (*Environment, error) {
	if !b.Spend(15_000, 0) {
		return nil, b.Err()
	}
	if typeSize(kind) > maxTypeSize {
		kind = cel.DynType
	}
	env, err := e.Extend(cel.Variable(name, kind))
	return &Environment{Env: env, functions: e.functions}, err
}

func typeSize(kind *cel.Type) int {
	size := 1
	for _, parameter := range kind.Parameters() {
		size += typeSize(parameter)
	}
	return size
}
