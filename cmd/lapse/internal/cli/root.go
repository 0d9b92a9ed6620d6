// Package cli is lapse's command line.
package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/kube-lapse/lapse/decide"
)

// Main runs the command of the arguments, which begin with the program's name, and returns the exit code.
func Main(ctx context.Context, args []string) int {
	// client-go would report each failure again at every retry. lapse reports them itself, once.
	klog.SetLogger(logr.Discard())
	tuneCollector(commandPercent)
	root := &cobra.Command{
		Use:           "lapse",
		Short:         "lapse deletes Kubernetes objects at the moment they expire",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, command.CommandPath())
	})
	root.AddCommand(newRunCommand(), newPlanCommand(), newExplainCommand(), newTTLCommand(), newProtectCommand(), newUnprotectCommand(),
		newPauseCommand(), newResumeCommand(), newValidateCommand(), newRBACCommand(), newRestoreCommand(), newUICommand(), newVersionCommand())
	root.SetArgs(args[1:])
	// kubectl finds a plugin, and its completion, by these names.
	switch strings.TrimSuffix(filepath.Base(args[0]), ".exe") {
	case "kubectl-lapse":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl lapse"}
	case "kubectl_complete-lapse":
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}
	if err := root.ExecuteContext(ctx); err != nil {
		for line := range strings.Lines("lapse: " + err.Error()) {
			fmt.Fprintln(os.Stderr, decide.Printable(strings.TrimSuffix(line, "\n")))
		}
		return 1
	}
	return 0
}
