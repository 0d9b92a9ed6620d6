// Package bench is the command line of lapse-bench. docs/performance.md is its manual.
package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

// NewCommand returns the root command.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "lapse-bench", Short: "Measure a controller that deletes expired objects, and size lapse for a cluster",
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRun: func(*cobra.Command, []string) { klog.SetLogger(logr.Discard()) },
	}
	root.AddCommand(newRunCommand(), newSizeCommand(), newSandboxCommand())
	return root
}

func newSandboxCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sandbox KUBECONFIG",
		Short: "Run a throwaway control plane until interrupted, to try lapse on or to measure another controller with --external",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			path, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s exists: name a new file for the sandbox's kubeconfig", path)
			}
			box, err := sandbox.Start(command.Context(), sandbox.Config{Progress: command.ErrOrStderr()})
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, box.Stop()) }()
			if err := sandbox.WriteKubeconfig(path, box.Admin()); err != nil {
				return err
			}
			command.PrintErrf("Ready until you interrupt this. In another terminal:\n  export KUBECONFIG=%q\n", path)
			<-command.Context().Done()
			return os.Remove(path)
		},
	}
}
