// Package celexpr is what the policy formats have in common in their use of CEL. It runs expressions within a budget.
package celexpr

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// NamespaceFields are those of a Namespace's metadata that lapse keeps.
func NamespaceFields() []string {
	return []string{"name", "uid", "creationTimestamp", "labels", "annotations"}
}

// Use is a mention of a variable, as in Variable.Field.Inner.Key. A field that is not plainly named is empty.
type Use struct {
	Variable, Field, Inner, Key string
	// Path has all the fields that are plainly named. Nothing outside it is read.
	Path []string
}

// Uses returns every mention of a variable.
func Uses(checked *cel.Ast) (uses []Use) {
	for _, variable := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		field, selected := fieldOf(variable)
		inner, selected := fieldOf(selected)
		key, _ := fieldOf(selected)
		key = cmp.Or(key, keySoughtIn(selected))
		if inner == "" {
			key = ""
		}
		uses = append(uses, Use{strings.TrimPrefix(variable.AsIdent(), "."), field, inner, key, pathFrom(variable)})
	}
	return uses
}

func pathFrom(variable ast.NavigableExpr) (path []string) {
	for field, selected := fieldOf(variable); field != ""; field, selected = fieldOf(selected) {
		path = append(path, field)
	}
	return path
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

// keySoughtIn returns the f of "f" in x, or "".
func keySoughtIn(operand ast.NavigableExpr) string {
	parent, ok := operand.Parent()
	if !ok || parent.Kind() != ast.CallKind || parent.AsCall().FunctionName() != operators.In || parent.AsCall().Args()[1].ID() != operand.ID() {
		return ""
	}
	key, _ := parent.AsCall().Args()[0].AsLiteral().(types.String)
	return string(key)
}

// showable marks an error that quotes no data.
type showable struct{ error }

// Fail returns an error for a function to give, which Explain will show as it is.
func Fail(err error) ref.Val { return types.WrapErr(showable{err}) }

// Explain says what went wrong without CEL's own words, which may quote the object.
func Explain(source string, err error) string {
	own, isOwn := errors.AsType[showable](err)
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	switch {
	case isOwn:
		return own.Error()
	case missing && len(key) < len(source) && slices.ContainsFunc([]string{"." + key, "'" + key + "'", `"` + key + `"`}, func(written string) bool { return strings.Contains(source, written) }):
		return fmt.Sprintf("there is no %q: test for it with has(), in or ?", key)
	case missing:
		return "a key is missing"
	case strings.HasPrefix(err.Error(), "no such overload"):
		return "a value has another type than its operator or function takes"
	default:
		return "a value cannot be converted, or is out of range"
	}
}
