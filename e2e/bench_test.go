package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

// benchRun is lapse-bench in a folder of its own, whose kubeconfig's current context is the tests' cluster.
type benchRun struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
}

func newBench(t *testing.T, arguments ...string) *benchRun {
	t.Helper()
	b := &benchRun{t: t, Cmd: exec.CommandContext(t.Context(), filepath.Join(plainBinaries, "lapse-bench"), arguments...)}
	b.Dir, b.Stdout, b.Stderr = t.TempDir(), &b.stdout, &b.stderr
	b.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(b.Dir, "kubeconfig"))
	require.NoError(t, sandbox.WriteKubeconfig(filepath.Join(b.Dir, "kubeconfig"), cluster.Admin()))
	return b
}

func (b *benchRun) succeed() *benchRun {
	b.t.Helper()
	require.NoError(b.t, b.Run(), &b.stderr)
	return b
}

func (b *benchRun) result(name string) []byte {
	b.t.Helper()
	content, err := os.ReadFile(filepath.Join(b.Dir, "lapse-bench-results", name))
	require.NoError(b.t, err)
	return content
}

// runs returns the values of the figure, for the largest number of objects.
func (b *benchRun) runs(scenario, subject, name string) (runs []float64) {
	b.t.Helper()
	var results struct {
		Figures []struct {
			Scenario, Subject, Name string
			Runs                    []float64
		}
	}
	require.NoError(b.t, json.Unmarshal(b.result("results.json"), &results))
	for _, figure := range results.Figures {
		if figure.Scenario == scenario && figure.Subject == subject && figure.Name == name {
			runs = figure.Runs
		}
	}
	require.NotEmpty(b.t, runs, "%s of %s in %s", name, subject, scenario)
	return runs
}

func benchLeftovers(t *testing.T) int {
	t.Helper()
	own := metav1.ListOptions{LabelSelector: "lapse.dev/bench"}
	namespaces, err := cluster.Clientset.CoreV1().Namespaces().List(t.Context(), own)
	require.NoError(t, err)
	roles, err := cluster.Clientset.RbacV1().ClusterRoles().List(t.Context(), own)
	require.NoError(t, err)
	bindings, err := cluster.Clientset.RbacV1().ClusterRoleBindings().List(t.Context(), own)
	require.NoError(t, err)
	return len(namespaces.Items) + len(roles.Items) + len(bindings.Items)
}

func TestTheBenchUsesASandboxOfItsOwnAndCountsOneWriteAndNoEarlyDeletion(t *testing.T) {
	if !since(t, 32) {
		t.Skip("needs Jobs that another controller manages")
	}
	t.Parallel()
	b := newBench(t, "run", "--scenarios=Jobs,churn,idle-crds", "--scale=0.02", "--repeats=1").succeed()
	for _, subject := range []string{"lapse", "ideal", "ttl-after-finished"} {
		assert.Equal(t, []float64{0}, b.runs("jobs", subject, "deleted early"))
		assert.Positive(t, b.runs("jobs", subject, "median lateness")[0])
	}
	assert.Equal(t, []float64{1}, b.runs("jobs", "lapse", "writes for each object"))
	assert.Len(t, slices.Compact(b.runs("churn", "lapse", "metric series")), 1)
	goroutines := b.runs("churn", "lapse", "goroutines")
	assert.InDelta(t, goroutines[0], goroutines[len(goroutines)-1], 50, "2,000 objects came and went")
	assert.Equal(t, []float64{0}, b.runs("idle-crds", "lapse", "access reviews while idle"))
	assert.Contains(t, b.stdout.String(), "in the sandbox")
	assert.Equal(t, b.stdout.String(), string(b.result("results.txt")))
	assert.Contains(t, b.stderr.String(), "[3/3] idle-crds")
	_, err := png.Decode(bytes.NewReader(b.result("lateness-jobs.png")))
	require.NoError(t, err)
}

func TestOnARealClusterTheBenchKeepsToItsNamespaceAndCleansUpWhenInterrupted(t *testing.T) {
	s := newBareScene(t)
	bystander := s.configMap("bystander", expired)
	b := newBench(t, "run", "--context=sandbox", "--scenarios=lone,cold-start", "--scale=0.1", "--repeats=1")
	require.NoError(t, b.Start())
	s.until("the second scenario makes its objects", func() bool {
		made, err := cluster.Clientset.CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{LabelSelector: "batch"})
		return err == nil && len(made.Items) > 20
	})
	require.Positive(t, benchLeftovers(t))
	require.NoError(t, b.Process.Signal(os.Interrupt))
	require.Error(t, b.Wait())
	assert.Zero(t, benchLeftovers(t), &b.stderr)
	assert.Equal(t, []float64{0}, b.runs("lone", "lapse", "deleted early"), "what was measured is kept")
	s.requirePresent(bystander)
}

