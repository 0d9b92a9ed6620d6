// Command lapse-bench measures a controller that deletes expired objects, and sizes lapse for a cluster.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/kube-lapse/lapse/bench"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends it without cleaning up
	if err := bench.NewCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "lapse-bench:", err)
		os.Exit(1)
	}
}
