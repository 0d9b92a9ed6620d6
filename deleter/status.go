package deleter

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const (
	// A pass waits for statusGap after one that wrote, and at least tallyShare times as long as counting took.
	statusGap  = time.Second
	tallyShare = 50
	statusRate = 20 // writes a second, over all policies
	// statusRetry is the wait after a pass in which a write failed.
	statusRetry   = 5 * time.Second
	statusTimeout = 5 * time.Second
	maxMessage    = 2048
	reasonActive  = "Active"
)

// reportPolicies brings the policies' status and metrics up to date whenever something may have changed them.
func (d *Deleter) reportPolicies(ctx context.Context) {
	bucket, clock := rate.NewLimiter(statusRate, statusRate), d.config.Clock
	var exported map[string]*decide.Rule
	for pause := time.Duration(0); sleep(ctx, clock, pause); {
		select {
		case <-d.accounts.dirty:
		case <-ctx.Done():
			return
		}
		began, all := clock.Now(), d.accounts.all()
		exported = d.retireSeries(exported, all)
		// Standing is read first, so that a yes covers the counts too.
		standings := map[*decide.Rule]decide.Standing{}
		for _, rule := range exported {
			if rule != nil {
				standings[rule] = d.config.Reader.Standing(rule)
			}
		}
		tallies := d.tallyAll(began)
		pause = max(statusGap/10, tallyShare*clock.Since(began))
		for _, account := range all {
			if !d.review(account, standings, tallies) {
				continue
			}
			if now := clock.Now(); !sleep(ctx, clock, bucket.ReserveN(now, 1).DelayFrom(now)) {
				return
			}
			if pause = max(pause, statusGap); d.writeStatus(ctx, account) != nil {
				pause = max(pause, statusRetry)
				d.accounts.touch()
			}
		}
	}
}

// retireSeries drops the metrics of policies that are gone, and returns the present rules by name.
func (d *Deleter) retireSeries(before map[string]*decide.Rule, all []*account) map[string]*decide.Rule {
	m, present := d.config.Metrics, map[string]*decide.Rule{}
	for _, account := range all {
		account.with(func() { present[account.policy.Name] = account.policy.Rule })
	}
	for name, rule := range before {
		labels := prometheus.Labels{"rule": name}
		if now, exists := present[name]; !exists {
			for _, vector := range []*prometheus.MetricVec{m.PolicyReady.MetricVec, m.PolicyObjects.MetricVec, m.Eligible.MetricVec, m.Deleted.MetricVec, m.Failed.MetricVec} {
				vector.DeletePartialMatch(labels)
			}
		} else if now != rule {
			m.Eligible.DeletePartialMatch(labels)
		}
	}
	return present
}

// review puts the counts in the account, and reports whether its status needs writing.
func (d *Deleter) review(a *account, standings map[*decide.Rule]decide.Standing, tallies map[*decide.Rule]*tally) (changed bool) {
	a.with(func() {
		rule := a.policy.Rule
		standing := standings[rule]
		if rule != nil && !standing.Complete && standing.Problem == "" {
			return // the read that is under way ends in another pass
		}
		if standing.Complete && !a.tick.IsZero() {
			a.status.LastRun, a.status.NextRun, a.tick = stamp(a.tick), stamp(rule.Schedule.Next(a.tick)), time.Time{}
		}
		counted := cmp.Or(tallies[rule], &tally{})
		counted.fill(&a.status)
		a.problem = cmp.Or(standing.PoliciesStale, standing.Problem)
		counted.export(d.config.Metrics, a.policy, a.setReady(d.config.Clock.Now()))
		changed = !d.config.ReadOnly && !equality.Semantic.DeepEqual(a.status, a.written)
	})
	return changed
}

func (a *account) setReady(now time.Time) bool {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: a.status.ObservedGeneration, LastTransitionTime: *stamp(now)}
	switch rule := a.policy.Rule; {
	case rule == nil:
		ready.Reason, ready.Message = string(a.policy.Reason), a.policy.Detail
	case a.status.Breaker.Tripped != "":
		ready.Reason, ready.Message = string(decide.LimitReached), a.status.Breaker.Tripped
	case a.problem != "":
		ready.Reason, ready.Message = string(decide.Unknown), a.problem
	case rule.DryRun:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, string(decide.DryRun), "it reports what it would delete, and deletes nothing"
	case rule.Scans:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reasonActive, "a condition reads the clock, so each tick scans the matched objects"
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reasonActive, "it follows the matched objects by watch"
	}
	ready.Message = fmt.Sprintf("%.*s", maxMessage, ready.Message)
	meta.SetStatusCondition(&a.status.Conditions, ready)
	return ready.Status == metav1.ConditionTrue
}

// writeStatus stores the status as it stands, provided that the policy is still the generation that it describes.
func (d *Deleter) writeStatus(ctx context.Context, a *account) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	var policy *decide.Record
	var status v1alpha1.PolicyStatus
	a.with(func() {
		a.setReady(d.config.Clock.Now())
		policy, status = a.policy.Record, *a.status.DeepCopy()
	})
	err := d.client.replaceStatus(ctx, policy, status)
	switch {
	case err == nil:
		a.with(func() { a.written = status })
	case apierrors.IsForbidden(err) && !d.statusRefused.Swap(true):
		d.config.Log.Warn("cannot write the status of policies, so those with a breaker delete nothing: grant patch on their status subresource to lapse",
			slog.String("error", err.Error()))
	}
	return err
}

// flushPolicies is the last thing at a stop. It hands back what was reserved and not used.
func (d *Deleter) flushPolicies(ctx context.Context) {
	for _, a := range d.accounts.all() {
		var changed bool
		a.with(func() {
			a.status.Breaker.Reserved = 0
			changed = a.status.Deleted != a.written.Deleted || a.status.Failed != a.written.Failed || !equality.Semantic.DeepEqual(a.status.Breaker, a.written.Breaker)
		})
		if changed && !d.config.ReadOnly {
			_ = d.writeStatus(ctx, a) // what is stored errs on the safe side
		}
	}
}

func (c *client) replaceStatus(ctx context.Context, policy *decide.Record, status v1alpha1.PolicyStatus) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	content, err := json.Marshal(status)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"test","path":"/metadata/generation","value":%d},{"op":"add","path":"/status","value":%s}]`,
		policy.UID(), policy.Generation(), content)
	key := policy.Key()
	_, err = c.dynamic.Resource(key.Resource.GroupVersionResource).Namespace(key.Namespace()).Patch(ctx, key.Name(), types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
