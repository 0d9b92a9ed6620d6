package edit

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// Protect gives objects the protection label, for that long from now or, with 0, for good. An empty reason leaves the
// one that they have. One that fails is no reason to leave the others without. The protection is then no longer that of
// a restore.
func Protect(span time.Duration, reason string) Change {
	return Change{partly: true, make: func(ctx context.Context, e *Editor, t Target) error {
		if err := e.requireSeen(ctx, t); err != nil {
			return err
		}
		change := patch{
			Labels:      map[string]*string{decide.ProtectLabel: new("true"), decide.RestoredLabel: nil, decide.ProtectUntilAnnotation: nil},
			Annotations: map[string]*string{decide.ProtectUntilAnnotation: nil},
		}
		if reason != "" {
			change.Annotations[decide.ProtectReasonAnnotation] = &reason
		}
		// A rollback gives a Deployment back its old annotations, and a Service's endpoints get only its labels.
		isDeployment := t.resource.String() == "deployments.apps"
		if _, wasProtected := t.GetLabels()[decide.ProtectLabel]; span == 0 && isDeployment && wasProtected {
			change.Labels[decide.ProtectUntilAnnotation] = new("never")
		}
		if span == 0 {
			return e.write(ctx, t, change, Outcome{protected: true})
		}
		end := nextSecond(e.config.Now().Add(span))
		change.Annotations[decide.ProtectUntilAnnotation] = new(end.Format(time.RFC3339))
		if isDeployment || t.resource.String() == "services" {
			change.Labels[decide.ProtectUntilAnnotation] = new(end.Format(instantLayout))
		}
		after, err := e.foresee(ctx, t, change)
		if err != nil {
			return err
		}
		// The controller counts its cap from a moment of its own.
		if granted := after.ProtectedUntil; !granted.IsZero() && granted.Before(end.Add(-capSlack)) {
			return fmt.Errorf("it is left as it is, since lapse caps a protection here (--protect-max), and would end this one %s, at %s: ask for less",
				preview.Relative(granted, e.config.Now()), preview.Stamp(granted))
		}
		return e.write(ctx, t, change, Outcome{Verdict: after.Unhalted, protected: true})
	}}
}

// capSlack lets a protection for just as long as the cap pass, whatever the clocks and the round trips.
const capSlack = 15 * time.Second

// Unprotect takes the protection off, as a label and as an annotation, with its end and its reason.
func Unprotect() Change {
	return Change{make: func(ctx context.Context, e *Editor, t Target) error {
		return e.grant(ctx, t, wish{patch: patch{
			Labels:      map[string]*string{decide.ProtectLabel: nil, decide.RestoredLabel: nil, decide.ProtectUntilAnnotation: nil},
			Annotations: map[string]*string{decide.ProtectLabel: nil, decide.ProtectUntilAnnotation: nil, decide.ProtectReasonAnnotation: nil},
		}})
	}}
}

// UnprotectRestored takes off just what a restore has put on. A protection that someone has set since then stays.
func UnprotectRestored() Change {
	return Change{make: func(ctx context.Context, e *Editor, t Target) error {
		labels := map[string]*string{decide.RestoredLabel: nil}
		if own := t.GetLabels(); own[decide.ProtectLabel] == "true" && own[decide.RestoredLabel] != "" {
			labels[decide.ProtectLabel] = nil
		}
		return e.grant(ctx, t, wish{patch: patch{Labels: labels, Version: t.GetResourceVersion()}})
	}}
}
