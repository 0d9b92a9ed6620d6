package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/template"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// variables gives a cleanup policy's expressions their input for one object. Each is loaded when first named.
type variables struct {
	*look
	entries []*contextEntry
	loaded  map[string]any
	floats  any // the target, for expressions that compute
}

// loadError is the failure of a variable, which no default stands in for.
type loadError struct{ error }

// scope shows the first count context entries.
func (v *variables) scope(count int) template.Scope {
	return func(expression *jmes.Expression) (any, error) {
		input, err := v.input(expression.Reads, count)
		if err != nil {
			return nil, loadError{err}
		}
		return expression.Search(v.budget, input, v.object.Now)
	}
}

func (v *variables) input(reads jmes.Reads, count int) (input map[string]any, err error) {
	if !v.budget.Spend(10+3*count, 0) {
		return nil, v.budget.Err()
	}
	if v.object.Body == nil && needsOf(reads, nil).body {
		return nil, errors.New("it reads a field that could not be foreseen: name the field in the expression itself")
	}
	input = map[string]any{requestVariable: map[string]any{"namespace": v.object.Meta.Namespace}}
	if reads.Names(targetVariable) {
		// Operators tell an integer from a float, so it stays one on a plain path.
		if input[targetVariable] = v.object.Content(); reads.Computes && v.object.KyvernoRun == nil {
			if v.floats == nil {
				v.floats = value.Floats(v.budget, v.object.Content())
			}
			input[targetVariable] = v.floats
		}
	}
	if reads.Names(imagesVariable) {
		if err := addImages(v.budget, input, v.object); err != nil {
			return nil, err
		}
	}
	for i, entry := range v.entries[:count] {
		if !reads.Names(entry.name) {
			continue
		}
		if _, ok := v.loaded[entry.name]; !ok {
			content, err := v.load(entry, v.scope(i))
			if err != nil {
				return nil, fmt.Errorf("the context entry %q: %w", entry.name, err)
			}
			if v.loaded == nil {
				v.loaded = map[string]any{}
			}
			v.loaded[entry.name] = content
		}
		input[entry.name] = v.loaded[entry.name]
	}
	return input, nil
}

func (v *variables) load(entry *contextEntry, scope template.Scope) (content any, err error) {
	var filter *jmes.Expression
	if entry.filter != nil {
		if filter, err = entry.filter.Expression(v.budget, scope); err != nil {
			return nil, err
		}
	}
	fallback, err := v.renderOptional(entry.fallback, scope)
	if err != nil {
		return nil, err
	}
	if entry.urlPath != nil {
		return v.call(entry, scope, filter, fallback)
	}
	if content, err = v.renderOptional(entry.value, scope); err != nil {
		return nil, err
	}
	switch {
	case filter != nil && entry.value != nil:
		content, err = filter.Search(v.budget, content, v.object.Now)
	case filter != nil:
		content, err = scope(filter)
	}
	_, failedToLoad := errors.AsType[loadError](err)
	switch {
	case err != nil && (fallback == nil || failedToLoad || v.budget.Err() != nil):
		return nil, entry.filter.Explain(err)
	case err != nil || content == nil && entry.value == nil:
		content = fallback
	}
	if content == nil {
		return nil, errors.New("it is null: give it a default")
	}
	content = value.Floats(v.budget, content)
	return content, v.budget.Err()
}

func (v *variables) renderOptional(optional *template.Value, scope template.Scope) (any, error) {
	if optional == nil {
		return nil, nil
	}
	content, err := optional.Render(v.budget, scope, nil)
	content = value.Floats(v.budget, content)
	return content, cmp.Or(err, v.budget.Err())
}

// staysInURL is what an object may put in a urlPath: a name, a label's value or an apiVersion.
var staysInURL = regexp.MustCompile(`^([\w.:@-]*|[a-z0-9.-]+/v\d\w*)$`)

// call makes an apiCall. Its default stands in only for an object that does not exist: after any other failure,
// nothing is known.
func (v *variables) call(entry *contextEntry, scope template.Scope, filter *jmes.Expression, fallback any) (any, error) {
	urlPath, err := entry.urlPath.Render(v.budget, scope, func(content any, from jmes.Reads) (any, error) {
		if w := v.budget.Weigh(content); !v.budget.Encode(w) || !v.budget.Spend(2*w.Text, 48*w.Text) {
			return nil, v.budget.Err()
		}
		if needsOf(from, v.entries).objectText && !staysInURL.MatchString(fmt.Sprint(content)) {
			return nil, errors.New("the object's text would change the meaning of urlPath")
		}
		return content, nil
	})
	if err != nil {
		return nil, err
	}
	query, err := parseURLPath(fmt.Sprint(urlPath))
	if err != nil {
		return nil, err
	}
	reply, err := v.lookUp(query)
	switch {
	case err != nil:
		return nil, err
	case reply.Content == nil && fallback == nil:
		return nil, fmt.Errorf("the object that it reads of %s does not exist: give it a default", query.GroupResource())
	case reply.Content == nil:
		return fallback, nil
	case filter == nil:
		return reply.Content, nil
	}
	content, err := reply.Derive(filter.Source, func() (any, int, error) {
		result, err := filter.Search(v.budget, reply.Content, v.object.Now)
		bytes := v.budget.Weigh(result).InMemory()
		return result, bytes, cmp.Or(err, v.budget.Err())
	})
	if err != nil {
		return nil, entry.filter.Explain(err)
	}
	return content, nil
}
