package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	oracleDeletedUnused   = "unused"
	oracleDeletedAfterUse = "deleted: unused, after a use"
	oracleHeldByUse       = "held: in use by "
)

// oracleUseLinks returns the uses that the object holds, of those forms that the model writes.
func oracleUseLinks(v *oracleVersion, o object) (links []oracleLink) {
	add := func(how, namespace, name string, kinds ...*modelKind) {
		for _, kind := range kinds {
			links = append(links, oracleLink{how, oracleName{kind, namespace, name}.String()})
		}
	}
	if v.class == modelStockClass && len(o.GetOwnerReferences()) > 0 {
		add(oracleUses, v.namespace, v.name, v.kind)
	}
	inputs, _, _ := unstructured.NestedSlice(o.Object, "spec", "inputs")
	for _, input := range inputs {
		value := input.(map[string]any)["from"].(string)
		if namespace, name, qualified := strings.Cut(value, "/"); qualified {
			add(oracleUses, namespace, name, modelStockKinds...)
			add(oracleMayUse, v.namespace, name, modelStockKinds...)
		} else {
			add(oracleUses, v.namespace, value, modelStockKinds...)
		}
	}
	pod := oraclePodSpec(v.kind, o)
	for _, volume := range pod.Volumes {
		switch {
		case volume.ConfigMap != nil:
			add(oracleUses, v.namespace, volume.ConfigMap.Name, modelConfigMaps)
		case volume.Secret != nil:
			add(oracleUses, v.namespace, volume.Secret.SecretName, modelSecrets)
		case volume.PersistentVolumeClaim != nil:
			add(oracleUses, v.namespace, volume.PersistentVolumeClaim.ClaimName, modelClaims)
		}
	}
	for _, container := range pod.Containers {
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				add(oracleUses, v.namespace, source.ConfigMapRef.Name, modelConfigMaps)
			} else {
				add(oracleUses, v.namespace, source.SecretRef.Name, modelSecrets)
			}
		}
		for _, variable := range container.Env {
			add(oracleUses, v.namespace, variable.Value, modelStockKinds...)
		}
		for _, argument := range container.Args {
			_, value, _ := strings.Cut(argument, "=")
			add(oracleUses, v.namespace, value, modelStockKinds...)
		}
	}
	return links
}

// oraclePodSpec is empty for a kind that has none.
func oraclePodSpec(kind *modelKind, o object) (pod corev1.PodSpec) {
	path, has := map[*modelKind]string{
		modelPods: "spec", modelDeployments: "spec.template.spec", modelJobs: "spec.template.spec", modelCronJobs: "spec.jobTemplate.spec.template.spec",
	}[kind]
	if has {
		content, _, _ := unstructured.NestedMap(o.Object, strings.Split(path, ".")...)
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &pod) // the API server has checked it
	}
	return pod
}

// oracleUse is the time for which one holder surely used one name: it began no later than from, and ended no sooner
// than until. A holder that is terminating has ceased to count.
type oracleUse struct {
	holder      *oracleVersion
	from, until time.Time
	ended       bool
}

func (u oracleUse) String() string {
	if !u.ended {
		return fmt.Sprintf("%s has used it since %s", u.holder.oracleName, oracleTime(u.from))
	}
	return fmt.Sprintf("%s used it from %s to %s", u.holder.oracleName, oracleTime(u.from), oracleTime(u.until))
}

func (v *oracleVersion) usedNames() (names []string) {
	if v == nil || v.going {
		return nil
	}
	for _, link := range v.links {
		if link.how == oracleUses {
			names = append(names, link.to)
		}
	}
	return names
}

// noteUses records those that begin and end with the version.
func (r *oracleReplay) noteUses(v *oracleVersion) {
	before, now := v.previous.usedNames(), v.usedNames()
	for _, name := range now {
		if !slices.Contains(before, name) {
			r.uses[name] = append(r.uses[name], oracleUse{holder: v, from: v.seen})
		}
	}
	for _, name := range before {
		for i := range r.uses[name] {
			if use := &r.uses[name][i]; !use.ended && use.holder.uid == v.uid && !slices.Contains(now, name) {
				use.until, use.ended = r.requested(v), true
			}
		}
	}
}

