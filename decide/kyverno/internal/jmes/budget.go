package jmes

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kyverno/go-jmespath"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// No expression can name these functions. Each gives its first argument back, having paid for what is done with it next.
const (
	payOnce    = "(once)" // its second argument is a fixedCost
	payForEach = "(each)" // likewise
	payFlatten = "(flatten)"
	payCompare = "(compare)"
	payAndCopy = "(copy)" // it also checks that the value is a list
)

// fixedCost is that of passing once through some nodes, whatever the values.
type fixedCost struct{ steps, bytes int }

// run is the state of one search. Its functions are bound to it, and binding them is dear, so runs are pooled.
type run struct {
	*budget.Budget
	caller *jmespath.FunctionCaller
	now    time.Time
}

var runs = sync.Pool{New: func() any {
	r := &run{caller: jmespath.NewFunctionCaller()}
	all := r.payments()
	for name := range strings.FieldsSeq(plainStandard) {
		all[name] = jmespath.FunctionEntry{Handler: func(values []any) (any, error) {
			if !fitsStandard(name, values) {
				return nil, errArguments
			}
			return jmespath.DefaultFunctionCaller.CallFunction(name, values, nil)
		}}
	}
	for name, function := range r.functions() {
		function.Name = name
		all[name] = blamed(function)
	}
	for name, function := range all {
		call := function.Handler
		r.caller.Register(jmespath.FunctionEntry{Name: name, Handler: func(values []any) (any, error) {
			if r.pay(name, values); r.Err() != nil {
				return nil, r.Err()
			}
			return call(values)
		}})
	}
	return r
}}

func (r *run) payments() functions {
	same := jmespath.FunctionEntry{Handler: func(values []any) (any, error) { return values[0], nil }}
	return functions{payOnce: same, payForEach: same, payFlatten: same, payCompare: same, payAndCopy: {Handler: func(values []any) (any, error) {
		if list, ok := values[0].([]any); ok {
			return slices.Clone(list), nil
		}
		return nil, errArguments
	}}}
}

// metered returns the tree with a payment before all work that depends on the values, and the cost of the rest. The
// library has no limit of its own, and forty times "[@,@][]" would exhaust any memory.
func metered(node jmespath.ASTNode) (jmespath.ASTNode, fixedCost) {
	name, _ := node.Value.(string)
	cost, repeated := fixedCost{steps: 1 + len(name)/64}, fixedCost{steps: 1, bytes: 2 * budget.ItemBytes}
	projects := node.NodeType == jmespath.ASTProjection || node.NodeType == jmespath.ASTFilterProjection || node.NodeType == jmespath.ASTValueProjection
	for i, child := range node.Children {
		var inner fixedCost
		node.Children[i], inner = metered(child)
		sum := &cost
		if projects && i > 0 || node.NodeType == jmespath.ASTExpRef {
			sum = &repeated
		}
		sum.steps, sum.bytes = sum.steps+inner.steps, sum.bytes+inner.bytes
	}
	switch children := node.Children; {
	case projects:
		if node.NodeType == jmespath.ASTValueProjection { // the library makes as many rounds again, on null
			repeated = fixedCost{2 * repeated.steps, 2 * repeated.bytes}
		}
		children[0] = then(children[0], payment(payForEach, repeated))
	case node.NodeType == jmespath.ASTExpRef:
		// Sorting comes back to each entry many times, and compares what it gives.
		repeated.bytes -= 2 * budget.ItemBytes
		children[0] = then(then(payment(payOnce, repeated), children[0]), payment(payCompare, fixedCost{}))
	case node.NodeType == jmespath.ASTFlatten:
		children[0] = then(children[0], payment(payFlatten, fixedCost{}))
	case node.NodeType == jmespath.ASTSlice:
		return then(payment(payForEach, repeated), node), cost
	case node.NodeType == jmespath.ASTComparator:
		if !isShort(children[0]) && !isShort(children[1]) {
			children[0] = then(children[0], payment(payCompare, fixedCost{steps: 1}))
		}
	case node.NodeType == jmespath.ASTMultiSelectList:
		cost.bytes += budget.ItemBytes * (1 + len(children))
	case node.NodeType == jmespath.ASTMultiSelectHash:
		cost.bytes += budget.MapBytes + budget.EntryBytes*len(children)
	case node.NodeType == jmespath.ASTFunctionExpression && takesExpression(name):
		// The library sorts in place, and the input is shared with other policies.
		list := 1 - expressionArgument(name)
		children[list] = then(children[list], payment(payAndCopy, fixedCost{}))
	}
	return node, cost
}

// then applies the second node to the result of the first. Unlike a function's argument, it passes on a missing key.
func then(first, second jmespath.ASTNode) jmespath.ASTNode {
	return jmespath.ASTNode{NodeType: jmespath.ASTSubexpression, Children: []jmespath.ASTNode{first, second}}
}

func payment(function string, cost fixedCost) jmespath.ASTNode {
	return jmespath.ASTNode{NodeType: jmespath.ASTFunctionExpression, Value: function, Children: []jmespath.ASTNode{
		{NodeType: jmespath.ASTCurrentNode}, {NodeType: jmespath.ASTLiteral, Value: cost},
	}}
}

// isShort reports whether the node is a literal that takes no time to compare.
func isShort(node jmespath.ASTNode) bool {
	return node.NodeType == jmespath.ASTLiteral && new(budget.Budget).Weigh(node.Value).Comparing() == 1
}
