package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

// terminal is a shell with lapse on its PATH, and the scene's namespace in its context.
type terminal struct{ shell }

func (s *scene) terminal(environment ...string) terminal {
	s.Helper()
	return s.terminalAs(cluster.Admin(), environment...)
}

func (s *scene) terminalAs(credentials *rest.Config, environment ...string) terminal {
	s.Helper()
	sh := s.newShell(append(environment, "PATH="+plainBinaries+string(os.PathListSeparator)+os.Getenv("PATH"))...)
	path := filepath.Join(sh.home, "kubeconfig")
	require.NoError(s, sandbox.WriteKubeconfig(path, credentials))
	config, err := clientcmd.LoadFromFile(path)
	require.NoError(s, err)
	config.Contexts[config.CurrentContext].Namespace = s.namespace
	require.NoError(s, clientcmd.WriteToFile(*config, path))
	return terminal{sh}
}

// refused returns all that a script prints, which must fail.
func (t terminal) refused(script string) string {
	t.Helper()
	output, err := t.try(script)
	require.EqualError(t, err, "exit status 1", "%s\n%s", script, output)
	return output
}

// decode reads the JSON on a script's standard output.
func decode[T any](t terminal, script string) (value T) {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), "sh", "-euc", script)
	command.Env, command.Stderr = t.environment, &stderr
	output, err := command.Output()
	require.NoError(t, err, "%s\n%s", script, &stderr)
	require.NoError(t, json.Unmarshal(output, &value), string(output))
	return value
}

// awaitSettings waits until the scene's lapse has published them with its rights, and returns the flag that names them.
func (s *scene) awaitSettings(home string) string {
	s.Helper()
	s.until("the settings are published", func() bool {
		own, err := cluster.Clientset.CoreV1().ConfigMaps(home).Get(s.Context(), "lapse", metav1.GetOptions{})
		return err == nil && strings.Contains(own.Data["rights.v1.json"], "namespaces")
	})
	return " --lapse-namespace " + home
}
