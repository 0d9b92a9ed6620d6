package template

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
)

func TestMalformedOrOversizedTextIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"{{ a }": "not closed", "{{}}": "not JMESPath", "{{ {a: {b: c} } }}": "braces within braces",
		strings.Repeat("{{ ", 9) + "a" + strings.Repeat(" }}", 9): "nested more than 8",
		"{{ " + strings.Repeat("a", jmes.MaxLength+1) + " }}":     "longer than",
	} {
		_, err := ParseValue(new(budget.Budget), text)
		require.ErrorContains(t, err, want)
	}
}

// The member "trap" counts as read only if the policy names it: whatever data holds must not get an expression to.
func FuzzInsertedTextIsNeverEvaluated(f *testing.F) {
	for _, text := range []string{
		"{{ data }}", "a{{- data }}b", "{{ to_string('{{ data }}') }}", "{{ length(`\"{{ data }}\"`) }}", `{{ other."{{ data }}" }}`, "{{ other.{{ data }} }}",
		`\{{ data }} \$(a)`, "{{ {a: data} }}", "{{{ data }}}",
	} {
		for _, data := range []string{"{{ trap }}", "') || trap || to_string('", "\"`) && trap || length(`\"", `" || trap || "`, "a || trap", `\`} {
			f.Add(text, data)
		}
	}
	f.Fuzz(func(t *testing.T, text, data string) {
		parsed, err := ParseValue(new(budget.Budget), []any{text, map[string]any{"key": text}})
		if err != nil {
			return
		}
		_, _ = parsed.Render(new(budget.Budget), func(expression *jmes.Expression) (any, error) {
			require.False(t, expression.Reads.Names("trap") && !parsed.Reads.Names("trap"), expression.Source)
			return expression.Search(new(budget.Budget), map[string]any{"data": data, "other": map[string]any{}}, time.Time{})
		}, nil)
	})
}
