package cli

import (
	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/edit"
	"github.com/kube-lapse/lapse/decide"
)

func newProtectCommand() *cobra.Command {
	e := newEditor(&cobra.Command{
		Use:   "protect KIND/NAME...",
		Short: "Keep objects, whatever any rule says",
		Long: "Give objects the label " + decide.ProtectLabel + `. It also keeps their owners and their Namespace, and on a Namespace all that is in it.
It fails for an object that lapse may not list and could delete along with another, and names the right to grant.`,
		Example: `  lapse protect pvc/data
  lapse protect namespaces -l team=billing`,
	})
	e.RunE = func(_ *cobra.Command, args []string) error { return e.apply(args, edit.Protect()) }
	return e.Command
}

func newUnprotectCommand() *cobra.Command {
	e := newEditor(&cobra.Command{
		Use:     "unprotect KIND/NAME...",
		Short:   "Take the protection label off objects",
		Long:    "Take " + decide.ProtectLabel + " off objects, and print the deadline that is then in force. One that is overdue goes at once.",
		Example: "  lapse unprotect pvc/data --dry-run",
	})
	e.RunE = func(_ *cobra.Command, args []string) error { return e.apply(args, edit.Unprotect()) }
	return e.Command
}
