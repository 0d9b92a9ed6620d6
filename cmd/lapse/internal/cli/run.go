package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/engine"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/review"
)

func newRunCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the controller",
		Long: `Run the controller, which deletes each object when its time is up, by its label cleanup.kyverno.io/ttl or by a policy.
It acts on every resource that its credentials may list, watch and delete.

The audit trail goes to standard output as JSON lines, and the log to standard error.`,
		Example: `  lapse run --dry-run
  lapse run --namespaces ci,previews --resources jobs.batch,configmaps`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("run takes flags only, not %q: write a list as a,b and a switch as --dry-run=false", args[0])
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error { return run(command, &flags) },
	}
	flags.add(command.Flags())
	return command
}

func run(command *cobra.Command, flags *runFlags) error {
	config, err := flags.config(command.Flags())
	if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // a pipe that is closed is then an output that fails, like any other
	log := newLogOutput()
	defer log.Close(engine.FlushTimeout)
	if config.Log, err = newLogger(flags.logFormat, log); err != nil {
		return err
	}
	if config.REST, err = flags.load(); err != nil {
		return err
	}
	if err := flags.safety.fill(command.Context(), &config, command.Flags()); err != nil {
		return err
	}
	memoryLimit := limitMemory(config.Log)
	config.Audit, config.Reviews = command.OutOrStdout(), review.NewAnswerer
	if config.Listener, err = listen(command.Context(), "--metrics-bind-address", flags.metricsAddress); err != nil {
		return err
	}
	if config.WebhookListener, err = listen(command.Context(), "--webhook-bind-address", flags.webhookAddress); err != nil {
		return err
	}
	if config.ProfileListener, err = listen(command.Context(), "--pprof-bind-address", flags.profileAddress); err != nil {
		return err
	}
	controller, err := engine.New(config)
	if err != nil {
		return err
	}
	config.Log.Info("starting", slog.String("version", version()), slog.String("server", config.REST.Host),
		slog.String("metrics", addressOf(config.Listener)), slog.String("webhook", addressOf(config.WebhookListener)),
		slog.String("pprof", addressOf(config.ProfileListener)), slog.String("memoryLimit", memoryLimit), slog.Bool("dryRun", config.DryRun))
	return controller.Run(command.Context())
}

// listen returns nil for the address 0.
func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	if address == "0" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give %s a free host:port, or 0 for none", err, flag)
	}
	return listener, nil
}

func addressOf(listener net.Listener) string {
	if listener == nil {
		return "off"
	}
	return listener.Addr().String()
}
