//go:build noui

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

// newUICommand is the image's. html/template calls methods by name, so with it the linker can drop none, and the
// controller would have more pages resident.
func newUICommand() *cobra.Command {
	return &cobra.Command{Use: "ui", Hidden: true, DisableFlagParsing: true, RunE: func(*cobra.Command, []string) error {
		return errors.New(`this binary is built for the controller's image, without the pages: run "lapse ui" on your own machine, from "make install"`)
	}}
}
