package deleter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

func TestAPolicyIsTakenOverOnlyWithAStatusThatWasReadInThisTerm(t *testing.T) {
	term, config := int64(1), limitsConfig()
	config.Term = func() int64 { return term }
	d := &Deleter{config: config, accounts: newAccounts(), ledger: newLedger(config.Metrics)}
	rule := &decide.Rule{Policy: decide.PolicyRecord(&decide.Resource{}, &metav1.ObjectMeta{Name: "policy", UID: "uid"}, nil)}
	assert.False(t, d.TakenOver(rule))
	policy := Policy{Record: rule.Policy, Rule: rule, Term: term}
	d.SetPolicies([]Policy{policy})
	assert.True(t, d.TakenOver(rule))

	term++
	assert.False(t, d.TakenOver(rule), "another leader may have tripped its breaker meanwhile")
	policy.Term, policy.Stored.Breaker.Tripped = term, "too many"
	d.SetPolicies([]Policy{policy})
	assert.True(t, d.TakenOver(rule))
	assert.True(t, d.Tripped(rule))
}
