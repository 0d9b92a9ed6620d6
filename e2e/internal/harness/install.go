package harness

import (
	"context"
	"errors"
	"path/filepath"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

// Install applies the manifest and those presets, and runs bin/lapse as its ServiceAccount. It works from the project's
// root, and keeps the credentials in dir.
func (c *Cluster) Install(ctx context.Context, dir string, presets []string, flags ...string) (*Lapse, error) {
	paths := []string{"deploy/install.yaml"}
	for _, preset := range presets {
		paths = append(paths, "deploy/chart/presets/"+preset+".yaml")
	}
	for _, path := range paths {
		if _, err := c.ApplyFiles(ctx, "", path); err != nil {
			return nil, err
		}
	}
	for _, resource := range []string{"configmaps", "namespaces"} {
		if err := c.AwaitRight(ctx, "lapse", "lapse", authorizationv1.ResourceAttributes{Verb: "watch", Resource: resource}); err != nil {
			return nil, err
		}
	}
	credentials, err := c.Credentials(ctx, "lapse", "lapse")
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	webhook, err := c.RedirectWebhook(ctx)
	if err := errors.Join(err, sandbox.WriteKubeconfig(kubeconfig, credentials)); err != nil {
		return nil, err
	}
	lapse, err := StartLapse("bin/lapse", kubeconfig, []string{"POD_NAMESPACE=lapse"}, Outputs{}, append(flags, "--webhook-bind-address="+webhook)...)
	if err != nil {
		return nil, err
	}
	if _, err := lapse.Await(ctx, func(line Line) bool { return line.Msg == "synced" }); err != nil {
		return nil, errors.Join(err, lapse.Stop())
	}
	return lapse, nil
}
