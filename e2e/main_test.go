// Package e2e tests the lapse binary against a real API server, always as a ServiceAccount with limited rights.
//
// The tests share one control plane. Parallel ones keep to their own namespace; those that reach further run alone.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

var (
	cluster *harness.Cluster
	binary  string
	// plainBinaries has lapse and lapse-bench without the race detector, which multiplies memory.
	plainBinaries string
)

func TestMain(m *testing.M) {
	code, err := runSuite(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runSuite(m *testing.M) (code int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "lapse-e2e-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	binary = filepath.Join(dir, "lapse")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if output, err := exec.CommandContext(ctx, "go", "build", fmt.Sprint("-race=", race), "-o", binary, "../cmd/lapse").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("building lapse: %w\n%s", err, output)
	}
	plainBinaries = filepath.Join(dir, "plain")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", plainBinaries+"/", "../cmd/...").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("building lapse-bench: %w\n%s", err, output)
	}
	if cluster, err = harness.StartCluster(ctx, os.Stderr); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if _, err := cluster.Apply(ctx, "", []byte(namespaceManifest(accounts))); err != nil {
		return 0, err
	}

	// The control plane has a process group of its own, so an interrupt must still reach the deferred calls.
	result := make(chan int, 1)
	go func() { result <- m.Run() }()
	select {
	case code = <-result:
		return code, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}
