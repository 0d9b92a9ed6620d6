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

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-lapse/lapse/bench/sandbox"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// buildTags are the Makefile's.
const buildTags = "-tags=grpcnotrace,kustomize_disable_go_plugin_support"

var (
	cluster *harness.Cluster
	binary  string
	// plainBinaries has lapse and lapse-bench as the Makefile builds them: without the race detector, which multiplies memory.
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
	if output, err := exec.CommandContext(ctx, "go", "build", buildTags, "-o", plainBinaries+"/", "../cmd/...").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("building lapse-bench: %w\n%s", err, output)
	}
	shared, err := startCluster(ctx, false)
	if err != nil {
		return 0, err
	}
	cluster = shared
	defer func() {
		if cluster != shared {
			err = errors.Join(err, cluster.Stop())
		}
		err = errors.Join(err, shared.Stop())
	}()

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

func startCluster(ctx context.Context, complete bool) (*harness.Cluster, error) {
	started, err := harness.StartCluster(ctx, sandbox.Config{Progress: os.Stderr, Complete: complete})
	if err != nil {
		return nil, err
	}
	if _, err := started.Apply(ctx, "", []byte(namespaceManifest(accounts))); err != nil {
		return nil, errors.Join(err, started.Stop())
	}
	return started, nil
}

// ownCluster puts a new control plane in the place of the shared one, for a test that runs alone.
func ownCluster(tb testing.TB) {
	tb.Helper()
	replaceCluster(tb, false)
}

// completeCluster is ownCluster with the controllers that fill and limit a namespace.
func completeCluster(tb testing.TB) {
	tb.Helper()
	replaceCluster(tb, true)
}

func replaceCluster(tb testing.TB, complete bool) {
	tb.Helper()
	own, err := startCluster(tb.Context(), complete)
	require.NoError(tb, err)
	shared := cluster
	cluster = own
	tb.Cleanup(func() {
		cluster = shared
		require.NoError(tb, own.Stop())
	})
}

// needs skips the test unless the programs are on the PATH.
func needs(tb testing.TB, programs ...string) {
	tb.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			tb.Skip("needs", program, "on the PATH")
		}
	}
}

// since reports whether the cluster's Kubernetes is at least 1.minor.
func since(tb testing.TB, minor uint) bool {
	tb.Helper()
	info, err := cluster.Clientset.Discovery().ServerVersion()
	require.NoError(tb, err)
	return version.MustParse(info.GitVersion).Minor() >= minor
}

// streamsLists reports whether the API server can begin a watch with a list.
func streamsLists(tb testing.TB) bool {
	tb.Helper()
	return since(tb, 34)
}
