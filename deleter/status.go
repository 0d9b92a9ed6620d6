package deleter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/policy"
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
	// A throttled policy is ready: it runs, though late.
	reasonThrottled = "Throttled"
)

// reportPolicies brings the policies' status and metrics up to date whenever something may have changed them.
func (d *Deleter) reportPolicies(ctx context.Context) {
	bucket, clock := rate.NewLimiter(statusRate, statusRate), d.config.Clock
	var exported map[string]*decide.Rule
	reasons := map[string]string{} // of each policy's series of readiness
	defer func() {
		for _, vector := range []*prometheus.GaugeVec{d.config.Metrics.PolicyReady, d.config.Metrics.PolicyObjects} {
			vector.Reset() // only the leader's are current
		}
		for name := range exported {
			d.config.Metrics.Eligible.DeletePartialMatch(prometheus.Labels{"rule": name})
		}
	}()
	d.accounts.touch()
	for pause := time.Duration(0); sleep(ctx, clock, pause); {
		select {
		case <-d.accounts.dirty:
		case <-ctx.Done():
			return
		}
		began, all := clock.Now(), d.accounts.all()
		exported = d.retireSeries(exported, all)
		maps.DeleteFunc(reasons, func(name, _ string) bool { _, exists := exported[name]; return !exists })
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
			if account.term != d.config.Term() || !d.review(account, began, standings, tallies, reasons) {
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
func (d *Deleter) review(a *account, began time.Time, standings map[*decide.Rule]decide.Standing, tallies map[*decide.Rule]*tally, reasons map[string]string) (changed bool) {
	halt := d.config.Reader.Halt()
	a.with(func() {
		rule := a.policy.Rule
		standing := standings[rule]
		if a.throttled = standing.Throttled; rule != nil && !standing.Complete && standing.Problem == "" && !a.throttled {
			return // the read that is under way ends in another pass
		}
		counted := cmp.Or(tallies[rule], &tally{})
		if standing.Complete && !a.tick.IsZero() && a.tick.Before(began) {
			a.endRun(counted.unfinished || standing.PoliciesStale != "")
		}
		if rule == nil || standing.Complete || standing.Problem != "" { // the counts of half a read would flap
			counted.fill(&a.status)
		}
		a.problem = cmp.Or(standing.PoliciesStale, standing.Problem)
		ready := a.setReady(d.config.Clock.Now(), halt)
		counted.export(d.config.Metrics, a.policy, reasons[a.policy.Name], ready)
		reasons[a.policy.Name] = ready.Reason
		changed = !d.config.ReadOnly && !policy.SameStatus(a.policy.Record, a.status, a.written)
	})
	return changed
}

// endRun notes the latest tick as run. For Kyverno's formats the note says where whoever runs the policy next carries
// on, so it waits for the run's deletions, and a dry run makes none.
func (a *account) endRun(unfinished bool) {
	rule := a.policy.Rule
	if rule.Kyverno && unfinished {
		return
	}
	if !rule.Kyverno || !rule.DryRun {
		a.status.LastRun = stamp(a.tick)
	}
	a.status.NextRun, a.tick = stamp(rule.Schedule.Next(a.tick)), time.Time{}
}

func (a *account) setReady(now time.Time, halt decide.Veto) metav1.Condition {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: a.status.ObservedGeneration, LastTransitionTime: *stamp(now)}
	switch rule := a.policy.Rule; {
	case rule == nil:
		ready.Reason, ready.Message = string(a.policy.Reason), a.policy.Detail
	case a.status.Breaker.Tripped != "":
		ready.Reason, ready.Message = string(decide.LimitReached), a.status.Breaker.Tripped
	case halt.Reason == decide.Paused:
		// Who stopped lapse, and why, is not for everyone who may read a policy.
		ready.Reason, ready.Message = string(decide.Paused), `lapse's emergency stop is on, so it deletes nothing until "lapse resume"`
	case a.problem != "":
		ready.Reason, ready.Message = string(decide.Unknown), a.problem
	case rule.Kyverno && a.status.EvaluationError != "": // their status has no other place for it
		ready.Reason, ready.Message = string(decide.EvaluationError), a.status.EvaluationError
	case a.throttled:
		ready.Status, ready.Reason = metav1.ConditionTrue, reasonThrottled
		ready.Message = "it is held back, and its deletions may be late, as the policies of its namespace take more than their share of the CPU"
		if rule.Namespace == "" {
			ready.Message = strings.Replace(ready.Message, "policies of its namespace", "cluster policies", 1)
		}
	case rule.DryRun:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, string(decide.DryRun), "it reports what it would delete, and deletes nothing"
	case rule.Scans && rule.Kyverno:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reasonActive, "each tick scans its objects, page by page"
	case rule.Scans:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reasonActive, "a condition reads the clock, so each tick scans the matched objects"
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reasonActive, "it follows the matched objects by watch"
	}
	notes := cmp.Or(a.policy.Rule, &decide.Rule{}).Notes
	ready.Message = fmt.Sprintf("%.*s", maxMessage, strings.Join(append([]string{ready.Message}, notes...), "; "))
	meta.SetStatusCondition(&a.status.Conditions, ready)
	return ready
}

// writeStatus stores the status as it stands, provided that the policy is still the generation that it describes.
func (d *Deleter) writeStatus(ctx context.Context, a *account) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	if a.term != d.config.Term() || d.lease.Err() != nil {
		return errors.New("the status is no longer this process's to write")
	}
	var record *decide.Record
	var status, written v1alpha1.PolicyStatus
	halt := d.config.Reader.Halt()
	a.with(func() {
		a.setReady(d.config.Clock.Now(), halt)
		record, status, written = a.policy.Record, *a.status.DeepCopy(), a.written
	})
	err := d.client.storeStatus(ctx, record, status, written)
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
	d.accounts.writers.Wait()
	for _, a := range d.accounts.all() {
		var changed bool
		a.with(func() {
			a.status.Breaker.Reserved = 0
			lasting := a.written
			lasting.Deleted, lasting.Failed, lasting.Breaker, lasting.LastRun = a.status.Deleted, a.status.Failed, a.status.Breaker, a.status.LastRun
			changed = !policy.SameStatus(a.policy.Record, lasting, a.written)
		})
		if changed && !d.config.ReadOnly {
			_ = d.writeStatus(ctx, a) // what is stored errs on the safe side
		}
	}
}

func (c *client) storeStatus(ctx context.Context, record *decide.Record, status, written v1alpha1.PolicyStatus) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	patches, err := policy.StatusPatches(record, status, written)
	if err != nil {
		return err
	}
	key := record.Key()
	for _, patch := range patches {
		_, err = c.dynamic.Resource(key.Resource.GroupVersionResource).Namespace(key.Namespace()).Patch(ctx, key.Name(), types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
		if !apierrors.IsInvalid(err) {
			break
		}
	}
	return err
}
