package decide

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-lapse/lapse/decide/helm"
)

// MaxProtectReason is how many characters of a protection's reason lapse shows.
const MaxProtectReason = 200

// protection is the strongest way in which an object is protected.
type protection uint8

const (
	unprotected protection = iota
	byNever
	byAnnotation
	bySelector
	byLabel
)

// terms is what the metadata says of the label's protection.
type terms struct {
	until  time.Time // zero if it does not end
	capped bool      // until is the site's cap, and earlier than the annotation
	copied bool      // it is that of a Service, whose annotations Kubernetes does not copy
	reason string
}

func (g *Guards) protection(object *metav1.ObjectMeta, ttl ttl) protection {
	if isSet(object.Labels, ProtectLabel) {
		return byLabel
	}
	return g.otherProtection(object, ttl)
}

// otherProtection passes over the label. None of these ways has an end.
func (g *Guards) otherProtection(object *metav1.ObjectMeta, ttl ttl) protection {
	switch {
	case slices.ContainsFunc(g.Selectors, func(s labels.Selector) bool { return s.Matches(labels.Set(object.Labels)) }):
		return bySelector
	case isSet(object.Annotations, ProtectLabel):
		return byAnnotation
	case ttl.kind == ttlNever:
		return byNever
	default:
		return unprotected
	}
}

// terms is for an object with the protection label.
func (g *Guards) terms(object *metav1.ObjectMeta, shared *traits) (found terms) {
	if reason := object.Annotations[ProtectReasonAnnotation]; reason != "" {
		found.reason = fmt.Sprintf("%.*s", MaxProtectReason, reason)
	}
	if g.otherProtection(object, shared.ttl) != unprotected {
		return found
	}
	written, problem := readEnd(object)
	if written.IsZero() {
		_, labelled := object.Labels[ProtectUntilAnnotation]
		found.copied = problem == "" && !labelled && hasLabelsOfService(shared.resource, object)
		return found
	}
	if found.until = written; g.CapEnd != nil {
		found.until = g.CapEnd(object.UID, written)
		found.capped = found.until.Before(written)
	}
	return found
}

// hasLabelsOfService reports whether Kubernetes keeps the object's labels equal to those of its Service.
func hasLabelsOfService(resource *Resource, object *metav1.ObjectMeta) bool {
	return resource.is("", "endpoints") && object.Labels["endpoints.kubernetes.io/managed-by"] == "endpoint-controller" ||
		resource.is("discovery.k8s.io", "endpointslices") && object.Labels["endpointslice.kubernetes.io/managed-by"] == "endpointslice-controller.k8s.io"
}

// readEnd returns zero for a protection that does not end. The end can be a label too, for where annotations are dropped,
// left behind or rolled back. Of the two, the later counts.
func readEnd(object *metav1.ObjectMeta) (end time.Time, problem string) {
	var byLabel time.Time
	if text, labelled := object.Labels[ProtectUntilAnnotation]; labelled {
		if byLabel, _ = time.Parse(helm.InstantLayout, strings.ToUpper(text)); strings.EqualFold(text, "never") {
			return time.Time{}, ""
		} else if byLabel.Unix() <= 0 || len(text) != len(helm.InstantLayout) {
			return time.Time{}, fmt.Sprintf("the label %s is %q, so the protection does not end: write it as in 2030-01-02T030405Z", ProtectUntilAnnotation, text)
		}
	}
	text, annotated := object.Annotations[ProtectUntilAnnotation]
	if !annotated {
		return byLabel, ""
	}
	// Year 1 and the Unix epoch are what programs write for a time that was never set.
	if end, _ = time.Parse(time.RFC3339, strings.ToUpper(strings.TrimSpace(text))); end.Unix() <= 0 {
		return time.Time{}, fmt.Sprintf("the annotation %s is %.64q, so the protection does not end: write an RFC 3339 time with its zone, such as 2030-01-02T03:04:05Z",
			ProtectUntilAnnotation, text)
	}
	return Latest(end, byLabel), ""
}

// Protected reports whether the object's own metadata protects it, or has until ProtectedUntil.
func (r *Record) Protected() bool { return r.traits.Value().protection != unprotected }

// ProtectedByNever reports whether a TTL of "never" is its only protection.
func (r *Record) ProtectedByNever() bool { return r.traits.Value().protection == byNever }

// ProtectedUntil returns the end of the object's protection. It is zero if that has none.
func (r *Record) ProtectedUntil() time.Time { return r.rare().terms.until }

// ProtectedAsCopy reports whether the object's only protection is a copy of its Service's, and so ends with that.
func (r *Record) ProtectedAsCopy() bool { return r.rare().terms.copied }

// Outlasts reports whether a protection with the first end lasts longer than one with the second. Zero is no end.
func Outlasts(a, b time.Time) bool { return !b.IsZero() && (a.IsZero() || a.After(b)) }

// protectedVeto takes the subject of its sentence.
func (r *Record) protectedVeto(subject string) Veto {
	terms, detail := r.rare().terms, subject+" "+r.traits.Value().protection.describe()
	if !terms.until.IsZero() {
		detail += " until " + terms.until.UTC().Format(time.RFC3339)
	}
	if terms.capped {
		detail += ", which is the most that this site allows"
	}
	if terms.reason != "" {
		detail += fmt.Sprintf(", with the reason %q", terms.reason)
	}
	return Veto{Reason: Protected, Detail: detail, Until: terms.until}
}

func (p protection) describe() string {
	switch p {
	case byNever:
		return "has a TTL of never"
	case byAnnotation:
		return "has the annotation " + ProtectLabel
	case bySelector:
		return "matches --protect-selector"
	default:
		return "has the label " + ProtectLabel
	}
}

// heldBy applies the first of the vetoes that still stands, and reports whether there is one. If all have ended, the
// object is due no sooner than the last did.
func (v Verdict) heldBy(found vetoes, now time.Time) (_ Verdict, held bool) {
	var ended time.Time
	for _, veto := range found {
		if veto.standsAt(now) {
			v.Next = Earliest(v.Next, veto.Until)
			return v.vetoed(veto), true
		}
		ended = Latest(ended, veto.Until)
	}
	if v.Reason == NotYetDue && !v.Deadline.IsZero() && ended.After(v.Deadline) {
		if v.Deadline = v.Rule.tickAfter(ended); v.Deadline.After(now) {
			v.Next = Earliest(v.Next, v.Deadline)
		}
	}
	return v, false
}

func (v Veto) standsAt(now time.Time) bool { return v.Until.IsZero() || v.Until.After(now) }
