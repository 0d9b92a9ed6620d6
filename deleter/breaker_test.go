package deleter

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

func dueUnder(rule *decide.Rule, name string) decide.Verdict {
	return decide.Verdict{Rule: rule, Record: new(decide.Guards).Record(rule.Resources[0], &metav1.ObjectMeta{Name: name, UID: types.UID(name)})}
}

func TestAReservationAdmitsNothingUntilItIsStored(t *testing.T) {
	rule, a := &decide.Rule{Resources: []*decide.Resource{{}}, Limits: decide.Limits{MaxDeletes: 10}}, &account{}
	take := func(name string) []any {
		taken, more := a.takeReservation(dueUnder(rule, name))
		return []any{taken, more}
	}
	assert.Equal(t, []any{false, int64(1)}, take("first"))
	assert.Equal(t, []any{false, int64(0)}, take("second"), "one write is under way")
	a.breaker.unstored = 0
	assert.Equal(t, []any{true, int64(0)}, take("first"))
	assert.Equal(t, []any{false, int64(1)}, take("second"))
}

func TestWaitingForAReservationCostsNoTurnOfThePolicysRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := limitsConfig()
		d := &Deleter{config: config, accounts: newAccounts(), ledger: newLedger(config.Metrics)}
		rule := &decide.Rule{Policy: decide.PolicyRecord(&decide.Resource{}, &metav1.ObjectMeta{UID: "uid"}, nil), Resources: []*decide.Resource{{}}, Limits: decide.Limits{Rate: 1}}
		d.SetPolicies([]Policy{{Record: rule.Policy, Rule: rule}})
		turn := func(name string) time.Time {
			verdict := dueUnder(rule, name)
			return d.awaitTurn(verdict, d.ledger.attempt(verdict.Record))
		}
		assert.Zero(t, turn("first"))
		assert.NotZero(t, turn("second"))
		d.returnTurn(d.accounts.of(rule), dueUnder(rule, "first"))
		assert.Zero(t, turn("first"))
		assert.NotZero(t, turn("third"))
	})
}
