package preview

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kube-lapse/lapse/decide"
)

func TestADetailThatOnlySeemsATenantsOwnIsNotPassedOn(t *testing.T) {
	for want, verdict := range map[string]Verdict{
		"it is among the newest of its group":                {Reason: decide.Retained, Rule: "ClusterExpiryPolicy/all", Detail: "it is number 1 of 9 in the group with team=hidden"},
		"one of its members outside this namespace keeps it": {Reason: decide.Protected, Detail: "its member secrets ci-hidden/token: it has the label"},
		"lapse cannot read namespacerenewals.lapse.dev, which could keep it": {
			Reason: decide.Unknown, Detail: `its members may have renewed it: cannot get namespacerenewals.lapse.dev in "ci": the webhook hidden.svc fails`,
		},
	} {
		verdict.Discreet("ci")
		assert.Equal(t, want, verdict.Detail)
	}
}

func TestTheGuardsInAnAnswerToATenantNeitherNameNorCountWhatIsOutside(t *testing.T) {
	explained := Explanation{Guards: []GuardFinding{
		{Guard: decide.Protected, Keeps: true, Detail: "its member secrets hidden/a: it has the label"},
		{Guard: decide.Protected, Keeps: true, Detail: "its member secrets hidden/b: it has the label"},
	}}
	explained.Discreet("ci")
	assert.Equal(t, []GuardFinding{{Guard: decide.Protected, Keeps: true, Detail: "one of its members outside this namespace keeps it"}}, explained.Guards)
}