func TestTheBenchHoldsEachReadAgainstTheDownload(t *testing.T) {
	if !streamsLists(t) {
		t.Skip("needs streaming lists")
	}
	t.Parallel()
	b := newBench(t, "run", "--scenarios=pods,archive", "--scale=0.002", "--repeats=1").succeed()
	for _, subject := range []string{"lapse", "download"} {
		assert.Positive(t, b.runs("pods", subject, "first delete")[0])
	}
	assert.Regexp(t, `pods +lapse +40 +first delete .*\dx`, b.stdout.String())
	assert.Positive(t, b.runs("archive", "with-archive", "deletions")[0])
}

// The scenarios themselves fail if a policy's counts are wrong, or if another Job than the oldest goes.
func TestTheBenchMeasuresPoliciesThatRestOnOtherObjects(t *testing.T) {
	if !since(t, 32) {
		t.Skip("needs Jobs that another controller manages")
	}
	t.Parallel()
	b := newBench(t, "run", "--scenarios=unused,newest", "--scale=0.004", "--repeats=1").succeed()
	assert.Positive(t, b.runs("unused", "lapse", "ready after")[0])
	assert.InDelta(t, 0.9, b.runs("unused", "lapse", "stored clocks")[0], 0.1, "100 clocks take nine bytes each")
	for _, subject := range []string{"lapse", "amid-writes"} {
		assert.Positive(t, b.runs("newest", subject, "median lateness")[0])
		assert.Equal(t, []float64{1}, b.runs("newest", subject, "DELETEs for each run"))
	}
}

func TestTheBenchMeasuresAnExternalControllerAndDoesNotTakeItForItsOwn(t *testing.T) {
	s := newScene(t, "configmaps")
	s.scope = nil
	s.start("--resources=configmaps")
	arguments := []string{"run", "--context=sandbox", "--scenarios=burst", "--scale=0.02", "--repeats=1"}
	own := newBench(t, arguments...)
	require.Error(t, own.Run())
	assert.Contains(t, own.stderr.String(), "another controller already serves the TTL label")

	external := newBench(t, append(arguments, "--external", fmt.Sprint("--pid=", s.lapse.PID()))...).succeed()
	assert.Positive(t, external.runs("burst", "external", "greatest lateness")[0])
	assert.Zero(t, benchLeftovers(t))
}

func TestTheBenchRefusesWhatCouldTouchAClusterUnasked(t *testing.T) {
	t.Parallel()
	for arguments, want := range map[string]string{
		"run --external": "must be named", "run --kubeconfig=kubeconfig": "must be named", "run --context=": "must be named",
		"run --context=nope": `the context "nope"`, "run --context=sandbox --scenarios=idle-crds": "beyond a namespace",
		"run --scenarios=lonely": `no scenario "lonely"`, "run --scale=0": "--scale", "sandbox kubeconfig": "exists",
		"size --objects=-1 --deletes-per-second=1": "--objects", "size --objects=1": "deletes-per-second",
	} {
		b := newBench(t, strings.Fields(arguments)...)
		require.Error(t, b.Run(), arguments)
		assert.Contains(t, b.stderr.String(), want)
	}
}

// The recorded figures are of 0, 10,000 and 100,000 objects on a real server. The margin allows for other machines.
func TestTheEstimateOfMemoryHoldsAtASizeThatItWasNotFittedOn(t *testing.T) {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("memory is read from /proc")
	}
	t.Parallel()
	var advice struct{ PeakMegabytes, MemoryLimitMi float64 }
	require.NoError(t, json.Unmarshal(newBench(t, "size", "--objects=200000", "--deletes-per-second=10", "--json").succeed().stdout.Bytes(), &advice))
	b := newBench(t, "run", "--scenarios=synthetic", "--scale=0.2", "--repeats=1").succeed()
	measured := b.runs("synthetic", "labels", "peak resident")[0]
	t.Logf("estimated %v MB, measured %v", advice.PeakMegabytes, measured)
	assert.InEpsilon(t, measured, advice.PeakMegabytes, 0.3)
	assert.Greater(t, advice.MemoryLimitMi, measured)
	_, err := png.Decode(bytes.NewReader(b.result("memory.png")))
	require.NoError(t, err)
}

func TestProfilesAreServedOnlyWhereAskedAndTheMemoryLimitIsLogged(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.environment = []string{"GOMEMLIMIT=300MiB"}
	s.start("--pprof-bind-address=127.0.0.1:0")
	starting := s.awaitLog("starting")
	assert.Equal(t, "300Mi", starting.MemoryLimit)
	status, _ := s.fetch("/debug/pprof/heap")
	assert.Equal(t, http.StatusNotFound, status)
	status, _ = s.fetchFrom(starting.Pprof, "/debug/pprof/heap")
	assert.Equal(t, http.StatusOK, status)
}
