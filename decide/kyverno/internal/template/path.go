package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// Scope applies an expression to the variables.
type Scope func(*jmes.Expression) (any, error)

// Path is a JMESPath expression that may have {{ }} inside. It is immutable.
type Path struct {
	// Reads is what the expression reads of its input, and Inner what the {{ }} inside it read of the variables.
	Reads, Inner jmes.Reads

	parts    []part
	nested   bool
	compiled *jmes.Expression // with stand-ins, if nested
}

// ParsePath reads a jmesPath field.
func ParsePath(b *budget.Budget, text string) (*Path, error) {
	parts, err := parse(b, text)
	if err != nil {
		return nil, err
	}
	return newPath(b, parts)
}

// Expression returns the expression with its {{ }} filled in.
func (p *Path) Expression(b *budget.Budget, scope Scope) (*jmes.Expression, error) {
	if !p.nested {
		return p.compiled, nil
	}
	source, err := join(b, p.parts, func(each part) (any, error) {
		content, err := each.evaluate(b, scope)
		if err != nil {
			return nil, err
		}
		text, err := textOf(b, content)
		if err == nil && b.Spend(len(text)/2, 0) && !staysText(text, each.quotes) {
			err = fmt.Errorf("the value of {{ %s }} would change the expression around it: use it there without {{ }} and quotes", each.path)
		}
		return text, err
	})
	if err != nil {
		return nil, err
	}
	compiled, err := jmes.Compile(b, strings.TrimSpace(source))
	if b.Err() != nil {
		return nil, b.Err()
	} else if err != nil { // that error may quote what was inserted
		return nil, fmt.Errorf("{{ %s }} is not JMESPath once the {{ }} inside it are filled in", p)
	}
	return compiled, nil
}

var plainPath = regexp.MustCompile(`^[\w.-]*$`)

func staysText(text, quotes string) bool {
	if quotes == "" {
		return plainPath.MatchString(text)
	}
	return !strings.ContainsAny(text, quotes) && !strings.HasSuffix(text, `\`)
}

// String gives the start of the policy's own text.
func (p *Path) String() string { return fmt.Sprintf("%.200s", p.source()) }

func (p *Path) source() string {
	var text strings.Builder
	for _, each := range p.parts {
		if text.WriteString(each.text); each.path != nil {
			text.WriteString("{{ " + each.path.source() + " }}")
		}
	}
	return strings.TrimSpace(text.String())
}

// Explain adds to an error of the expression what can be said without quoting data.
func (p *Path) Explain(err error) error {
	if missing, ok := errors.AsType[jmes.MissingError](err); ok && strings.Contains(p.compiled.Source, missing.Key) {
		advice := "give a fallback with ||"
		if p.Reads.Roots[missing.Key] || slices.Contains(p.Reads.Request, missing.Key) { // a fallback would stand for every object
			advice = "a cleanup has no such variable, so write target for the object"
		}
		return fmt.Errorf("{{ %s }}: there is no %q: %s", p, missing.Key, advice)
	}
	return fmt.Errorf("{{ %s }}: %w", p, err)
}

func (p part) evaluate(b *budget.Budget, scope Scope) (any, error) {
	expression, err := p.path.Expression(b, scope)
	if err != nil {
		return nil, err
	}
	content, err := scope(expression)
	if err != nil {
		return nil, p.path.Explain(err)
	}
	// Kyverno would evaluate them. Taken as text they could give the opposite answer, and delete what it keeps.
	if !p.shallow && value.HasText(b, content, hasBraces) {
		return nil, fmt.Errorf("the value of {{ %s }} has {{ }} in it, which lapse never evaluates: write {{- to take it as text", p.path)
	}
	return content, b.Err()
}

func hasBraces(text string) bool {
	_, after, opened := strings.Cut(text, "{{")
	return opened && strings.Contains(after, "}}")
}

func join(b *budget.Budget, parts []part, fill func(part) (any, error)) (string, error) {
	var joined strings.Builder
	for _, each := range parts {
		text := each.text
		if each.path != nil {
			content, err := fill(each)
			if err == nil {
				text, err = textOf(b, content)
			}
			if err != nil {
				return "", err
			}
		}
		if !b.Read(len(text), 3) {
			return "", b.Err()
		}
		joined.WriteString(text)
	}
	return joined.String(), nil
}

// textOf gives a string as it is, and anything else as compact JSON.
func textOf(b *budget.Budget, content any) (string, error) {
	if text, ok := content.(string); ok {
		return text, nil
	}
	if !b.Encode(b.Weigh(content)) {
		return "", b.Err()
	}
	encoded, err := json.Marshal(content)
	if err != nil {
		return "", errors.New("a value cannot be written as JSON")
	}
	return string(encoded), nil
}