// requested returns when the request was sent that made the version. It is zero if a controller of Kubernetes sent it.
func (r *oracleReplay) requested(v *oracleVersion) time.Time {
	if !v.going {
		return r.changed[v.revision]
	} else if d, found := r.byLapse[v.uid]; found {
		return d.sent
	}
	return r.removed[v.uid]
}

// unusedPolicyOf is nil unless the object is stock.
func (w *oracleWorld) unusedPolicyOf(v *oracleVersion) *oracleVersion {
	if v.class != modelStockClass {
		return nil
	}
	return w.named[oracleName{modelPolicies, v.namespace, modelUnusedPolicy}]
}

// unused reports whether the object is stock that lapse has no cause to take for used.
func (w *oracleWorld) unused(v *oracleVersion) bool {
	name := v.String()
	return w.unusedPolicyOf(v) != nil && !v.going && len(w.linked[oracleLink{oracleUses, name}])+len(w.linked[oracleLink{oracleMayUse, name}]) == 0
}

// judgeUnused returns what is wrong with a deletion of stock, or else nothing.
func (r *oracleReplay) judgeUnused(v, policy *oracleVersion, sent time.Time) string {
	if slices.ContainsFunc(v.links, func(link oracleLink) bool { return link.how == oracleOwnedBy }) {
		return "it had an owner"
	} else if sent.Before(v.start().Add(policy.after)) {
		return fmt.Sprintf("it was made or renewed less than %s before", policy.after)
	}
	uses := slices.DeleteFunc(slices.Clone(r.uses[v.String()]), func(use oracleUse) bool { return use.ended && use.until.Before(v.created) })
	slices.SortFunc(uses, func(a, b oracleUse) int { return a.from.Compare(b.from) })
	r.count(oracleDeletedAfterUse, len(uses) > 0)

	late, enough := oracleDisuse(v, uses, policy.after, sent, func(oracleUse) bool { return false })
	if !enough {
		late, enough = oracleDisuse(v, uses, policy.after, sent, func(use oracleUse) bool { return r.lag.withinOutage(use, policy.after) })
		r.count("allowed: "+oracleUseInOutage, enough)
	}
	if !enough {
		return fmt.Sprintf("it had not been unused for %s: %v", policy.after, uses[max(0, len(uses)-4):])
	}
	if !late.IsZero() {
		r.cases["allowed: "+oracleLateUse]++
		r.longestRelationLag = max(r.longestRelationLag, sent.Sub(late))
	}
	return ""
}

// oracleDisuse reports whether the object had been unused for the duration, at the DELETE or at the start of a use that
// came too late to bind, which it then returns. A use that may have gone unseen pauses the count, and any other restarts it.
func oracleDisuse(v *oracleVersion, uses []oracleUse, duration time.Duration, sent time.Time, unseen func(oracleUse) bool) (late time.Time, enough bool) {
	counted, since := time.Duration(0), v.created
	for _, use := range uses {
		if use.from.After(sent) {
			return use.from, counted+sent.Sub(since) >= duration
		}
		counted += max(0, use.from.Sub(since))
		switch {
		case counted >= duration && sent.Sub(use.from) <= oracleRelationLag:
			return use.from, true
		case !use.ended:
			return time.Time{}, false
		case !unseen(use):
			counted = 0
		case counted > 0:
			counted += oracleOutageStart
		}
		if use.until.After(since) {
			since = use.until
		}
	}
	return time.Time{}, counted+sent.Sub(since) >= duration
}

// countUses counts stock that has stayed past its time for just one use.
func (r *oracleReplay) countUses(v *oracleVersion, at time.Time) {
	policy, link := r.world.unusedPolicyOf(v), oracleLink{oracleUses, v.String()}
	if policy == nil || v.going || v.keepsItself() || len(r.world.linked[link]) != 1 || r.world.namespaceProtection(v) != nil {
		return
	}
	overdue := at.Add(-policy.after - time.Second)
	for _, holder := range r.world.linked[link] {
		by := "a template"
		switch {
		case holder == v:
			by = "its owner"
		case holder.kind == modelPods:
			by = "a Pod"
		case holder.namespace != v.namespace:
			by = "a custom object of another namespace"
		case holder.kind.custom():
			by = "a custom object"
		}
		r.count(oracleHeldByUse+by, v.start().Before(overdue) && holder.linkedSince(link).since.Before(overdue))
	}
}
