package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/operator"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/template"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

type conditionsSpec struct {
	Any []conditionSpec `json:"any"`
	All []conditionSpec `json:"all"`
}

type conditionSpec struct {
	Key      any    `json:"key"`
	Operator string `json:"operator"`
	Value    any    `json:"value"`
	Message  string `json:"message"`
}

type condition struct {
	name         string
	key, operand *template.Value
	operator     operator.Operator
}

// inDays finds a duration that no comparison can read.
var inDays = regexp.MustCompile(`^\d+(\.\d+)?[dw](\d+[dhms])*$`)

func (c *common) compileConditions(list string, specs []conditionSpec, context []*contextEntry) (conditions []*condition, err error) {
	if err := checkLength("conditions."+list, len(specs)); err != nil {
		return nil, err
	}
	for i, spec := range specs {
		compiled := &condition{name: fmt.Sprintf("conditions.%s[%d]", list, i)}
		var operatorErr, keyErr, operandErr error
		compiled.operator, operatorErr = operator.Parse(spec.Operator)
		compiled.key, keyErr = template.ParseValue(c.compiling, spec.Key)
		compiled.operand, operandErr = template.ParseValue(c.compiling, spec.Value)
		if err := cmp.Or(operatorErr, keyErr, operandErr); err != nil {
			return nil, fmt.Errorf("%s: %w", compiled.name, err)
		}
		if text, _ := spec.Value.(string); compiled.operator.Orders && inDays.MatchString(text) {
			dead := fmt.Sprintf("%s never holds, as Kyverno compares no days or weeks: write %q in hours", compiled.name, text)
			if list == "all" || len(specs) == 1 {
				return nil, errors.New(dead)
			}
			c.notes = append(c.notes, dead)
		}
		var reads jmes.Reads
		reads.Add(compiled.key.Reads, compiled.operand.Reads)
		c.noteParts(reads)
		c.noteAbsent(compiled.name, reads, context)
		c.noteBarePath(compiled.name, spec.Key)
		needs := needsOf(reads, context)
		c.readsBody, c.readsClock, c.looksUp = c.readsBody || needs.body, c.readsClock || needs.clock, c.looksUp || needs.lookups
		c.hasConditions, conditions = true, append(conditions, compiled)
		c.noteSecretFields(compiled.key.Sources, compiled.operand.Sources)
	}
	return conditions, nil
}

// holds does not let the object's own text act as a glob. If that text has wildcards, the condition must hold both as
// Kyverno reads it and with those as plain characters.
func (c *condition) holds(v *variables) (bool, error) {
	hasWildcards := func(text string) bool { return strings.ContainsAny(text, value.Wildcards) }
	steered := false
	holds, err := c.apply(v, func(content any, from jmes.Reads) (any, error) {
		steered = steered || needsOf(from, v.entries).objectText && value.HasText(v.budget, content, hasWildcards)
		return content, nil
	})
	if holds && steered {
		holds, err = c.apply(v, func(content any, from jmes.Reads) (any, error) {
			if needsOf(from, v.entries).objectText {
				content = value.Map(v.budget, content, 6, disarm)
			}
			return content, nil
		})
	}
	if err != nil {
		return false, fmt.Errorf("%s fails: %w", c.name, err)
	}
	return holds, nil
}

var disarming = strings.NewReplacer("*", "\uE02A", "?", "\uE03F")

// disarm turns wildcards into characters for private use, alike on both sides of a comparison.
func disarm(scalar any) any {
	if text, ok := scalar.(string); ok {
		return disarming.Replace(text)
	}
	return scalar
}

func (c *condition) apply(v *variables, inspect template.Inspector) (bool, error) {
	scope := v.scope(len(v.entries))
	key, err := c.key.Render(v.budget, scope, inspect)
	if err != nil {
		return false, err
	}
	operand, err := c.operand.Render(v.budget, scope, inspect)
	if err != nil {
		return false, err
	}
	return c.operator.Holds(v.budget, key, operand)
}
