package cli

import (
	"github.com/spf13/cobra"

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
	e.partly = true // one protection that fails is no reason to leave the other objects without
	e.RunE = func(_ *cobra.Command, args []string) error {
		return e.each(args, func(t target) error {
			if err := e.requireSeen(t); err != nil {
				return err
			}
			outcome := "is protected"
			if t.GetDeletionTimestamp() != nil {
				outcome = "has the label, but is already being deleted, which nothing can undo"
			}
			return e.write(t, edit{Labels: map[string]*string{decide.ProtectLabel: new("true")}}, outcome)
		})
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
	e.RunE = func(_ *cobra.Command, args []string) error {
		return e.each(args, func(t target) error {
			change := edit{Labels: map[string]*string{decide.ProtectLabel: nil}, Annotations: map[string]*string{decide.ProtectLabel: nil}}
			verdict, err := e.foresee(t, change)
			if err != nil {
				return err
			}
			return e.write(t, change, inForce(verdict, e.kube.now()))
		})
	}
	return e.Command
}
