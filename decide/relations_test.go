package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// displacedAll has each object out of its group's newest, and no guard against it.
type displacedAll struct {
	AsIfRunning
	state RuleState
}

func (displacedAll) Facts(*Record, metav1.DeletionPropagation) Facts { return Facts{Synced: true} }
func (displacedAll) Namespace(string) *Namespace                     { return nil }
func (d displacedAll) RuleState(*Rule, string) RuleState             { return d.state }
func (displacedAll) Start(*Record, *Rule) (time.Time, Veto)          { return time.Time{}, Veto{} }
func (displacedAll) Displaced(*Record, *Rule) (time.Time, Veto)      { return time.Time{}, Veto{} }

func TestARuleThatRelatesDeletesNothingUntilAllThatItRestsOnIsRead(t *testing.T) {
	now, guards := time.Unix(1e9, 0), &Guards{}
	object := &Object{Resource: &Resource{}, Meta: &metav1.ObjectMeta{Name: "a", UID: "a", ResourceVersion: "1", CreationTimestamp: metav1.NewTime(now)}}
	for _, rule := range []*Rule{{KeepNewest: 1}, {From: FromUnused}} {
		rule.Policy, rule.Evaluate = &Document{}, func(*Object) Outcome { return Outcome{Reason: NotYetDue, Expiry: now} }
		for state, want := range map[RuleState]Reason{{Complete: true}: Expired, {}: Unknown, {Problem: "a watch fails"}: Unknown} {
			cluster := displacedAll{state: state}
			decider := Decider{Guards: guards, Lookup: cluster, Relations: cluster, Breakers: TrippedRules{}}
			assert.Equal(t, want, decider.Judge([]*Record{guards.Evaluate(object, []*Rule{rule})}, now).Reason, state)
		}
	}
}
