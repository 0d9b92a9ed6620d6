package jmes

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/kyverno/go-jmespath"
)

// budget is how much one search may build, in values and in text, of which bytesPerUnit count as one value.
const (
	budget       = 4_000_000
	bytesPerUnit = 16
)

// ErrBudget is the error of a search that would build too much.
var ErrBudget = errors.New("it builds more than 4,000,000 values or 64 MB of text")

// No expression can name these functions.
const (
	meterFunction = "(meter)"
	cloneFunction = "(clone)"
)

// run is the state of one search. Its functions are bound to it, and binding them is dear, so runs are pooled.
type run struct {
	caller *jmespath.FunctionCaller
	now    time.Time
	budget int
}

var runs = sync.Pool{New: func() any {
	r := &run{caller: jmespath.NewFunctionCaller()}
	for name, function := range r.functions() {
		function.Name = name
		r.caller.Register(blamed(function))
	}
	r.caller.Register(jmespath.FunctionEntry{Name: meterFunction, Handler: func(values []any) (any, error) {
		r.weigh(values[0])
		return values[0], r.afford(0)
	}})
	r.caller.Register(jmespath.FunctionEntry{Name: cloneFunction, Handler: func(values []any) (any, error) {
		if list, ok := values[0].([]any); ok {
			return slices.Clone(list), nil
		}
		return values[0], nil
	}})
	return r
}}

// metered has the results weighed of the only nodes that can give more than they are given. The library has no limit
// of its own, and forty times "[@,@][]" would exhaust any memory.
func metered(node jmespath.ASTNode) jmespath.ASTNode {
	call := func(function string, argument jmespath.ASTNode) jmespath.ASTNode {
		return jmespath.ASTNode{NodeType: jmespath.ASTFunctionExpression, Value: function, Children: []jmespath.ASTNode{argument}}
	}
	for i, child := range node.Children {
		node.Children[i] = metered(child)
	}
	switch node.NodeType {
	case jmespath.ASTFunctionExpression:
		// The library sorts in place, and the input is shared with other policies.
		if node.Value == "sort_by" && len(node.Children) > 0 {
			node.Children[0] = call(cloneFunction, node.Children[0])
		}
		return call(meterFunction, node)
	case jmespath.ASTLiteral, jmespath.ASTMultiSelectList, jmespath.ASTMultiSelectHash:
		return call(meterFunction, node)
	default:
		return node
	}
}

func (r *run) weigh(content any) {
	if r.budget--; r.budget < 0 {
		return
	}
	switch content := content.(type) {
	case string:
		r.budget -= len(content) / bytesPerUnit
	case []any:
		for _, item := range content {
			r.weigh(item)
		}
	case map[string]any:
		for _, member := range content {
			r.weigh(member)
		}
	}
}

// afford comes before a function builds a text that could be far longer than its arguments.
func (r *run) afford(bytes int) error {
	if r.budget < bytes/bytesPerUnit {
		r.budget = -1
		return ErrBudget
	}
	return nil
}
