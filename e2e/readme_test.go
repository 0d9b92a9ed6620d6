package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The walk runs in a folder that has what "make sandbox" builds, against the control plane that its recipe starts.
func TestTheWalkInTheREADMEWorksAsWritten(t *testing.T) {
	needs(t, "helm", "kubectl", "make")
	s := newBareScene(t)
	readme, err := os.ReadFile("../README.md")
	require.NoError(t, err)
	_, walk, _ := strings.Cut(string(readme), "\n## A first deletion")
	walk, _, _ = strings.Cut(walk, "\n## ")
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(walk, -1) {
		script += block[1]
	}
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	sh := s.newShell("KUBECONFIG=")
	sh.must("cd; mkdir bin; ln -s " + checkout + "/deploy " + checkout + "/Makefile .; ln -s " + plainBinaries + "/* bin/")

	sandbox := exec.Command("make", "--old-file=build", "sandbox") //nolint:noctx // the clean-up ends it
	sandbox.Dir, sandbox.SysProcAttr = sh.home, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, sandbox.Start())
	kubeconfig := filepath.Join(sh.home, "bin", "kubeconfig")
	exists := func() bool {
		_, err := os.Stat(kubeconfig)
		return err == nil
	}
	t.Cleanup(func() {
		require.NoError(t, syscall.Kill(-sandbox.Process.Pid, syscall.SIGINT))
		_ = sandbox.Wait() // make reports the interrupt
		assert.False(t, exists())
	})
	s.until("the sandbox is ready", exists)

	// The controller of the walk is the script's only job in the background.
	output := sh.must(`cd; trap 'kill $! 2>/dev/null || true; wait' EXIT` + "\n" + script)
	for _, want := range []string{
		`configmaps/scratch goes in \d+s`, `1 to delete \(1 ttl-label\)`, `"outcome":"deleted","resource":"configmaps"`, `Expired: lapse deleted it at`,
		`configmaps/scratch restored`, `Protected: it has the label`,
	} {
		assert.Regexp(t, want, output)
	}
	assert.NotContains(t, output, "cannot be read")
}

func TestADemoShowsObjectsGoByLabelAndByPolicy(t *testing.T) {
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	sh := newBareScene(t).newShell("KUBECONFIG=", "XDG_CACHE_HOME="+cache)
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", sh.home+"/demo", "./demo").CombinedOutput()
	require.NoError(t, err, "%s", built)
	output := sh.must("cd; ln -s " + checkout + "/deploy .; ln -s " + plainBinaries + " bin; ./demo")
	for _, want := range []string{`deleted .* by ttl-label`, `deleted .* by ExpiryPolicy/`, `stays \(Protected\)`} {
		assert.Regexp(t, want, output)
	}
}
