// Command lapse deletes Kubernetes objects at the moment they expire.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "golang.org/x/crypto/x509roots/fallback" // the image has no certificates, and buckets and webhooks need them

	"github.com/kube-lapse/lapse/cmd/lapse/internal/cli"
)

// lastResort ends a command that cannot heed a signal, as when it waits for its input or its output.
const lastResort = 10 * time.Second

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop() // a second signal ends the process at once
		time.AfterFunc(lastResort, func() { os.Exit(1) })
	})
	os.Exit(cli.Main(ctx, os.Args))
}
