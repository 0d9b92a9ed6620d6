package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestANameIsSpeltSoThatAShellTakesItAsOneWord(t *testing.T) {
	for name, want := range map[string]string{
		"system:web-1.a": "roles/system:web-1.a -n ci",
		"a b":            "'roles/a b' -n ci",
		"$HOME":          "'roles/$HOME' -n ci",
		"it's":           `'roles/it'\''s' -n ci`,
	} {
		assert.Equal(t, want, ObjectID{schema.GroupResource{Resource: "roles"}, "ci", name}.Spelling())
	}
}

func TestTheCommandThatPostponesIsOneThatTheRuleAllows(t *testing.T) {
	const extend, protect = "lapse ttl configmaps/artifact -n ci --extend ", "lapse protect configmaps/artifact -n ci --for 1d"
	for name, test := range map[string]struct {
		rule *Rule
		want string
	}{
		"the label":     {LabelRule(), extend + "1d"},
		"a far cap":     {&Rule{Policy: &Document{}, Renewable: true, Max: 2 * day}, extend + "1d"},
		"a near cap":    {&Rule{Policy: &Document{}, Renewable: true, Max: 2 * time.Hour}, extend + "59m59s"},
		"at the cap":    {&Rule{Policy: &Document{}, Renewable: true, Max: time.Hour}, protect},
		"not renewable": {&Rule{Policy: &Document{}}, protect},
	} {
		assert.Equal(t, test.want, Verdict{Rule: test.rule, Record: newSubject().record(), Deadline: created.Add(time.Hour)}.Postponement(), name)
	}
}
