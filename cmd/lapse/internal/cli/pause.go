package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/stop"
	"github.com/kube-lapse/lapse/decide"
)

// stopAction returns what to tell the user, and any notes.
type stopAction func(ctx context.Context, current *stop.Switch, now time.Time) (string, []string, error)

func newStopCommand(command *cobra.Command, act stopAction) *cobra.Command {
	kube := newKube(command).withController(command)
	command.Args = cobra.NoArgs
	command.RunE = func(*cobra.Command, []string) error {
		// People write -n out of habit, and here it can only mean lapse's own.
		if command.Flags().Changed("namespace") && !command.Flags().Changed("lapse-namespace") {
			kube.home = *kube.Namespace
		}
		config, home, err := kube.install()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), connectTimeout)
		defer cancel()
		current, err := stop.Read(ctx, config, home)
		if err != nil {
			return err
		}
		outcome, notes, err := act(ctx, current, kube.now())
		if printNotes(command, notes); err == nil {
			_, err = fmt.Fprintln(command.OutOrStdout(), decide.Printable(outcome))
		}
		return err
	}
	return command
}

func newPauseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "pause [--reason TEXT]",
		Short: "Stop all deletion until \"lapse resume\"",
		Long: `Stop all deletion by one install of lapse, and record who did, when and why.
The stop outlasts restarts, upgrades and whatever a deploy tool does to the install. Only "lapse resume" ends it.`,
		Example: `  lapse pause --reason "a policy matches too much"`,
	}
	reason := command.Flags().String("reason", "", "why, for whoever finds the stop")
	return newStopCommand(command, func(ctx context.Context, current *stop.Switch, now time.Time) (string, []string, error) {
		return current.Pause(ctx, *reason, now)
	})
}

func newResumeCommand() *cobra.Command {
	return newStopCommand(&cobra.Command{
		Use:     "resume",
		Short:   "End the emergency stop",
		Long:    `End the emergency stop, whether "lapse pause" or the annotation set it. All that is overdue then goes at once.`,
		Example: "  lapse plan -A\n  lapse resume",
	}, func(ctx context.Context, current *stop.Switch, _ time.Time) (string, []string, error) {
		outcome, err := current.Resume(ctx)
		return outcome, nil, err
	})
}
