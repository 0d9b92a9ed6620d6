package main

import (
	"context"
	_ "embed"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

var (
	//go:embed labelled.yaml
	labelled []byte
	//go:embed policy.yaml
	policy []byte
	//go:embed reports.yaml
	reports []byte
)

func show(ctx context.Context, cluster *harness.Cluster, lapse *harness.Lapse) error {
	if err := follow(ctx, cluster, lapse, labelled); err != nil {
		return err
	}
	fmt.Printf("\nObjects need no label if a policy covers them. Applying the CRDs, and this:\n\n%s", policy)
	if _, err := cluster.ApplyFiles(ctx, "", "deploy/crds/*.yaml"); err != nil {
		return err
	}
	// A new CRD takes a moment to be served.
	var refusal error
	if err := harness.Until(ctx, func() (bool, error) {
		_, refusal = cluster.Apply(ctx, namespace, policy)
		return refusal == nil, nil
	}); err != nil {
		return fmt.Errorf("%w: %w", err, refusal)
	}
	if _, err := lapse.Await(ctx, func(line harness.Line) bool { return line.Msg == "running a policy" }); err != nil {
		return err
	}
	if err := follow(ctx, cluster, lapse, reports); err != nil {
		return err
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

// follow creates the objects, and prints what lapse itself says of each.
func follow(ctx context.Context, cluster *harness.Cluster, lapse *harness.Lapse, manifest []byte) error {
	created, err := cluster.Apply(ctx, namespace, manifest)
	if err != nil {
		return err
	}
	fmt.Println("\nCreated these ConfigMaps:")
	for _, object := range created {
		fmt.Printf("  %-16s %s\n", object.GetName(), labels.FormatLabels(object.GetLabels()))
	}
	fmt.Println("\nWhat lapse does:")
	for _, object := range created {
		line, err := lapse.Await(ctx, func(line harness.Line) bool { return line.UID == string(object.GetUID()) })
		if err != nil {
			return fmt.Errorf("no word of %s: %w", object.GetName(), err)
		}
		switch {
		case line.Reason == string(decide.Expired):
			fmt.Printf("  %-16s %s %.1f ms after its deadline, by %s\n", line.Name, line.Outcome, line.Lateness*1000, line.Rule)
		case line.Outcome != "":
			fmt.Printf("  %-16s stays (%s): %s\n", line.Name, line.Reason, line.Detail)
		default:
			fmt.Printf("  %-16s stays (%s): %s\n", line.Name, line.Reason, line.Msg)
		}
	}
	return nil
}
