// Package cli is lapse's command line.
package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// New returns the root command.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:           "lapse",
		Short:         "lapse deletes Kubernetes objects at the moment they expire",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, command.CommandPath())
	})
	root.AddCommand(newRunCommand(), newVersionCommand())
	return root
}
