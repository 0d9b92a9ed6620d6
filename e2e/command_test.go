package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/bench/sandbox"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// runToEnd runs lapse with an empty environment, so that it finds no kubeconfig but the one that it is given.
func runToEnd(t *testing.T, arguments ...string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, binary, arguments...)
	command.Env = []string{"HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestAMistakeAtTheStartGivesOneMessageAndDeletesNothing(t *testing.T) {
	s := parallelScene(t, "configmaps")
	o := s.configMap("due", expired)
	kubeconfig, garbled := filepath.Join(t.TempDir(), "kubeconfig"), filepath.Join(t.TempDir(), "garbled")
	require.NoError(t, sandbox.WriteKubeconfig(kubeconfig, s.credentials))
	require.NoError(t, os.WriteFile(garbled, []byte("clusters: {"), 0o600))
	for flag, want := range map[string]string{
		"--dryrun":                             `unknown flag: --dryrun; see "lapse run --help"`,
		"--delete-rate=0":                      `--delete-rate is "0": give a number above 0`,
		"--delete-rate=NaN":                    `--delete-rate is "NaN"`,
		"--delete-burst=0":                     `--delete-burst is "0": give 1 or more`,
		"--workers=many":                       `invalid argument "many" for "--workers"`,
		"--workers=100000":                     "give 1 to 1024",
		"--max-deletes=-1":                     "or 0 for no limit",
		"--webhook-bind-address=9443":          "give --webhook-bind-address a free host:port",
		"--relabel-grace=-1s":                  "--relabel-grace",
		"--discovery-interval=1ms":             "give 1s or more",
		"--max-clock-skew=100ms":               "give 1s or more",
		"--loop-rounds=-1":                     "or 0 for never",
		"--leader-elect":                       "give the namespace of the Lease, or set POD_NAMESPACE",
		"--leader-election-id=other":           "turn it on",
		"--shard=0/2":                          "write this install's number, from 1",
		"--shard=3/2":                          "write this install's number, from 1",
		"--shard=":                             "leave the flag out for all",
		"--log-format=xml":                     "write text or json",
		"--resources=":                         "name at least one",
		"--protect-namespaces=prod-*":          `"prod-*" is not the name of a namespace`,
		"--protect-selector=":                  "is not a label selector",
		"--protect-resources=a/b":              "write it as in Job, jobs or jobs.batch",
		"--exclude-resources=confgmaps":        `--exclude-resources: the cluster serves no "confgmaps"`,
		"--protect-owners=sts":                 `--protect-owners: the cluster serves no "sts"`,
		"--metrics-bind-address=8080":          "give --metrics-bind-address a free host:port",
		"--context=other":                      `"other" does not exist`,
		"--kubeconfig=/no/such/file":           "the kubeconfig /no/such/file does not exist",
		"--kubeconfig=":                        "pass --kubeconfig or set KUBECONFIG",
		"--kubeconfig=" + garbled:              "cannot use the kubeconfig " + garbled,
		"--warn-before=1M":                     "minutes or months",
		"--notify-url=hooks.example.com/token": "begins with https://",
		"--archive=":                           "--archive is empty",
		"--archive-secrets":                    "--archive is empty",
		"--archive-retention=0":                "or never",
		"--archive=" + garbled:                 "--archive cannot be opened",
		"--archive=gs://bucket":                "give a folder, or an address",
		"false":                                "run takes flags only",
	} {
		output, err := runToEnd(t, "run", "--kubeconfig", kubeconfig, "--metrics-bind-address=0", "--namespaces", s.namespace, flag)
		require.EqualError(t, err, "exit status 1", flag)
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(output)), func(line string) bool { return strings.Contains(line, `"level":"INFO"`) })
		require.Len(t, lines, 1, flag)
		assert.Contains(t, lines[0], want)
	}
	s.requirePresent(o)
}

func TestAnUnreachableServerGivesOneMessageAndLapseCarriesOnWhenItIsBack(t *testing.T) {
	s := parallelScene(t, "configmaps")
	server, err := url.Parse(s.credentials.Host)
	require.NoError(t, err)
	// A relay that hangs up on everyone until it is opened.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	opened, refused := make(chan struct{}), make(chan struct{}, 1000)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			select {
			case <-opened:
				go relay(t.Context(), client, server.Host)
			default:
				_, _ = io.WriteString(client, "not TLS at all")
				_ = client.Close()
				refused <- struct{}{}
			}
		}
	}()
	s.credentials.Host = "https://" + listener.Addr().String()
	o := s.configMap("due", expired)
	s.launch()
	s.awaitLog("cannot reach the API server at " + s.credentials.Host + ": check that it is up")
	earlier := len(refused)
	s.until("lapse has tried again", func() bool { return len(refused) >= earlier+2 })
	assert.Len(t, s.complaints(), 1)
	status, body := s.fetch("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, body, "cannot reach the API server")

	close(opened)
	s.requireDeleted(o)
}

func relay(ctx context.Context, client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func TestRejectedCredentialsAreNamed(t *testing.T) {
	s := parallelScene(t)
	s.credentials.BearerToken = "expired"
	s.launch()
	assert.Equal(t, "ERROR", s.awaitLog("rejects lapse's credentials").Level)
}

func TestVersionNeedsNoCluster(t *testing.T) {
	t.Parallel()
	output, err := runToEnd(t, "version")
	require.NoError(t, err)
	assert.Regexp(t, `^lapse \S+ go1\.\d+`, output)
}

func TestTheDocsListEveryFlagAndMetric(t *testing.T) {
	t.Parallel()
	help, err := runToEnd(t, "run", "--help")
	require.NoError(t, err)
	source, err := os.ReadFile("../metrics/metrics.go")
	require.NoError(t, err)
	for page, names := range map[string][]string{
		"flags.md":   regexp.MustCompile(`--[a-zA-Z-]+`).FindAllString(help, -1),
		"metrics.md": regexp.MustCompile(`lapse_[a-z_]+`).FindAllString(string(source), -1),
	} {
		content, err := os.ReadFile(filepath.Join("../docs", page))
		require.NoError(t, err)
		require.NotEmpty(t, names)
		for _, name := range names {
			assert.Contains(t, string(content), "`"+name+"`", page)
		}
	}
}

func TestMetricsNameNoObjectOrNamespace(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start()
	s.configMap("object-later", ttl("1h"))
	s.configMap("object-invalid", ttl("30"))
	s.requireKept(s.configMap("object-held", protectedExpired), "Protected")
	s.requireDeleted(s.configMap("object-due", expired))
	s.awaitMetric(3, "lapse_objects_tracked", `resource="configmaps"`)
	s.awaitMetric(2, "lapse_objects_eligible", `resource="configmaps"`, `rule="ttl-label"`)
	s.awaitMetric(1, "lapse_delete_lateness_seconds_count")
	s.awaitMetric(2, "lapse_events_total", `outcome="written"`)
	_, body := s.fetch("/metrics")
	assert.Contains(t, body, `lapse_timer_lateness_seconds_bucket{le="0.001"}`)
	assert.NotContains(t, body, "object-")
	assert.NotContains(t, body, s.namespace)
}
