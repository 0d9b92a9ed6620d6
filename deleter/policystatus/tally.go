package policystatus

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/metrics"
)

// tally counts the objects of one rule.
type tally struct {
	matched, eligible, protected int64
	eligibleByResource           map[*decide.Resource]int64
	reasons                      map[string]int64
	nextDeadline                 time.Time
	// unfinished is set if some object is due and has had no DELETE yet.
	unfinished bool
	// failing is the first by name of the objects with an EvaluationError, so that status does not flap among them.
	failing decide.Verdict
}

func newTally() *tally {
	return &tally{eligibleByResource: map[*decide.Resource]int64{}, reasons: map[string]int64{}}
}

func (t *tally) add(verdict decide.Verdict) {
	key := verdict.Record.Key()
	t.matched++
	t.reasons[string(verdict.Reason)]++
	if verdict.Reason == decide.EvaluationError {
		t.noteFailing(verdict)
	}
	if verdict.Deadline.IsZero() {
		return
	}
	t.eligible++
	t.eligibleByResource[key.Resource]++
	switch {
	case verdict.Reason.Guarded():
		t.protected++
	case verdict.Reason != decide.NotYetDue && verdict.Reason != decide.Expired:
	case t.nextDeadline.IsZero() || verdict.Deadline.Before(t.nextDeadline):
		t.nextDeadline = verdict.Deadline
	}
}

func (t *tally) noteFailing(verdict decide.Verdict) {
	if t.failing.Record == nil || verdict.Record.Key().Path < t.failing.Record.Key().Path {
		t.failing = verdict
	}
}

func (t *tally) merge(other *tally) {
	t.matched, t.eligible, t.protected = t.matched+other.matched, t.eligible+other.eligible, t.protected+other.protected
	t.nextDeadline, t.unfinished = decide.Earliest(t.nextDeadline, other.nextDeadline), t.unfinished || other.unfinished
	for resource, count := range other.eligibleByResource {
		t.eligibleByResource[resource] += count
	}
	for reason, count := range other.reasons {
		t.reasons[reason] += count
	}
	if other.failing.Record != nil {
		t.noteFailing(other.failing)
	}
}

func (t *tally) fill(status *v1alpha1.PolicyStatus) {
	status.Matched, status.Eligible, status.Protected, status.Reasons = t.matched, t.eligible, t.protected, t.reasons
	status.NextDeadline, status.EvaluationError = nil, ""
	if !t.nextDeadline.IsZero() {
		status.NextDeadline = stamp(t.nextDeadline)
	}
	if t.failing.Record != nil {
		status.EvaluationError = t.failing.Record.Key().String() + ": " + t.failing.Detail
	}
}

// export replaces the series that has the reason before.
func (t *tally) export(m *metrics.Metrics, policy Policy, before string, ready metav1.Condition) {
	for state, count := range map[string]int64{"matched": t.matched, "protected": t.protected, "error": t.reasons[string(decide.EvaluationError)]} {
		m.PolicyObjects.WithLabelValues(policy.Name, state).Set(float64(count))
	}
	if policy.Rule == nil {
		m.Eligible.DeletePartialMatch(prometheus.Labels{"rule": policy.Name})
	}
	for _, resource := range cmp.Or(policy.Rule, &decide.Rule{}).Resources {
		m.Eligible.WithLabelValues(resource.String(), policy.Name).Set(float64(t.eligibleByResource[resource]))
	}
	if gauge := m.PolicyReady.WithLabelValues(policy.Name, ready.Reason); ready.Status == metav1.ConditionTrue {
		gauge.Set(1)
	} else {
		gauge.Set(0)
	}
	if before != ready.Reason {
		m.PolicyReady.DeleteLabelValues(policy.Name, before)
	}
}

// stamp gives a time as status stores it, in whole seconds.
func stamp(at time.Time) *metav1.Time { return new(metav1.NewTime(at.Truncate(time.Second))) }
