package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const monitoring = chart + "/monitoring/"

func (s *scene) read(path string) string {
	s.Helper()
	content, err := os.ReadFile(path)
	require.NoError(s, err)
	return string(content)
}

// startPrometheus has it scrape lapse with the labels that the ServiceMonitor leads to. It returns a way to query it.
func (s *scene) startPrometheus(sh shell, rules string) (hasData func(query string) bool) {
	s.Helper()
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", "127.0.0.1:0")
	require.NoError(s, err)
	address := listener.Addr().String()
	require.NoError(s, listener.Close())
	config := sh.write("prometheus.yaml", fmt.Sprintf(`{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [%q],
  scrape_configs: [{job_name: lapse, static_configs: [{targets: [%q], labels: {namespace: lapse}}]}]}`, rules, s.awaitLog("starting").Metrics))
	ctx, stop := context.WithCancel(s.Context())
	command := exec.CommandContext(ctx, "prometheus", "--config.file="+config, "--storage.tsdb.path="+filepath.Join(sh.home, "data"), "--web.listen-address="+address)
	require.NoError(s, command.Start())
	s.Cleanup(func() {
		stop()
		_ = command.Wait() // it was killed
	})
	s.until("Prometheus listens", func() bool {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && connection.Close() == nil
	})
	return func(query string) bool {
		status, body := s.fetchFrom(address, "/api/v1/query?query="+url.QueryEscape(query))
		require.NotEqual(s, http.StatusBadRequest, status, body)
		return strings.Contains(body, `"value":`) && !strings.Contains(body, `"NaN"`)
	}
}

// renderedRules returns the path of a file with the groups of the chart's PrometheusRule.
func renderedRules(sh shell) string {
	sh.Helper()
	var rule struct{ Spec json.RawMessage }
	require.NoError(sh, yaml.Unmarshal([]byte(sh.must("helm template lapse "+chart+
		" -n lapse -s templates/monitoring.yaml --set monitoring.rules.enabled=true,monitoring.rules.kyvernoNames=true")), &rule))
	return sh.write("rules.yaml", string(rule.Spec))
}

func TestPrometheusHasDataForEveryDashboardQueryAndKyvernosNames(t *testing.T) {
	needs(t, "helm", "prometheus", "promtool")
	s := policyScene(t, "configmaps").withKyverno()
	sh := s.newShell()
	s.grant("list,delete", "secrets")
	s.throughProxy().inject(func(r request) bool { return isDelete(r) && strings.Contains(r.path, "failing") }, answer(http.StatusForbidden, ""))
	s.start("--stuck-after=0")
	hasData := s.startPrometheus(sh, renderedRules(sh))

	s.policy("own", "match: {resources: [configmaps], names: [matched]}", atOnce)
	s.cleanupPolicy("old", everySecond, cleanupDoomed)
	s.deletingPolicy("new", everySecond, strings.Replace(deleteDoomed, "doomed", "new", 1))
	for i, labels := range []string{expired, doomed, "labels: {class: new}"} {
		s.configMap(fmt.Sprint("failing-", i), labels)
		s.configMap(fmt.Sprint("going-", i), labels)
	}
	s.configMap("held", protectedExpired)
	s.configMap("invalid", ttl("30"))
	s.configMap("stuck", expired, "finalizers: [example.com/hold]")
	s.until("Prometheus has scraped twice", func() bool { return hasData("rate(lapse_objects_deleted_total[5m])") })
	s.passTime(0)

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(s.read(monitoring+"dashboard.json")), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	const types = `resource_group="", resource_version="v1", resource_resource="configmaps"`
	queries := []string{"kyverno_ttl_controller_info{" + types + "} == 1"}
	for _, counter := range []string{"deletedobjects", "errors"} {
		queries = append(queries, fmt.Sprintf("kyverno_ttl_controller_%s_total{%s} > 0", counter, types),
			fmt.Sprintf(`kyverno_cleanup_controller_%s_total{policy_type="CleanupPolicy", policy_namespace=%q, policy_name="old", resource_kind="ConfigMap"} > 0`, counter, s.namespace),
			fmt.Sprintf(`kyverno_deleting_controller_%s_total{policy_type="NamespacedDeletingPolicy", policy_namespace=%q, policy_name="new", resource="configmaps"} > 0`, counter, s.namespace))
	}
	variables := strings.NewReplacer("$install", "lapse", "$__rate_interval", "5m", "$__range", "6h")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	queries = append(queries, `ALERTS{alertname="LapseDeletionsFailing", reason="Forbidden"}`, `ALERTS{alertname="LapseMissingRights", resource="secrets"}`,
		`ALERTS{alertname="LapseObjectsStuck"}`, `absent(ALERTS{alertname=~"LapseNoLeader|LapsePaused|LapseWatchUnhealthy"})`)
	for _, query := range queries {
		s.until("there is data for "+query, func() bool { return hasData(query) })
	}
	_, metrics := s.fetch("/metrics")
	sh.must("promtool check metrics <" + sh.write("metrics", metrics))
}

func TestEveryAlertHasAUnitTestAndALineInTheDocs(t *testing.T) {
	needs(t, "promtool")
	s := parallelScene(t)
	const tests = "testdata/alerts.yaml"
	s.newShell().must("promtool check rules " + monitoring + "*.yaml; promtool test rules " + tests)
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(s.read(monitoring+"alerts.yaml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, s.read(tests), "alertname: "+alert[1])
		assert.Contains(t, s.read("../docs/operations.md"), "| `"+alert[1]+"` |")
	}
}

func TestTheServiceMonitorFindsTheServiceAndTheDashboardIsWhole(t *testing.T) {
	needs(t, "helm")
	s := parallelScene(t)
	render := "helm template lapse " + chart + " -n lapse -s templates/monitoring.yaml --set monitoring."
	var monitor struct {
		Metadata struct{ Labels map[string]string }
		Spec     struct {
			Selector  struct{ MatchLabels map[string]string }
			Endpoints []struct{ Port string }
		}
	}
	sh := s.newShell()
	require.NoError(t, yaml.Unmarshal([]byte(sh.must(render+"serviceMonitor.enabled=true,monitoring.serviceMonitor.labels.release=stack")), &monitor))
	assert.Equal(t, "stack", monitor.Metadata.Labels["release"])
	service := regexp.MustCompile(`(?s)kind: Service\n.*?---`).FindString(s.read("../deploy/install.yaml"))
	assert.Contains(t, service, "name: "+monitor.Spec.Endpoints[0].Port+",")
	require.NotEmpty(t, monitor.Spec.Selector.MatchLabels)
	for key, value := range monitor.Spec.Selector.MatchLabels {
		assert.Contains(t, service, "    "+key+": "+value+"\n")
	}
	var configMap struct{ Data map[string]string }
	require.NoError(t, yaml.Unmarshal([]byte(sh.must(render+"dashboard.enabled=true")), &configMap))
	assert.JSONEq(t, s.read(monitoring+"dashboard.json"), configMap.Data["lapse.json"])
}
