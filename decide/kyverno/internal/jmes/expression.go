// Package jmes runs JMESPath in Kyverno's dialect, with its functions, within a budget, and with errors that quote no data.
package jmes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kyverno/go-jmespath"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// MaxLength bounds an expression, after other values have been inserted in it too.
const MaxLength = 64 << 10

// Expression is compiled JMESPath. It is safe for concurrent use.
type Expression struct {
	Source string
	Reads  Reads
	tree   jmespath.ASTNode
	once   fixedCost
}

// Reads is what an expression takes from outside itself.
type Reads struct {
	// Roots are the members of the input that it names. Everything is set if it takes the input as a whole.
	Roots      map[string]bool
	Everything bool
	// Body is set if it may read more of the member "target" than its metadata and kind.
	Body  bool
	Clock bool
	// Paths has the fields of the member "target" outside which it reads nothing. An empty one is all of it.
	Paths [][]string
	// Request has the members of the member "request" that it names.
	Request []string
	// Computes is set if it compares or calls a function, and so must be given every number as a float64.
	Computes bool
}

// Names reports whether the expression may read that member of the input.
func (r Reads) Names(root string) bool { return r.Everything || r.Roots[root] }

// Add includes what the others read.
func (r *Reads) Add(others ...Reads) {
	for _, other := range others {
		for root := range other.Roots {
			r.addRoot(root)
		}
		r.Paths, r.Request = append(r.Paths, other.Paths...), append(r.Request, other.Request...)
		r.Everything, r.Body, r.Clock, r.Computes = r.Everything || other.Everything, r.Body || other.Body, r.Clock || other.Clock, r.Computes || other.Computes
	}
}

func (r *Reads) addRoot(root string) {
	if r.Roots == nil {
		r.Roots = map[string]bool{}
	}
	r.Roots[root] = true
}

func (r *Reads) addPath(path []string) {
	if path[0] == "target" {
		r.Paths = append(r.Paths, path[1:])
		r.Body = r.Body || len(path) == 1 || path[1] != "metadata" && path[1] != "kind"
	} else if path[0] == "request" && len(path) > 1 {
		r.Request = append(r.Request, path[1])
	}
}

// plainPath returns the names of a.b.c, or nil for any other node.
func plainPath(node jmespath.ASTNode) (path []string) {
	for ; node.NodeType == jmespath.ASTSubexpression && node.Children[1].NodeType == jmespath.ASTField; node = node.Children[0] {
		name, _ := node.Children[1].Value.(string)
		path = append(path, name)
	}
	if node.NodeType != jmespath.ASTField {
		return nil
	}
	name, _ := node.Value.(string)
	path = append(path, name)
	slices.Reverse(path)
	return path
}

// Compile parses an expression. Its errors may quote the source.
func Compile(b *budget.Budget, source string) (_ *Expression, err error) {
	if len(source) > MaxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", MaxLength)
	}
	// Each of these marks may make nodes, and take the library one call deeper.
	marks := 0
	for _, mark := range "([{!&|.<>=*," {
		marks += strings.Count(source, string(mark))
	}
	if !b.Spend(20+2*len(source)+20*marks, 512+16*len(source)+3072*marks) {
		return nil, b.Err()
	}
	defer recoverAs(&err, "it is not JMESPath")
	tree, err := jmespath.NewParser().Parse(source)
	if err != nil {
		return nil, fmt.Errorf("it is not JMESPath: %w", err)
	}
	e := &Expression{Source: source}
	if err := e.Reads.find(tree, true); err != nil {
		return nil, err
	}
	e.tree, e.once = metered(tree)
	return e, nil
}

// recoverAs is for the library, which asserts types and indexes that it has not checked.
func recoverAs(err *error, message string) {
	if recover() != nil {
		*err = errors.New(message)
	}
}

// find walks the tree. onInput says whether the node is applied to the input itself.
func (r *Reads) find(node jmespath.ASTNode, onInput bool) error {
	name, _ := node.Value.(string)
	restOnInput := false // whether that holds for the children after the first too
	switch node.NodeType {
	case jmespath.ASTField:
		if onInput {
			r.addRoot(name)
			r.addPath([]string{name})
		}
	case jmespath.ASTIdentity, jmespath.ASTCurrentNode:
		r.Everything, r.Body = r.Everything || onInput, r.Body || onInput
	case jmespath.ASTSubexpression:
		if path := plainPath(node); onInput && path != nil {
			r.addRoot(path[0])
			r.addPath(path)
			return nil
		}
	case jmespath.ASTExpRef:
		return errors.New("& belongs only before the expression that is given to map, max_by, min_by or sort_by")
	case jmespath.ASTFunctionExpression:
		if err := checkCall(name, node.Children); err != nil {
			return err
		}
		r.Computes, r.Clock, restOnInput = true, r.Clock || readsClock(name), onInput
	case jmespath.ASTComparator:
		r.Computes, restOnInput = true, onInput
	case jmespath.ASTOrExpression, jmespath.ASTAndExpression, jmespath.ASTMultiSelectList, jmespath.ASTMultiSelectHash:
		restOnInput = onInput
	}
	for i, child := range node.Children {
		if node.NodeType == jmespath.ASTFunctionExpression && takesExpression(name) && i == expressionArgument(name) {
			if err := r.find(child.Children[0], false); err != nil {
				return err
			}
			continue
		}
		if err := r.find(child, onInput); err != nil {
			return err
		}
		onInput = restOnInput
	}
	return nil
}

// MissingError is the error of a plain path to a key that is absent.
type MissingError struct{ Key string }

func (MissingError) Error() string { return "a key is missing" }

// Search applies the expression. It does not change the input, parts of which the result may share.
func (e *Expression) Search(b *budget.Budget, input any, now time.Time) (result any, err error) {
	const wrongArguments = "a function is given too few or too many values, or one of the wrong type, such as that of a missing field"
	if !b.Spend(e.once.steps, e.once.bytes) {
		return nil, b.Err()
	}
	run := runs.Get().(*run)
	defer func() {
		run.Budget = nil
		runs.Put(run)
	}()
	defer recoverAs(&err, wrongArguments)
	run.now, run.Budget = now, b
	result, err = jmespath.NewInterpreter().Execute(e.tree, input, jmespath.WithFunctionCaller(run.caller))
	missing, isMissing := errors.AsType[jmespath.NotFoundError](err)
	_, isOurs := errors.AsType[functionError](err)
	switch {
	case b.Err() != nil: // projections swallow errors
		return nil, b.Err()
	case isMissing:
		return nil, MissingError{strings.TrimSuffix(strings.TrimPrefix(missing.Error(), `Unknown key "`), `" in path`)}
	case err != nil && !isOurs:
		return nil, errors.New(wrongArguments)
	default:
		return result, err
	}
}
