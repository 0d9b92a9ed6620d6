package cli

import (
	"strings"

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
  lapse protect namespace/pr-41 --for 7d --reason "demo on Friday"
  lapse protect namespaces -l team=billing`,
	})
	length := e.Flags().String("for", "forever", "end the protection after this long, as in 7d")
	reason := e.Flags().String("reason", "", "what it is for, which plan and explain show")
	e.RunE = func(_ *cobra.Command, args []string) error {
		change, err := edit.ProtectFor(*length, *reason)
		if err != nil {
			return err
		}
		return e.apply(args, change)
	}
	return e.Command
}

func newUnprotectCommand() *cobra.Command {
	e := newEditor(&cobra.Command{
		Use:     "unprotect KIND/NAME...",
		Short:   "Take the protection label off objects",
		Long:    "Take " + decide.ProtectLabel + " off objects, and print the deadline that is then in force. One that is overdue goes at once.",
		Example: "  lapse unprotect pvc/data --dry-run",
	})
	restore := e.Flags().String("restored", "", "only the protections that this restore has set, as its output names it")
	e.RunE = func(_ *cobra.Command, args []string) error {
		if !e.Flags().Changed("restored") {
			return e.apply(args, edit.Unprotect())
		}
		e.kube.selector = strings.TrimPrefix(e.kube.selector+","+decide.RestoredLabel+"="+*restore, ",")
		return e.apply(args, edit.UnprotectRestored())
	}
	return e.Command
}
