package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/edit"
)

type ttlCommand struct {
	*editor
	extend string
	remove bool
}

func newTTLCommand() *cobra.Command {
	c := &ttlCommand{editor: newEditor(&cobra.Command{
		Use:   "ttl KIND/NAME... (DURATION | DATE | never | --extend DURATION | --remove)",
		Short: "Set, extend or remove the TTL of objects",
		Long: `Set, extend or remove the TTL of objects, and print the deadline that is then in force.
A duration counts from now. The command fails if an object would go sooner, by a policy or with its
owner, release or Namespace, or if that cannot be known, and then changes none of them.`,
		Example: `  lapse ttl deploy/web 2h
  lapse ttl namespace/pr-41 2030-01-02T18:00:00+01:00
  lapse ttl pods -l app=debug --extend 1d`,
	})}
	c.Flags().StringVar(&c.extend, "extend", "", "move the deadline, a label's or a policy's, by this long, from now if it has passed")
	c.Flags().BoolVar(&c.remove, "remove", false, "take the TTL label off")
	c.MarkFlagsMutuallyExclusive("extend", "remove")
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args) }
	return c.Command
}

func (c *ttlCommand) run(args []string) error {
	switch last := len(args) - 1; {
	case c.remove:
		return c.apply(args, edit.RemoveTTL())
	case c.Flags().Changed("extend"):
		change, err := edit.ExtendBy(c.extend)
		if err != nil {
			return fmt.Errorf("--extend: %w", err)
		}
		return c.apply(args, change)
	case last < 1 || strings.Contains(args[last], "/"):
		return errors.New("name an object and its TTL, as in deploy/web 2h, or use --extend or --remove")
	default:
		change, err := edit.SetTTL(args[last])
		if err != nil {
			return err
		}
		return c.apply(args[:last], change)
	}
}
