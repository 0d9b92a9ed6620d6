// Command demo shows lapse at work on a throwaway control plane. "make demo" runs it from the project's root.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/kube-lapse/lapse/bench/sandbox"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

const namespace = "demo"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	fmt.Println("Starting etcd, kube-apiserver and kube-controller-manager on loopback.")
	cluster, err := harness.StartCluster(ctx, sandbox.Config{Progress: os.Stdout})
	if err != nil {
		return err
	}
	defer func() {
		fmt.Println("\nStopping the control plane and removing its data.")
		err = errors.Join(err, cluster.Stop())
	}()
	dir, err := os.MkdirTemp("", "lapse-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	fmt.Println("Applying deploy/install.yaml and a role for ConfigMaps, and starting lapse as its ServiceAccount.")
	if _, err := cluster.Apply(ctx, "", []byte("{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")); err != nil {
		return err
	}
	lapse, err := cluster.Install(ctx, dir, []string{"configmaps"})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lapse.Stop()) }()
	return show(ctx, cluster, lapse)
}
