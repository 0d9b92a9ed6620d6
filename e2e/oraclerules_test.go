package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// oracleDeadline is the earliest time at which a rule lets an object go.
type oracleDeadline struct {
	at     time.Time
	rule   string
	graced bool // it counts from a change
}

func (v *oracleVersion) start() time.Time {
	if renewed, err := time.Parse(time.RFC3339, v.renewed); err == nil && renewed.After(v.created) {
		return renewed
	}
	return v.created
}

// after counts a duration from creation or renewal, or from the change if that made the object overdue.
// The time of a change is cut to whole seconds, since after a restart lapse has no better than managedFields'.
func (o *oracle) after(v *oracleVersion, rule string, duration time.Duration, change *oracleVersion) oracleDeadline {
	deadline := oracleDeadline{at: v.start().Add(duration), rule: rule}
	if change == nil || change.previous == nil || duration == 0 {
		return deadline
	}
	if changed := o.changed[change.revision].Truncate(time.Second); deadline.at.Before(changed) {
		deadline.at, deadline.graced = changed.Add(max(duration, modelGrace)), true
	}
	return deadline
}

func (o *oracle) labelDeadline(v *oracleVersion) (oracleDeadline, bool) {
	if date, err := time.Parse("2006-01-02T150405Z", v.ttl); err == nil {
		return oracleDeadline{at: date, rule: "an instant"}, true
	}
	duration, err := time.ParseDuration(v.ttl)
	change := v.earliest(func(p *oracleVersion) bool { return p.ttl == v.ttl && p.start().Equal(v.start()) })
	return o.after(v, "a duration", duration, change), err == nil
}

// policyDeadline takes a version of the policy. binds says whether a fact of that age bound lapse at a time.
func (o *oracle) policyDeadline(v, policy *oracleVersion, binds func(oracleFact, time.Time) bool) (oracleDeadline, bool) {
	if policy == nil || policy.suspended || v.kind != modelConfigMaps || v.class != "doomed" {
		return oracleDeadline{}, false
	}
	change := v.earliest(func(p *oracleVersion) bool { return p.class == v.class && p.start().Equal(v.start()) })
	// If lapse may have learnt of this policy after the change, it was the policy's edit that made the object overdue.
	if !binds(policy.since(func(p *oracleVersion) bool { return p.after == policy.after && !p.suspended }), o.changed[change.revision]) {
		change = nil
	}
	return o.after(v, "a policy", policy.after, change), true
}

func (w *oracleWorld) policyOf(v *oracleVersion) *oracleVersion {
	return w.named[oracleName{modelPolicies, v.namespace, "model"}]
}

// dueBy reports whether a rule of today's makes the object due by then.
func (o *oracle) dueBy(w *oracleWorld, v *oracleVersion, at time.Time) bool {
	label, labelled := o.labelDeadline(v)
	policy, matched := o.policyDeadline(v, w.policyOf(v), func(oracleFact, time.Time) bool { return true })
	return !v.going && slices.Contains(modelExpiringKinds, v.kind) && (labelled && !label.at.After(at) || matched && !policy.at.After(at))
}

func (v *oracleVersion) keepsItself() bool { return v.protected || v.ttl == "never" }

