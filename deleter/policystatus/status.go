package policystatus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/policy"
)

const (
	statusTimeout = 5 * time.Second
	maxMessage    = 2048
	reasonActive  = "Active"
	// A throttled policy is ready: it runs, though late.
	reasonThrottled = "Throttled"
)

func (a *policyState) setReady(now time.Time) metav1.Condition {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: a.status.ObservedGeneration, LastTransitionTime: *stamp(now)}
	switch rule := a.policy.Rule; {
	case rule == nil:
		ready.Reason, ready.Message = string(a.policy.Reason), a.policy.Detail
	case a.status.Breaker.Tripped != "":
		ready.Reason, ready.Message = string(decide.LimitReached), a.status.Breaker.Tripped
	case a.paused:
		// Who stopped lapse, and why, is not for everyone who may read a policy.
		ready.Reason, ready.Message = string(decide.Paused), `lapse's emergency stop is on, so it deletes nothing until "lapse resume"`
	case a.problem != "":
		ready.Reason, ready.Message = string(decide.Unknown), a.problem
	case rule.SharesStatus && a.status.EvaluationError != "": // its status has no other place for it
		ready.Reason, ready.Message = string(decide.EvaluationError), a.status.EvaluationError
	case a.throttled:
		ready.Status, ready.Reason = metav1.ConditionTrue, reasonThrottled
		ready.Message = "it is held back, and its deletions may be late, as the policies of its namespace take more than their share of the CPU"
		if rule.Namespace == "" {
			ready.Message = strings.Replace(ready.Message, "policies of its namespace", "cluster policies", 1)
		}
	case rule.DryRun:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, string(decide.DryRun), "it reports what it would delete, and deletes nothing"
	case rule.Scans && rule.ScansWithoutWatch:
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

// write stores the status as it stands, provided that the policy is still the generation that it describes.
func (s *Store) write(ctx context.Context, a *policyState) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	if !s.InTerm(a.term) || !s.Leads() || s.config.Client == nil {
		return errors.New("the status is not this process's to write")
	}
	var document *decide.Document
	var status, written v1alpha1.PolicyStatus
	a.with(func() {
		a.setReady(s.config.Clock.Now())
		document, status, written = a.policy.Document, *a.status.DeepCopy(), a.written
	})
	err := s.patch(ctx, document, status, written)
	switch {
	case err == nil:
		a.with(func() { a.written = status })
	case apierrors.IsForbidden(err) && !s.refused.Swap(true):
		s.config.Log.Warn("cannot write the status of policies, so those with a breaker delete nothing: grant patch on their status subresource to lapse",
			slog.String("error", err.Error()))
	}
	return err
}

// flush stores what the next leader carries on from.
func (s *Store) flush(ctx context.Context) {
	s.writes.Wait()
	for _, a := range *s.states.Load() {
		var changed bool
		a.with(func() {
			a.status.Breaker.Reserved = 0
			lasting := a.written
			lasting.Deleted, lasting.Failed, lasting.Breaker, lasting.LastRun = a.status.Deleted, a.status.Failed, a.status.Breaker, a.status.LastRun
			changed = !policy.SameStatus(a.policy.Document, lasting, a.written)
		})
		if changed {
			_ = s.write(ctx, a) // what is stored errs on the safe side
		}
	}
}

func (s *Store) patch(ctx context.Context, document *decide.Document, status, written v1alpha1.PolicyStatus) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	patches, err := policy.StatusPatches(document, status, written)
	if err != nil {
		return err
	}
	key := document.Key()
	for _, patch := range patches {
		_, err = s.config.Client.Resource(key.Resource.GroupVersionResource).Namespace(key.Namespace()).Patch(ctx, key.Name(), types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
		if !apierrors.IsInvalid(err) {
			break
		}
	}
	return err
}
