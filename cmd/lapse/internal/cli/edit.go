package cli

import (
	"context"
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
	editing := edit.New(edit.Config{Now: e.kube.now, DryRun: e.isDryRun(), Changed: e.print, Controller: func(ctx context.Context) (preview.Controller, []string, error) {
		controller, notes, err := e.kube.controller(ctx)
		return controller, slices.Concat(notes, haltNotes(controller)), err
	}})
	err = editing.Apply(e.Context(), change, targets)
	printNotes(e.Command, editing.Notes())
	return err
}

func (e *editor) isDryRun() bool { return e.dryRun != "none" && e.dryRun != "false" }

func (e *editor) print(t edit.Target, verdict preview.Verdict) error {
	outcome := "is protected"
	if verdict.Reason != "" {
		outcome = inForce(verdict, e.kube.now())
	} else if t.GetDeletionTimestamp() != nil {
		outcome = "has the label, but is already being deleted, which nothing can undo"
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
		return fmt.Sprintf("goes %s, at %s, by %s", relative(verdict.Deadline, now), preview.Stamp(verdict.Deadline), verdict.Rule)
	case verdict.Reason == decide.NotMatched:
		return "has no deadline"
	case verdict.Deadline.IsZero():
		return fmt.Sprintf("is kept as %s: %s", verdict.Reason, verdict.Detail)
	default:
		return fmt.Sprintf("has the deadline %s by %s, but is kept as %s: %s", preview.Stamp(verdict.Deadline), verdict.Rule, verdict.Reason, verdict.Detail)
	}
}
