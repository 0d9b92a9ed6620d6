package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnUnreadableRenewalKeepsAnObjectFromAllButACapOnItsAge(t *testing.T) {
	for name, test := range map[string]struct {
		rule *Rule
		kept bool
	}{
		"no rule":              {nil, true},
		"no cap":               {&Rule{}, true},
		"a cap":                {&Rule{Max: day}, false},
		"a cap and the newest": {&Rule{Max: day, KeepNewest: 1}, true},
	} {
		s := newSubject()
		s.object.Annotations[RenewedAtAnnotation] = "soon"
		assert.Equal(t, test.kept, len(s.decider().Vetoes(s.record(), test.rule, created)) > 0, name)
	}
}
