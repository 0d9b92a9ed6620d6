package preview

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func TestAnAnswerToATenantNamesNothingOutsideItsNamespace(t *testing.T) {
	const cluster = "ClusterExpiryPolicy/all"
	hidden := Member{Resource: "secrets", Namespace: "hidden", Name: "hidden"}
	for want, verdict := range map[string]Verdict{
		"cannot read widgets.example.com,": {Reason: decide.Unknown, Detail: "it may take along a protected object: cannot watch widgets.example.com: Post https://hook.hidden.svc"},
		"cannot read pods,":                {Reason: decide.Unknown, Detail: `it may take along a protected object: cannot list pods in "hidden": no`},
		"all that bears on it":             {Reason: decide.Unknown, Detail: "by way of pods hidden/hidden"},
		"its status says how":              {Reason: decide.EvaluationError, Rule: cluster, Detail: "no such key in hidden"},
		"cannot run the policy":            {Reason: decide.Forbidden, Rule: cluster, Detail: "lapse cannot delete pods in hidden"},
		"an exception spares it":           {Reason: decide.ConditionFalse, Rule: cluster, Detail: "PolicyException hidden/hidden spares it"},
		"outside this namespace":           {Reason: decide.Protected, Detail: "its member secrets hidden/hidden: it has the label"},
		"ci/own: it has the label":         {Reason: decide.Protected, Detail: "its member secrets ci/own: it has the label", Members: []Member{hidden}, LeftBehind: []Member{hidden}},
		"outside its namespace":            {Reason: decide.NotYetDue, Namespace: "ci", Rule: "ExpiryPolicy/hidden/hidden", With: &hidden, Detail: "it goes with its release hidden"},
		"cannot be known":                  {Reason: decide.Unknown, Unsure: true, Detail: "it may go with pods hidden/hidden"},
	} {
		explained := Explanation{Verdict: verdict, Unhalted: verdict}
		if verdict.With == nil {
			explained.Held = &Hold{Reason: decide.Protected, Detail: "its member secrets hidden/hidden: it has the label"}
			explained.Rules = []RuleFinding{{Rule: verdict.Rule, Reason: verdict.Reason, Detail: verdict.Detail}}
		}
		explained.Discreet("ci")
		text, err := json.Marshal([]Explanation{explained, {Verdict: explained.Unhalted}})
		require.NoError(t, err)
		assert.NotContains(t, string(text), "hidden", want)
		assert.Contains(t, explained.Detail, want)
	}
}
