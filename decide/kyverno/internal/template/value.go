package template

import (
	"errors"
	"fmt"
	"maps"
	"slices"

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
}

// Inspector sees each value before it is inserted, with what it was made from, and may replace or refuse it.
type Inspector func(content any, from jmes.Reads) (any, error)

type renderer func(fill func(part) (any, error)) (any, error)

// ParseValue reads a JSON value from a policy.
func ParseValue(content any) (v *Value, err error) {
	v = &Value{}
	v.render, err = v.compile(content, 0)
	return v, err
}

// Render returns the value with its {{ }} filled in. A string that is one {{ }} and no more takes the result's type.
// inspect may be nil.
func (v *Value) Render(scope Scope, inspect Inspector) (any, error) {
	return v.render(func(each part) (any, error) {
		content, err := each.evaluate(scope)
		if err != nil || inspect == nil {
			return content, err
		}
		return inspect(content, each.path.Reads)
	})
}

func (v *Value) compile(content any, depth int) (renderer, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	switch content := content.(type) {
	case string:
		return v.compileText(content)
	case []any:
		return v.compileList(content, depth)
	case map[string]any:
		return v.compileObject(content, depth)
	case int64:
		return v.compile(float64(content), depth)
	default:
		return func(func(part) (any, error)) (any, error) { return content, nil }, nil
	}
}

func (v *Value) compileText(text string) (renderer, error) {
	parts, err := parse(text)
	for _, each := range parts {
		if each.path != nil {
			v.Reads, v.Sources = v.Reads.And(each.path.Reads).And(each.path.Inner), append(v.Sources, each.path.source())
		}
	}
	return func(fill func(part) (any, error)) (any, error) {
		if len(parts) == 1 && parts[0].path != nil {
			return fill(parts[0])
		}
		return join(parts, fill)
	}, err
}

func (v *Value) compileList(list []any, depth int) (_ renderer, err error) {
	items := make([]renderer, len(list))
	for i, item := range list {
		if items[i], err = v.compile(item, depth+1); err != nil {
			return nil, err
		}
	}
	return func(fill func(part) (any, error)) (_ any, err error) {
		rendered := make([]any, len(items))
		for i, item := range items {
			if rendered[i], err = item(fill); err != nil {
				return nil, err
			}
		}
		return rendered, nil
	}, nil
}

// compileObject treats the object as a list of keys and members in turn.
func (v *Value) compileObject(object map[string]any, depth int) (renderer, error) {
	var flat []any
	for _, key := range slices.Sorted(maps.Keys(object)) {
		flat = append(flat, key, object[key])
	}
	render, err := v.compileList(flat, depth)
	return func(fill func(part) (any, error)) (any, error) {
		content, err := render(fill)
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
