package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/edit"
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
	printNotes(e.Command, slices.Concat(advisor.Notes(), advisor.Halts().Notes(), editing.Notes()))
	return err
}

func (e *editor) isDryRun() bool { return e.dryRun != "none" && e.dryRun != "false" }

func (e *editor) print(t edit.Target, result edit.Outcome) error {
	outcome := result.Describe(e.kube.now())
	if e.isDryRun() {
		outcome += " (dry run)"
	}
	if e.kube.allNamespaces && t.GetNamespace() != "" {
		outcome = "in " + t.GetNamespace() + " " + outcome
	}
	_, err := fmt.Fprintln(e.OutOrStdout(), decide.Printable(t.String()+" "+outcome))
	return err
}
