package edit

import (
	"context"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// Protect gives objects the protection label. One that fails is no reason to leave the others without. The
// protection is then no longer that of a restore.
func Protect() Change {
	return Change{partly: true, make: func(ctx context.Context, e *Editor, t Target) error {
		if err := e.requireSeen(ctx, t); err != nil {
			return err
		}
		return e.write(ctx, t, patch{Labels: map[string]*string{decide.ProtectLabel: new("true"), decide.RestoredLabel: nil}}, preview.Verdict{})
	}}
}

// Unprotect takes the protection off, as a label and as an annotation.
func Unprotect() Change {
	return Change{make: func(ctx context.Context, e *Editor, t Target) error {
		return e.grant(ctx, t, wish{patch: patch{Labels: map[string]*string{decide.ProtectLabel: nil, decide.RestoredLabel: nil}, Annotations: map[string]*string{decide.ProtectLabel: nil}}})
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
