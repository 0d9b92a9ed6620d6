// Command demo shows lapse at work on a throwaway control plane. "make demo" runs it from the project's root.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

const namespace = "demo"

var (
	//go:embed setup.yaml
	setup []byte
	//go:embed objects.yaml
	objects []byte
)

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
	cluster, err := harness.StartCluster(ctx, os.Stdout)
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

	fmt.Println("Applying deploy/lapse.yaml and a role for ConfigMaps, and starting lapse as its ServiceAccount.")
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := install(ctx, cluster, kubeconfig); err != nil {
		return err
	}
	lapse, err := harness.StartLapse("bin/lapse", kubeconfig, nil)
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
	manifest, err := os.ReadFile("deploy/lapse.yaml")
	if err != nil {
		return err
	}
	for _, documents := range [][]byte{setup, manifest} {
		if _, err := cluster.Apply(ctx, namespace, documents); err != nil {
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
	return harness.WriteKubeconfig(kubeconfig, credentials)
}

// show creates the objects, and prints what lapse itself says of each.
func show(ctx context.Context, cluster *harness.Cluster, lapse *harness.Lapse) error {
	created, err := cluster.Apply(ctx, namespace, objects)
	if err != nil {
		return err
	}
	fmt.Println("\nCreated these ConfigMaps:")
	for _, object := range created {
		fmt.Printf("  %-16s %s\n", object.GetName(), metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: object.GetLabels()}))
	}
	fmt.Println("\nWhat lapse does:")
	for _, object := range created {
		line, err := lapse.Await(ctx, func(line harness.Line) bool { return line.UID == string(object.GetUID()) })
		if err != nil {
			return fmt.Errorf("no word of %s: %w", object.GetName(), err)
		}
		switch {
		case line.Reason == string(decide.Expired):
			fmt.Printf("  %-16s %s %.1f ms after its deadline\n", line.Name, line.Outcome, line.Lateness*1000)
		case line.Outcome != "":
			fmt.Printf("  %-16s stays (%s): %s\n", line.Name, line.Reason, line.Detail)
		default:
			fmt.Printf("  %-16s stays (%s): %s\n", line.Name, line.Reason, line.Msg)
		}
	}
	left, err := cluster.Clientset.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	fmt.Println("\nStill on the API server:")
	for _, object := range left.Items {
		fmt.Println(" ", object.Name)
	}
	return nil
}
