package celexpr

import (
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// No expression can name these. Each function gives its first argument back, having paid for what is done with it next.
const (
	budgetVariable = "@budget"
	payForRound    = "@round" // of a loop; its other arguments are the steps and the bytes
	payForRange    = "@range"
	payForKey      = "@key"
	payForField    = "@field"

	mapInsert = "cel.@mapInsert"
)

// Program is an expression that pays for its work before doing it. It is safe for concurrent use.
type Program struct {
	root interpreter.InterpretableV2
	once fixedCost
}

// fixedCost is that of passing once through some nodes, whatever the values.
type fixedCost struct{ steps, bytes int }

// Plan makes the program of a checked expression, which it changes. name stands for it in the error.
func (e *Environment) Plan(b *budget.Budget, name string, checked *cel.Ast) (p *Program, err error) {
	tree, adapter, provider := checked.NativeRep(), e.CELTypeAdapter(), e.CELTypeProvider()
	p = &Program{once: addPayments(tree.Expr(), 0)}
	planner := interpreter.NewInterpreter(e.functions, e.Container, provider, adapter, interpreter.NewAttributeFactory(e.Container, adapter, provider))
	p.root, err = planner.NewInterpretable(tree, interpreter.CustomDecoratorV2(func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if planned, ok := node.(interpreter.InterpretableCall); ok {
			return e.newCall(b, planned)
		}
		return node, nil
	}), interpreter.Optimize())
	if err != nil {
		return nil, fmt.Errorf("%s does not compile: %w", name, err)
	}
	return p, nil
}

// addPayments puts a call before the work of each node that is no call itself, and returns the cost of one pass.
// loops is how many the node is in, each of which a variable is sought in.
func addPayments(node ast.Expr, loops int) fixedCost {
	factory := ast.NewExprFactory()
	paying := func(function string, arguments ...ast.Expr) ast.Expr {
		return factory.NewCall(0, function, arguments...)
	}
	asKey := func(key ast.Expr) ast.Expr {
		if text, isText := key.AsLiteral().(types.String); isText && len(text) <= 256 {
			return key
		}
		return paying(payForKey, key)
	}
	if node.Kind() == ast.ComprehensionKind {
		loop := node.AsComprehension()
		round := costOf(loops+1, loop.LoopCondition(), loop.LoopStep())
		cost := costOf(loops+1, loop.IterRange(), loop.AccuInit(), loop.Result())
		condition := paying(payForRound, loop.LoopCondition(), factory.NewLiteral(0, types.Int(round.steps)), factory.NewLiteral(0, types.Int(round.bytes)))
		node.SetKindCase(factory.NewComprehensionTwoVar(node.ID(), paying(payForRange, loop.IterRange()), loop.IterVar(), loop.IterVar2(),
			loop.AccuVar(), loop.AccuInit(), condition, loop.LoopStep(), loop.Result()))
		return fixedCost{cost.steps + 4, cost.bytes}
	}
	cost := costOf(loops, children(node)...)
	cost.steps += 1 + loops/4 + (len(node.AsIdent())+len(node.AsSelect().FieldName()))/256
	switch call := node.AsCall(); {
	case call.FunctionName() == operators.Index || call.FunctionName() == operators.OptIndex:
		node.SetKindCase(factory.NewCall(node.ID(), call.FunctionName(), call.Args()[0], asKey(call.Args()[1])))
	case node.Kind() == ast.ListKind:
		cost.bytes += budget.ItemBytes * (2 + node.AsList().Size())
	case node.Kind() == ast.MapKind:
		var entries []ast.EntryExpr
		for _, entry := range node.AsMap().Entries() {
			pair := entry.AsMapEntry()
			entries = append(entries, factory.NewMapEntry(entry.ID(), asKey(pair.Key()), pair.Value(), pair.IsOptional()))
		}
		node.SetKindCase(factory.NewMap(node.ID(), entries))
		cost.bytes += budget.MapBytes + budget.EntryBytes*len(entries)
	case node.Kind() == ast.StructKind:
		var fields []ast.EntryExpr
		for _, entry := range node.AsStruct().Fields() {
			field := entry.AsStructField()
			fields = append(fields, factory.NewStructField(entry.ID(), field.Name(), paying(payForField, field.Value()), field.IsOptional()))
		}
		node.SetKindCase(factory.NewStruct(node.ID(), node.AsStruct().TypeName(), fields))
		cost.steps, cost.bytes = cost.steps+20, cost.bytes+budget.MapBytes
	}
	return cost
}

func costOf(loops int, nodes ...ast.Expr) (sum fixedCost) {
	for _, node := range nodes {
		cost := addPayments(node, loops)
		sum = fixedCost{sum.steps + cost.steps, sum.bytes + cost.bytes}
	}
	return sum
}

// exhausted unwinds an evaluation whose budget is spent. As an error it could be passed over, as in "error || true".
type exhausted struct{}

// Eval runs the program. It adds to the variables.
func (p *Program) Eval(b *budget.Budget, variables map[string]any) (result ref.Val, err error) {
	defer func() {
		if b.Err() != nil {
			result, err = nil, showable{b.Err()}
			if cause := recover(); cause != nil && cause != (exhausted{}) {
				panic(cause)
			}
		}
	}()
	variables[budgetVariable] = b
	frame, err := interpreter.NewExecutionFrame(variables)
	if err != nil || !b.Spend(p.once.steps, p.once.bytes) {
		return nil, err
	}
	defer frame.Close()
	if result = p.root.Exec(frame); types.IsError(result) {
		return nil, result.(*types.Err)
	}
	return result, nil
}
