// Command tour runs a throwaway control plane with lapse and a lifelike set of objects, to try "lapse ui" on.
// "make sandbox SEED=1" and "make screenshot" run it from the project's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/chromedp/chromedp"

	"github.com/kube-lapse/lapse/bench/sandbox"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

func main() {
	screenshot := flag.String("screenshot", "", "write a picture of the page to this file, and end")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *screenshot)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tour:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, screenshot string) (err error) {
	cluster, err := harness.StartCluster(ctx, sandbox.Config{Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	dir, err := os.MkdirTemp("", "lapse-tour-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if _, err := cluster.ApplyFiles(ctx, "", "deploy/crds/*.yaml"); err != nil {
		return err
	}
	archive := filepath.Join(dir, "archive")
	lapse, err := cluster.Install(ctx, dir, []string{"namespaces", "pods-and-jobs", "helm-releases", "configmaps"}, "--archive="+archive, "--warn-before=1h", "--discovery-interval=2s")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lapse.Stop()) }()
	if err := seed(ctx, cluster); err != nil {
		return err
	}
	kubeconfig, _ := filepath.Abs("bin/kubeconfig") // the working folder exists
	if screenshot != "" {
		kubeconfig = filepath.Join(dir, "admin")
	}
	if err := sandbox.WriteKubeconfig(kubeconfig, cluster.Admin()); err != nil {
		return err
	} else if screenshot != "" {
		return shoot(ctx, kubeconfig, archive, screenshot)
	}
	fmt.Fprintf(os.Stderr, `Ready until you interrupt this, with lapse running. In another terminal:
  export KUBECONFIG=%q
  bin/lapse ui --archive %s
  bin/lapse ui --as developer -n shop-pr-41    # with the role edit there, and no other
`, kubeconfig, archive)
	<-ctx.Done()
	return os.Remove(kubeconfig)
}

func shoot(ctx context.Context, kubeconfig, archive, path string) (err error) {
	page, err := harness.StartUI("bin/lapse", os.Environ(), "--kubeconfig", kubeconfig, "--archive", archive)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, page.Stop()) }()
	tab, stop, err := harness.StartBrowser(ctx, "UTC")
	if err != nil {
		return err
	}
	defer stop()
	tab, cancel := context.WithTimeout(tab, harness.Patience)
	defer cancel()
	if err := chromedp.Do(tab, chromedp.EmulateViewport(1240, 1000), chromedp.Navigate(page.Address), chromedp.WaitVisible(chromedp.CSS("#timeline"))); err != nil {
		return err
	}
	picture, err := chromedp.Run(tab, chromedp.CaptureScreenshot())
	if err != nil {
		return err
	}
	return os.WriteFile(path, picture, 0o600)
}
