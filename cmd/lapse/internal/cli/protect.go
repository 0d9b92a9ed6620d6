package cli

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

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
	length := e.Flags().String("for", "", "end the protection after this long, as in 7d (default: never)")
	reason := e.Flags().String("reason", "", "what it is for, which plan and explain show")
	e.RunE = func(_ *cobra.Command, args []string) (err error) {
		var span time.Duration
		if e.Flags().Changed("for") {
			if span, err = parseSpan("--for", *length); err != nil {
				return err
			} else if span == 0 {
				return fmt.Errorf(`--for is %q, which would protect nothing: give a time such as 7d, or use "lapse unprotect"`, *length)
			} else if span == decide.Forever {
				span = 0
			}
		}
		if *reason = strings.TrimSpace(*reason); utf8.RuneCountInString(*reason) > decide.MaxProtectReason {
			return fmt.Errorf("--reason has more than %d characters", decide.MaxProtectReason)
		}
		return e.apply(args, edit.Protect(span, *reason))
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
