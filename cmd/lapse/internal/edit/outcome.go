package edit

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// Outcome is what a change has made of an object.
type Outcome struct {
	// Verdict is zero if it has been protected for good.
	preview.Verdict
	// protected is set if the change was a protection.
	protected, terminating bool
}

// Describe completes a sentence about the object.
func (o Outcome) Describe(now time.Time) string {
	switch until := o.ProtectedUntil; {
	case !o.protected:
		return inForce(o.Verdict, now)
	case o.terminating:
		return "has the label, but is already being deleted, which nothing can undo"
	case o.Reason == "":
		return "is protected"
	case until.IsZero():
		return "is protected without an end, as it has another protection too"
	case o.Deletes:
		return fmt.Sprintf("is protected until %s, and %s", preview.Stamp(until), inForce(o.Verdict, now))
	default:
		return "is protected until " + preview.Stamp(until)
	}
}

func inForce(verdict preview.Verdict, now time.Time) string {
	switch {
	case verdict.Deletes:
		return fmt.Sprintf("goes %s, at %s, by %s", verdict.When(now), preview.Stamp(verdict.Deadline), cmp.Or(verdict.Rule, "a policy elsewhere"))
	case verdict.Unsure:
		return "is changed, but " + verdict.Detail
	case verdict.Reason == decide.NotMatched:
		return "has no deadline"
	case verdict.Deadline.IsZero():
		return fmt.Sprintf("is kept as %s: %s", verdict.Reason, verdict.Detail)
	default:
		return fmt.Sprintf("has the deadline %s by %s, but is kept as %s: %s", preview.Stamp(verdict.Deadline), verdict.Rule, verdict.Reason, verdict.Detail)
	}
}
