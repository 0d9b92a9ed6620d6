package ui

import (
	"context"
	"net/http"
	"net/url"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

type policiesPage struct {
	frame
	Policies slice[policyRow]
	// Unlisted are the rules in the plan whose policy the user may not read, and the label's.
	Unlisted []policyRow
}

type policyRow struct {
	Rule, Kind, Namespace, Name string
	Link                        string
	Status                      v1alpha1.PolicyStatus
	Ready                       metav1.Condition
	// HasCounts is set if its format has a place for them.
	HasCounts bool
	// Limit is that of its breaker, or 0, and Recent the deletions that count towards it.
	Limit, Recent int64
	Per           string
	// Going and Kept count its objects in the plan.
	Going, Kept int
}

type policyList struct {
	policies []preview.Policy
	notes    []string
}

func (s *Server) showPolicies(response http.ResponseWriter, request *http.Request) {
	ctx, scope := request.Context(), s.scope("")
	page := policiesPage{frame: s.newFrame(request, "policies", "Policies")}
	listed, state := get(ctx, s.readings, "policies", func(ctx context.Context, _ *atomic.Int64) (list policyList, err error) {
		list.policies, list.notes, err = preview.Policies(ctx, s.config.REST, scope)
		return list, err
	})
	plan, _ := s.plan(ctx, scope)
	counted := map[string]*policyRow{}
	for _, rule := range plan.Rules {
		counted[rule] = &policyRow{Rule: rule, Link: "./?" + url.Values{"rule": {rule}}.Encode()}
	}
	for _, each := range plan.rows {
		if own := counted[each.Rule]; own != nil && each.Deletes {
			own.Going++
		} else if own != nil {
			own.Kept++
		}
	}
	var rows []policyRow
	for _, each := range listed.policies {
		rows = append(rows, rowOf(each, counted[each.Rule]))
		delete(counted, each.Rule)
	}
	for _, rule := range plan.Rules {
		if counted[rule] != nil {
			page.Unlisted = append(page.Unlisted, *counted[rule])
		}
	}
	page.progress, page.Notes, page.Policies = state, listed.notes, sliceOf(page.frame, "page", rows)
	s.render(response, "policies", page)
}

// rowOf takes what the plan has of the policy, or nil.
func rowOf(policy preview.Policy, planned *policyRow) (row policyRow) {
	if planned != nil {
		row = *planned
	}
	key, status := policy.Key(), policy.Status
	row.Rule, row.Kind, row.Namespace, row.Name, row.Status = policy.Rule, key.Resource.Kind, key.Namespace(), key.Name(), status
	row.HasCounts = key.Resource.Group == v1alpha1.Group
	row.Ready = metav1.Condition{Status: metav1.ConditionUnknown, Reason: "Waiting", Message: "lapse has not reported on this version of it yet"}
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready != nil && status.ObservedGeneration == policy.Generation() {
		row.Ready = *ready
	}
	row.Limit, _, _ = unstructured.NestedInt64(policy.Body, "spec", "limits", "maxDeletes")
	row.Per, _, _ = unstructured.NestedString(policy.Body, "spec", "limits", "per")
	for _, deletions := range status.Breaker.Recent {
		row.Recent += deletions.Count
	}
	return row
}
