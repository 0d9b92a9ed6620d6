package template

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
)

const maxDepth = 32

// Value is JSON with {{ }} in its strings and keys. It is immutable.
type Value struct {
	// Reads is what all of its expressions read.
	Reads jmes.Reads
	// Sources are their texts.
	Sources []string
	render  renderer
	weight  budget.Weight
}

// Inspector sees each value before it is inserted, with what it was made from, and may replace or refuse it.
type Inspector func(content any, from jmes.Reads) (any, error)

type renderer func(b *budget.Budget, fill func(part) (any, error)) (any, error)

// ParseValue reads a JSON value from a policy.
func ParseValue(b *budget.Budget, content any) (v *Value, err error) {
	v = &Value{weight: b.Weigh(content)}
	v.render, err = v.compile(b, content, 0)
	return v, err
}

// Render returns the value with its {{ }} filled in. A string that is one {{ }} and no more takes the result's type.
// inspect may be nil.
func (v *Value) Render(b *budget.Budget, scope Scope, inspect Inspector) (any, error) {
	if !b.Spend(v.weight.Values, v.weight.Structure()) {
		return nil, b.Err()
	}
	return v.render(b, func(each part) (any, error) {
		content, err := each.evaluate(b, scope)
		if err != nil || inspect == nil {
			return content, err
		}
		return inspect(content, each.path.Reads)
	})
}

func (v *Value) compile(b *budget.Budget, content any, depth int) (renderer, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	switch content := content.(type) {
	case string:
		return v.compileText(b, content)
	case []any:
		return v.compileList(b, content, depth)
	case map[string]any:
		return v.compileObject(b, content, depth)
	case int64:
		return v.compile(b, float64(content), depth)
	default:
		return func(*budget.Budget, func(part) (any, error)) (any, error) { return content, nil }, nil
	}
}

func (v *Value) compileText(b *budget.Budget, text string) (renderer, error) {
	parts, err := parse(b, text)
	for _, each := range parts {
		if each.path != nil {
			v.Reads.Add(each.path.Reads, each.path.Inner)
			v.Sources = append(v.Sources, each.path.source())
		}
	}
	return func(b *budget.Budget, fill func(part) (any, error)) (any, error) {
		if len(parts) == 1 && parts[0].path != nil {
			return fill(parts[0])
		}
		return join(b, parts, fill)
	}, err
}

func (v *Value) compileList(b *budget.Budget, list []any, depth int) (_ renderer, err error) {
	items := make([]renderer, len(list))
	for i, item := range list {
		if items[i], err = v.compile(b, item, depth+1); err != nil {
			return nil, err
		}
	}
	return func(b *budget.Budget, fill func(part) (any, error)) (_ any, err error) {
		rendered := make([]any, len(items))
		for i, item := range items {
			if rendered[i], err = item(b, fill); err != nil {
				return nil, err
			}
		}
		return rendered, nil
	}, nil
}

// compileObject treats the object as a list of keys and members in turn.
func (v *Value) compileObject(b *budget.Budget, object map[string]any, depth int) (renderer, error) {
	var flat []any
	for _, key := range slices.Sorted(maps.Keys(object)) {
		flat = append(flat, key, object[key])
	}
	render, err := v.compileList(b, flat, depth)
	return func(b *budget.Budget, fill func(part) (any, error)) (any, error) {
		content, err := render(b, fill)
		flat, _ := content.([]any)
		rendered := map[string]any{}
		for pair := range slices.Chunk(flat, 2) {
			key, isText := pair[0].(string)
			if !isText {
				return nil, errors.New("a key's {{ }} gives no string")
			}
			rendered[key] = pair[1]
		}
		return rendered, err
	}, err
}
