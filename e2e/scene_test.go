package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/bench/sandbox"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

const (
	accounts = "accounts" // the namespace of every scene's ServiceAccount
	reading  = "get,list,watch"
	deleting = "get,list,watch,delete"
)

var serial atomic.Int64

// scene is one test's namespace, its ServiceAccount, and the lapse that runs as it.
type scene struct {
	testing.TB
	namespace   string
	credentials *rest.Config
	scope       []string // the value of --namespaces; empty for the whole cluster
	environment []string
	binary      string
	outputs     harness.Outputs
	proxy       *proxy
	lapse       *harness.Lapse
}

// newScene gives lapse the rights that deploy/install.yaml does, and full rights on the given resources.
func newScene(tb testing.TB, resources ...string) *scene {
	tb.Helper()
	s := newBareScene(tb)
	s.grant("create", "events")
	s.grant(reading, "namespaces")
	s.grant(deleting, resources...)
	return s
}

// newBareScene gives lapse no rights.
func newBareScene(tb testing.TB) *scene {
	tb.Helper()
	s := &scene{TB: tb, namespace: unique("scene"), binary: binary}
	s.scope = []string{s.namespace}
	s.apply(namespaceManifest(s.namespace))
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: %s}}", s.namespace, accounts))
	var err error
	s.credentials, err = cluster.Credentials(tb.Context(), accounts, s.namespace)
	require.NoError(tb, err)
	return s
}

// parallelScene is newScene for a test that keeps to its namespace.
func parallelScene(t *testing.T, resources ...string) *scene {
	t.Helper()
	t.Parallel()
	return newScene(t, resources...)
}

func unique(prefix string) string { return fmt.Sprint(prefix, "-", serial.Add(1)) }

// grant adds cluster-wide rights, and returns the binding whose removal withdraws them.
func (s *scene) grant(verbs string, resources ...string) object {
	s.Helper()
	return s.grantIn("", verbs, resources...)
}

