package celexpr

import (
	"fmt"

	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// call takes the place of the library's node for a function or an operator. It pays between evaluating the arguments
// and calling.
type call struct {
	id                 int64
	function, overload string
	arguments          []interpreter.InterpretableV2
	binding            *functions.Overload
	price              price
	pattern            *budget.Pattern // if the function takes one, and that is a constant
}

func (e *Environment) newCall(b *budget.Budget, planned interpreter.InterpretableCall) (interpreter.InterpretableV2, error) {
	c := &call{id: planned.ID(), function: planned.Function(), overload: planned.OverloadID(), arguments: planned.Args(), price: priceOf(planned.Function())}
	if c.price == nil {
		return nil, fmt.Errorf("lapse does not support the function %s", c.function)
	} else if c.function == operators.NotStrictlyFalse {
		return planned, nil
	}
	var found bool
	if c.binding, found = e.functions.FindOverload(c.overload); !found {
		c.binding, _ = e.functions.FindOverload(c.function)
	}
	if c.function == overloads.Matches || c.function == "find" || c.function == "findAll" {
		if constant, ok := c.arguments[1].(interpreter.InterpretableConst); ok {
			var err error
			c.pattern, err = b.Regexp(textOf(constant.Value()))
			return c, err
		}
	}
	return c, nil
}

func (c *call) ID() int64                           { return c.id }
func (c *call) Function() string                    { return c.function }
func (c *call) Args() []interpreter.InterpretableV2 { return c.arguments }

// OverloadID is withheld, or the optimizer would put in a node of its own for "in", which pays nothing.
func (c *call) OverloadID() string { return "" }

func (c *call) Eval(variables interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(variables))
}

func (c *call) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	if c.function == "or" || c.function == "orValue" {
		return c.orElse(frame)
	}
	given := make([]ref.Val, len(c.arguments))
	for i, argument := range c.arguments {
		if given[i] = argument.Exec(frame); types.IsError(given[i]) && c.function != payForRound {
			return given[i]
		}
	}
	// There is no budget while the optimizer converts a constant.
	found, _ := frame.ResolveName(budgetVariable)
	b, running := found.(*budget.Budget)
	if !running {
		b = &budget.Budget{}
	}
	result := c.price(bill{Budget: b, given: given, pattern: c.pattern})
	if b.Err() != nil {
		panic(exhausted{})
	} else if result != nil {
		return result
	}
	return c.invoke(given)
}

// orElse evaluates its second argument only if the first has no value.
func (c *call) orElse(frame *interpreter.ExecutionFrame) ref.Val {
	first := c.arguments[0].Exec(frame)
	switch optional, ok := first.(*types.Optional); {
	case !ok:
		return types.MaybeNoSuchOverloadErr(first)
	case !optional.HasValue():
		return c.arguments[1].Exec(frame)
	case c.function == "or":
		return optional
	default:
		return optional.GetValue()
	}
}

func (c *call) invoke(given []ref.Val) ref.Val {
	switch binding := c.binding; {
	case c.function == operators.Equals:
		return types.Equal(given[0], given[1])
	case c.function == operators.NotEquals:
		return types.Bool(types.Equal(given[0], given[1]) != types.True)
	case binding == nil || binding.OperandTrait != 0 && !given[0].Type().HasTrait(binding.OperandTrait):
		if receiver, ok := given[0].(traits.Receiver); ok {
			return receiver.Receive(c.function, c.overload, given[1:])
		}
		return types.NoSuchOverloadErr()
	case len(given) == 1 && binding.Unary != nil:
		return binding.Unary(given[0])
	case len(given) == 2 && binding.Binary != nil:
		return binding.Binary(given[0], given[1])
	default:
		return binding.Function(given...)
	}
}
