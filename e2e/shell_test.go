package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

// shell is an administrator's terminal, with a home of its own.
type shell struct {
	testing.TB
	home        string
	environment []string
}

func (s *scene) newShell(environment ...string) shell {
	s.Helper()
	home := s.TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	require.NoError(s, sandbox.WriteKubeconfig(kubeconfig, cluster.Admin()))
	return shell{s.TB, home, slices.Concat(os.Environ(), []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig}, environment)}
}

// try returns all that the script prints. It works in a clean-up too.
func (sh shell) try(script string) (string, error) {
	command := exec.CommandContext(context.WithoutCancel(sh.Context()), "sh", "-euc", script)
	command.Env = sh.environment
	output, err := command.CombinedOutput()
	return string(output), err
}

func (sh shell) must(script string) string {
	sh.Helper()
	output, err := sh.try(script)
	require.NoError(sh, err, "%s\n%s", script, output)
	return output
}

// write puts a file in the home, and returns its path.
func (sh shell) write(name, content string) string {
	sh.Helper()
	path := filepath.Join(sh.home, name)
	require.NoError(sh, os.WriteFile(path, []byte(content), 0o600))
	return path
}