func (s *scene) grantIn(namespace, verbs string, resources ...string) object {
	s.Helper()
	if len(resources) == 0 {
		return nil
	}
	name, kind := unique("grant"), "RoleBinding"
	if namespace == "" {
		kind = "ClusterRoleBinding"
	}
	right := authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verbs[strings.LastIndex(verbs, ",")+1:]}
	var rules []string
	for _, resource := range resources {
		right.Resource, right.Group, _ = strings.Cut(resource, ".")
		rules = append(rules, fmt.Sprintf("{apiGroups: [%q], resources: [%q], verbs: [%s]}", right.Group, right.Resource, verbs))
		right.Resource, right.Subresource, _ = strings.Cut(right.Resource, "/")
	}
	s.apply(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}", name, strings.Join(rules, ",")))
	binding := s.apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %s, namespace: %q},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s},
		subjects: [{kind: ServiceAccount, name: %[4]s, namespace: %[5]s}]}`, kind, name, namespace, s.namespace, accounts))
	require.NoError(s, cluster.AwaitRight(s.Context(), accounts, s.namespace, right))
	return binding
}

// launch starts lapse without waiting for it. The end of the test checks that it stops cleanly, with no data race.
func (s *scene) launch(flags ...string) {
	s.Helper()
	kubeconfig := filepath.Join(s.TempDir(), "kubeconfig")
	require.NoError(s, sandbox.WriteKubeconfig(kubeconfig, s.credentials))
	if len(s.scope) > 0 {
		flags = append(flags, "--namespaces="+strings.Join(s.scope, ","))
	}
	lapse, err := harness.StartLapse(s.binary, kubeconfig, s.environment, s.outputs, flags...)
	require.NoError(s, err)
	s.lapse = lapse
	s.Cleanup(func() {
		if err := lapse.Stop(); err != nil {
			s.Errorf("lapse did not stop cleanly: %v", err)
		}
		if slices.ContainsFunc(lapse.Log(), func(line harness.Line) bool { return strings.Contains(line.Msg, "has not stopped") }) {
			s.Error("a part of lapse did not stop by itself")
		}
		if s.Failed() {
			for _, line := range slices.Concat(lapse.Log(), lapse.Audit()[:min(40, len(lapse.Audit()))]) {
				s.Logf("%.600s", line)
			}
		}
	})
}

// start starts lapse and waits until it has read the cluster.
func (s *scene) start(flags ...string) {
	s.Helper()
	s.launch(flags...)
	s.awaitLog("synced")
}

func (s *scene) until(what string, condition func() bool) {
	s.Helper()
	require.NoError(s, harness.Until(s.Context(), func() (bool, error) { return condition(), nil }), "waiting until %s", what)
}

func (s *scene) awaitLine(what string, matches func(harness.Line) bool) harness.Line {
	s.Helper()
	line, err := s.lapse.Await(s.Context(), matches)
	require.NoError(s, err, "waiting for %s", what)
	return line
}

func (s *scene) awaitLog(text string) harness.Line {
	s.Helper()
	return s.awaitLine("a log line with "+text, func(line harness.Line) bool { return strings.Contains(line.Msg, text) })
}

// awaitAudit waits for the object's line with that outcome, and fails at once should lapse delete it instead.
func (s *scene) awaitAudit(o object, outcome, reason string) harness.Line {
	s.Helper()
	line := s.awaitLine(fmt.Sprint(o.GetName(), " to be ", outcome, " as ", reason), func(line harness.Line) bool {
		return line.UID == string(o.GetUID()) && (line.Outcome == outcome && line.Reason == reason || line.Outcome == "deleted")
	})
	require.Equal(s, outcome, line.Outcome, o.GetName())
	return line
}

// requireKept waits for lapse to refuse the object for the reason, and checks that it is still there.
func (s *scene) requireKept(o object, reason string) harness.Line {
	s.Helper()
	line := s.awaitAudit(o, "kept", reason)
	s.requirePresent(o)
	return line
}

// requireKeptForAnyReason is requireKept where several reasons would be right.
func (s *scene) requireKeptForAnyReason(o object) {
	s.Helper()
	line := s.awaitLine(o.GetName()+" to be kept", func(line harness.Line) bool {
		return line.UID == string(o.GetUID()) && (line.Outcome == "kept" || line.Outcome == "deleted")
	})
	require.Equal(s, "kept", line.Outcome, o.GetName())
	s.requirePresent(o)
}

// requireDeleteAccepted is requireDeleted for what takes long to go, such as a Namespace.
func (s *scene) requireDeleteAccepted(objects ...object) {
	s.Helper()
	for _, o := range objects {
		s.awaitAudit(o, "deleted", "Expired")
	}
}

// requireDeleted waits for lapse to delete each object, and checks that none went early.
func (s *scene) requireDeleted(objects ...object) {
	s.Helper()
	for _, o := range objects {
		require.GreaterOrEqual(s, s.awaitAudit(o, "deleted", "Expired").Lateness, 0.0)
		s.awaitGone(o)
	}
}

// passTime returns once lapse has deleted a ConfigMap that is due the given number of seconds from now.
// Whatever was due before has had its turn by then.
func (s *scene) passTime(seconds int) {
	s.Helper()
	s.requireDeleted(s.configMap(unique("marker"), ttl(strconv.Itoa(seconds)+"s")))
}

func (s *scene) auditOf(o object) []harness.Line {
	return slices.DeleteFunc(s.lapse.Audit(), func(line harness.Line) bool { return line.UID != string(o.GetUID()) })
}

// complaints returns the warnings and errors in the log.
func (s *scene) complaints() []harness.Line {
	return slices.DeleteFunc(s.lapse.Log(), func(line harness.Line) bool { return line.Level == "INFO" })
}

func (s *scene) fetch(path string) (status int, body string) {
	s.Helper()
	return s.fetchFrom(s.awaitLog("starting").Metrics, path)
}

func (s *scene) fetchFrom(address, path string) (status int, body string) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, "http://"+address+path, nil)
	require.NoError(s, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	defer func() { require.NoError(s, response.Body.Close()) }()
	content, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	return response.StatusCode, string(content)
}

// metric sums the series of that name which have all the labels, each written as name="value".
func (s *scene) metric(name string, labels ...string) float64 {
	s.Helper()
	_, body := s.fetch("/metrics")
	return sumSeries(s, body, name, labels...)
}

func sumSeries(tb testing.TB, body, name string, labels ...string) (sum float64) {
	tb.Helper()
	for line := range strings.Lines(body) {
		series, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		found, _, _ := strings.Cut(series, "{")
		if found == name && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(series, label) }) {
			value, err := strconv.ParseFloat(text, 64)
			require.NoError(tb, err)
			sum += value
		}
	}
	return sum
}

func (s *scene) awaitMetric(want float64, name string, labels ...string) {
	s.Helper()
	s.until(fmt.Sprint(name, labels, " is ", want), func() bool { return s.metric(name, labels...) == want })
}
