package e2e

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	oracleDeletedDisplaced = "displaced"
	oracleDeletedAfterTie  = "deleted: displaced, by a run of the same second"
	oracleHeldNewest       = "held: among the newest"
	oracleHeldUnfinished   = "held: an old run that has not finished"
)

// readRun notes how the run has ended, and its group.
func (v *oracleVersion) readRun(o object) {
	if group, has := o.GetLabels()[modelGroupLabel]; has {
		v.group = fmt.Sprint(v.kind, " ", v.namespace, "/", group)
		v.links = append(v.links, oracleLink{oracleMemberOf, v.group})
	}
	if phase, _, _ := unstructured.NestedString(o.Object, "status", "phase"); phase == "Succeeded" || phase == "Failed" {
		v.outcome = phase
	}
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	for _, entry := range conditions {
		condition := entry.(map[string]any)
		v.finished, _ = time.Parse(time.RFC3339, fmt.Sprint(condition["lastTransitionTime"])) // the model gives them all the same
		if condition["status"] != "True" {
			continue
		}
		switch condition["type"] {
		case "Succeeded", "Complete", "Completed":
			v.outcome = "Succeeded"
		case "Failed":
			v.outcome = "Failed"
		}
	}
}

// newestPolicyOf is nil unless the object is a run.
func (w *oracleWorld) newestPolicyOf(v *oracleVersion) *oracleVersion {
	if v.class != modelRunClass {
		return nil
	}
	return w.named[oracleName{modelPolicies, v.namespace, modelNewestPolicy}]
}

// counts reports whether the run takes a place in its group.
func (v *oracleVersion) counts(policy *oracleVersion) bool {
	return v.group != "" && v.outcome != "" && (policy.outcome == "" || policy.outcome == v.outcome) && !v.going && !v.keepsItself()
}

// supersedes reports whether the run, which may be nil, is a newer one that counts in the other's group.
func (v *oracleVersion) supersedes(other, policy *oracleVersion) bool {
	switch {
	case v == nil || v.group != other.group || !v.counts(policy):
		return false
	case !v.created.Equal(other.created):
		return v.created.After(other.created)
	case len(v.name) != len(other.name):
		return len(v.name) > len(other.name)
	}
	return v.name > other.name
}

func (w *oracleWorld) newerRuns(v, policy *oracleVersion) (newer []*oracleVersion) {
	for _, other := range w.linked[oracleLink{oracleMemberOf, v.group}] {
		if other.supersedes(v, policy) {
			newer = append(newer, other)
		}
	}
	return newer
}

// displaced reports whether the object is a run that has lost its place among the newest.
func (w *oracleWorld) displaced(v *oracleVersion) bool {
	policy := w.newestPolicyOf(v)
	return policy != nil && v.counts(policy) && len(w.newerRuns(v, policy)) >= policy.newest
}

// judgeDisplaced returns what is wrong with a deletion of a run, or else nothing.
func (r *oracleReplay) judgeDisplaced(v, policy *oracleVersion, sent time.Time) string {
	deadline := v.start().Add(policy.after)
	if policy.fromFinished {
		deadline = v.finished.Add(policy.after)
	}
	if !v.counts(policy) {
		return fmt.Sprintf("the policy is not for a run with the outcome %q and the group %q", v.outcome, v.group)
	} else if sent.Before(deadline) {
		return "it was not due until " + oracleTime(deadline)
	}
	newer := r.world.newerRuns(v, policy)
	r.count(oracleDeletedAfterTie, len(newer) == policy.newest && slices.ContainsFunc(newer, func(run *oracleVersion) bool { return run.created.Equal(v.created) }))
	if len(newer) >= policy.newest {
		return ""
	}
	// Take back the changes that came too late to bind, the last one first.
	count := len(newer)
	for _, change := range slices.Backward(r.past) {
		if change.kind != v.kind {
			continue
		} else if change.seen.Before(deadline) || sent.Sub(change.seen) > oracleRelationLag {
			break
		}
		if change.supersedes(v, policy) {
			count--
		}
		if change.previous.supersedes(v, policy) {
			count++
		}
		if count >= policy.newest {
			r.cases["allowed: "+oracleLateRun]++
			r.longestRelationLag = max(r.longestRelationLag, sent.Sub(change.seen))
			return ""
		}
	}
	var names []string
	for _, run := range newer {
		names = append(names, run.name)
	}
	return fmt.Sprintf("it was among the newest %d of %s, after only %v", policy.newest, v.group, names)
}

// countRuns counts the runs that have stayed past their time, for their place or for not having finished.
func (r *oracleReplay) countRuns(v *oracleVersion, at time.Time) {
	policy := r.world.newestPolicyOf(v)
	if policy == nil || v.going || v.keepsItself() || at.Sub(v.seen) < policy.after+time.Second || r.world.namespaceProtection(v) != nil {
		return
	}
	newest := len(r.world.newerRuns(v, policy)) < policy.newest
	r.count(oracleHeldNewest, newest && v.counts(policy))
	r.count(oracleHeldUnfinished, !newest && v.outcome == "")
}
