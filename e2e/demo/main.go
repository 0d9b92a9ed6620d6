// Command demo shows lapse at work on a throwaway control plane. "make demo" runs it from the project's root.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	authorizationv1 "k8s.io/api/authorization/v1"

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
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := install(ctx, cluster, kubeconfig); err != nil {
		return err
	}
	webhook, err := cluster.RedirectWebhook(ctx)
	if err != nil {
		return err
	}
	lapse, err := harness.StartLapse("bin/lapse", kubeconfig, []string{"POD_NAMESPACE=lapse"}, harness.Outputs{}, "--webhook-bind-address="+webhook)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lapse.Stop()) }()
	if _, err := lapse.Await(ctx, func(line harness.Line) bool { return line.Msg == "synced" }); err != nil {
		return err
	}
	return show(ctx, cluster, lapse)
}

func install(ctx context.Context, cluster *harness.Cluster, kubeconfig string) error {
	if _, err := cluster.Apply(ctx, "", []byte("{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")); err != nil {
		return err
	}
	for _, path := range []string{"deploy/install.yaml", "deploy/chart/presets/configmaps.yaml"} {
		if _, err := cluster.ApplyFiles(ctx, "", path); err != nil {
			return err
		}
	}
	for _, resource := range []string{"configmaps", "namespaces"} {
		if err := cluster.AwaitRight(ctx, "lapse", "lapse", authorizationv1.ResourceAttributes{Verb: "watch", Resource: resource}); err != nil {
			return err
		}
	}
	credentials, err := cluster.Credentials(ctx, "lapse", "lapse")
	if err != nil {
		return err
	}
	return sandbox.WriteKubeconfig(kubeconfig, credentials)
}
