package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/edit"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// editor is what ttl, protect and unprotect share.
type editor struct {
	*cobra.Command
	kube   *kube
	dryRun string
}

func newEditor(command *cobra.Command) *editor {
	e := &editor{Command: command, kube: newKube(command).withController(command).withSelection(command)}
	command.Flags().StringVar(&e.dryRun, "dry-run", "none", "server, to show the outcome and change nothing")
	command.Flags().Lookup("dry-run").NoOptDefVal = "server"
	command.ValidArgsFunction = e.kube.completeObjects
	return e
}

func (e *editor) apply(args []string, change edit.Change) error {
	if !slices.Contains([]string{"none", "false", "true", "client", "server"}, e.dryRun) {
		return fmt.Errorf("--dry-run is %q: write --dry-run, or leave it out", e.dryRun)
	}
	targets, err := e.kube.targets(e.Context(), args)
	if err != nil {
		return err
	}
	advisor, advisorErr := e.kube.advisor(nil)
	config, err := e.kube.rest()
	if err := cmp.Or(advisorErr, err); err != nil {
		return err
	}
	editing := edit.New(edit.Config{Advisor: advisor, REST: config, Now: e.kube.now, DryRun: e.isDryRun(), Changed: e.print})
	err = editing.Apply(e.Context(), change, targets)
	printNotes(e.Command, slices.Concat(advisor.Notes(), advisor.Halts(), editing.Notes()))
	return err
}

func (e *editor) isDryRun() bool { return e.dryRun != "none" && e.dryRun != "false" }

func (e *editor) print(t edit.Target, result edit.Outcome) error {
	outcome := "is protected"
	switch until := result.ProtectedUntil; {
	case !result.Protected:
		outcome = inForce(result.Verdict, e.kube.now())
	case t.GetDeletionTimestamp() != nil:
		outcome = "has the label, but is already being deleted, which nothing can undo"
	case until.IsZero() && result.Reason != "":
		outcome = "is protected without an end, as it has another protection too"
	case !until.IsZero() && result.Deletes:
		outcome = fmt.Sprintf("is protected until %s, and %s", preview.Stamp(until), inForce(result.Verdict, e.kube.now()))
	case !until.IsZero():
		outcome = "is protected until " + preview.Stamp(until)
	}
	if e.isDryRun() {
		outcome += " (dry run)"
	}
	if e.kube.allNamespaces && t.GetNamespace() != "" {
		outcome = "in " + t.GetNamespace() + " " + outcome
	}
	_, err := fmt.Fprintln(e.OutOrStdout(), decide.Printable(t.String()+" "+outcome))
	return err
}

// inForce completes a sentence about an object.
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