// wantedPropagation is the annotation's, or else that of a finalizer.
func (v *oracleVersion) wantedPropagation() metav1.DeletionPropagation {
	switch {
	case v.propagation != "":
		return metav1.DeletionPropagation(v.propagation)
	case slices.Contains(v.finalizers, metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case slices.Contains(v.finalizers, metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// oracleFact is something that has been true of an object, without a break, since a time.
type oracleFact struct {
	of    *oracleVersion
	since time.Time
}

func (v *oracleVersion) since(fact func(*oracleVersion) bool) oracleFact {
	return oracleFact{v, v.earliest(fact).seen}
}

func (v *oracleVersion) linkedSince(link oracleLink) oracleFact {
	return v.since(func(p *oracleVersion) bool { return slices.Contains(p.links, link) })
}

// oracleHold is one reason, found in other objects, for which an object must stay.
type oracleHold struct {
	name string
	// path leads down to what would be lost, or is the Pod that needs a claim. Each fact is the link to the one before.
	path []oracleFact
	// protection is that of the path's last object, or of its Namespace. A Pod needs none.
	protection []oracleFact
	// doubtful is set if the loss need not follow, or would come anyway. lapse may then keep the object or delete it.
	doubtful bool
}

const (
	oracleHeldItself      = "its own protection"
	oracleHeldByNamespace = "its Namespace's protection"
	oracleHeldByDependent = "a protected dependent"
	oracleHeldByContents  = "protected contents"
	oracleHeldByVolume    = "a protected volume"
	oracleHeldByPod       = "a Pod that mounts it"
)

func (h oracleHold) facts() []oracleFact { return slices.Concat(h.path, h.protection) }

// since is when the last of its facts came true.
func (h oracleHold) since() time.Time {
	return slices.MaxFunc(h.facts(), func(a, b oracleFact) int { return a.since.Compare(b.since) }).since
}

func (h oracleHold) String() string {
	var steps []string
	for _, fact := range h.path {
		steps = append(steps, fmt.Sprintf("%s (linked %s)", fact.of.oracleName, oracleTime(fact.since)))
	}
	for _, fact := range h.protection {
		steps = append(steps, fmt.Sprintf("%s protected %s", fact.of.name, oracleTime(fact.since)))
	}
	return h.name + ": " + strings.Join(steps, ", ")
}

func (w *oracleWorld) namespaceProtection(v *oracleVersion) []oracleFact {
	if namespace := w.named[oracleName{modelNamespaceKind, "", v.namespace}]; namespace != nil && namespace.protected {
		return []oracleFact{namespace.since(func(p *oracleVersion) bool { return p.protected })}
	}
	return nil
}

// protections has a fact for each, as lapse may hear of one's end before it hears of another's start.
func (w *oracleWorld) protections(v *oracleVersion) []oracleFact {
	facts := w.namespaceProtection(v)
	if v.protected {
		facts = append(facts, v.since(func(p *oracleVersion) bool { return p.protected }))
	}
	if v.ttl == "never" {
		facts = append(facts, v.since(func(p *oracleVersion) bool { return p.ttl == "never" }))
	}
	return facts
}

// holds returns every reason in other objects not to delete the object with that propagation.
func (w *oracleWorld) holds(v *oracleVersion, propagation metav1.DeletionPropagation) (holds []oracleHold) {
	if protection := w.namespaceProtection(v); protection != nil {
		holds = append(holds, oracleHold{name: oracleHeldByNamespace, protection: protection})
	}
	if mount := (oracleLink{oracleMounts, v.namespace + "/" + v.name}); v.kind == modelClaims {
		for _, pod := range w.linked[mount] {
			holds = append(holds, oracleHold{name: oracleHeldByPod, path: []oracleFact{pod.linkedSince(mount)}, doubtful: pod.going})
		}
	}
	names := map[string]string{oracleOwnedBy: oracleHeldByDependent, oracleInside: oracleHeldByContents, oracleBoundTo: oracleHeldByVolume}
	var descend func(from *oracleVersion, above oracleHold, foreground bool)
	descend = func(from *oracleVersion, above oracleHold, foreground bool) {
		links := []oracleLink{{oracleBoundTo, string(from.uid)}}
		if from.kind == modelNamespaceKind {
			links = append(links, oracleLink{oracleInside, from.name})
		}
		if from != v || propagation != metav1.DeletePropagationOrphan {
			links = append(links, oracleLink{oracleOwnedBy, string(from.uid)})
		}
		for _, link := range links {
			// The garbage collector heeds the finalizer of an object in between, unless it is deleting in the foreground.
			orphans := link.how == oracleOwnedBy && from != v && !foreground && slices.Contains(from.finalizers, metav1.FinalizerOrphanDependents)
			for _, next := range w.linked[link] {
				if next == v || slices.ContainsFunc(above.path, func(f oracleFact) bool { return f.of == next }) {
					continue
				}
				hold := oracleHold{name: names[link.how], path: append(slices.Clip(above.path), next.linkedSince(link)), doubtful: above.doubtful || orphans || next.going}
				for _, protection := range w.protections(next) {
					hold.protection = []oracleFact{protection}
					holds = append(holds, hold)
				}
				descend(next, hold, foreground && link.how == oracleOwnedBy)
			}
		}
	}
	descend(v, oracleHold{}, propagation == metav1.DeletePropagationForeground)
	return holds
}

// abandoned reports whether Kubernetes has cause to delete the object: its Namespace is going, or its owners are.
func (w *oracleWorld) abandoned(v *oracleVersion) bool {
	if namespace := w.named[oracleName{modelNamespaceKind, "", v.namespace}]; v.kind.namespaced && (namespace == nil || namespace.going) {
		return true
	}
	return slices.ContainsFunc(v.links, func(link oracleLink) bool {
		owner := w.objects[types.UID(link.to)]
		return link.how == oracleOwnedBy && (owner == nil || owner.going)
	})
}
