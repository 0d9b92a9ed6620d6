package celexpr

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// Check parses and checks an expression. name stands for it in the error. If it only fails the check, its tree comes
// along with the error.
func (e *Environment) Check(b *budget.Budget, name, source string) (*cel.Ast, error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("%s is longer than %d KiB: split it", name, maxSource>>10)
	} else if !b.Spend(1000+30*len(source), 4096+200*len(source)) {
		return nil, b.Err()
	}
	parsed, issues := e.Parse(source)
	if issues.Err() != nil {
		return nil, firstIssue(name, issues)
	}
	checkOptionalMembers(parsed.NativeRep())
	if err := affordCheck(b, parsed); err != nil {
		return nil, fmt.Errorf("%s does not compile: %w", name, err)
	}
	checked, issues := e.Env.Check(parsed)
	if issues.Err() != nil {
		return parsed, firstIssue(name, issues)
	}
	return checked, nil
}

func firstIssue(name string, issues *cel.Issues) error {
	first := issues.Errors()[0]
	return fmt.Errorf("%s does not compile: line %d, column %d: %.500s", name, first.Location.Line(), first.Location.Column()+1, first.Message)
}

// checkOptionalMembers turns each ?x in a list, a map or a message into ?x.or(optional.none()), which fails unless x is
// an optional. The checker would panic if x is of no known type, and the error at run time would write out all of x.
func checkOptionalMembers(tree *ast.AST) {
	factory, id := ast.NewExprFactory(), ast.MaxID(tree)
	check := func(member ast.Expr) {
		id += 2
		original := factory.NewUnspecifiedExpr(id)
		original.SetKindCase(member)
		member.SetKindCase(factory.NewMemberCall(member.ID(), "or", original, factory.NewCall(id-1, "optional.none")))
	}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		for _, i := range node.AsList().OptionalIndices() {
			check(node.AsList().Elements()[i])
		}
		for _, entry := range node.AsMap().Entries() {
			if entry.AsMapEntry().IsOptional() {
				check(entry.AsMapEntry().Value())
			}
		}
		for _, field := range node.AsStruct().Fields() {
			if field.AsStructField().IsOptional() {
				check(field.AsStructField().Value())
			}
		}
	}))
}

// affordCheck pays for the type checker. That copies what it has inferred at each overload that it tries, and writes
// out each type again at every level.
func affordCheck(b *budget.Budget, parsed *cel.Ast) error {
	nodes, computedMaps := 0, 0
	ast.PostOrderVisit(parsed.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		nodes++
		computed := func(entry ast.EntryExpr) bool { return entry.AsMapEntry().Key().Kind() != ast.LiteralKind }
		switch call := node.AsCall(); {
		case call.FunctionName() == mapInsert, slices.ContainsFunc(node.AsMap().Entries(), computed):
			computedMaps++
		case call.FunctionName() == overloads.Matches:
			for _, argument := range call.Args() {
				if text, ok := argument.AsLiteral().(types.String); ok {
					_, _ = b.Regexp(string(text)) // the checker compiles it, and says what is wrong
				}
			}
		}
	}))
	if computedMaps > maxComputedMaps {
		return fmt.Errorf("it builds more than %d maps with computed keys: split it", maxComputedMaps)
	}
	depth := nesting(parsed.NativeRep().Expr())
	b.Spend(50*nodes+nodes*nodes/4+budget.Product(nodes, budget.Product(depth*depth, 1<<computedMaps)), 0)
	return b.Err()
}

// nesting bounds how deep a type in the expression can be: only a list, a map or a function that wraps adds a level.
func nesting(root ast.Expr) int {
	depths := map[ast.Expr]int{}
	ast.PostOrderVisit(root, ast.NewExprVisitor(func(node ast.Expr) {
		for _, child := range children(node) {
			if node.Kind() == ast.ComprehensionKind { // its variable carries one child's type into another
				depths[node] += depths[child]
			} else {
				depths[node] = max(depths[node], depths[child])
			}
		}
		if name := node.AsCall().FunctionName(); name == "of" || name == "ofNonZeroValue" || name == "type" || name == mapInsert ||
			len(node.AsList().Elements())+len(node.AsMap().Entries()) > 0 {
			depths[node]++
		}
	}))
	return depths[root]
}

func children(node ast.Expr) (found []ast.Expr) {
	switch node.Kind() {
	case ast.CallKind:
		if node.AsCall().IsMemberFunction() {
			found = append(found, node.AsCall().Target())
		}
		return append(found, node.AsCall().Args()...)
	case ast.ComprehensionKind:
		loop := node.AsComprehension()
		return []ast.Expr{loop.IterRange(), loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()}
	case ast.SelectKind:
		return []ast.Expr{node.AsSelect().Operand()}
	case ast.ListKind:
		return node.AsList().Elements()
	}
	for _, entry := range node.AsMap().Entries() {
		found = append(found, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
	}
	for _, field := range node.AsStruct().Fields() {
		found = append(found, field.AsStructField().Value())
	}
	return found
}
