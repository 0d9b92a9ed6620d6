package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// verdict and plan are the JSON of the commands, as a program would read it.
type verdict struct {
	Resource, Namespace, Name, UID          string
	Reason, Rule, Detail, SoonerThanKyverno string
	Deletes                                 bool
	Deadline                                time.Time
	With                                    struct{ Resource, Name string }
	Held                                    struct{ Since, Until time.Time }
}

type plan struct {
	Totals struct {
		Deletes, Kept, SoonerThanKyverno int
		Timeline                         []struct{ Deletes int }
	}
	Notes []string
	Items []verdict
}

func (p plan) reasons() map[string]string {
	reasons := map[string]string{}
	for _, item := range p.Items {
		if reasons[item.Name] = item.Reason; item.Deletes {
			reasons[item.Name] = "goes"
		}
	}
	return reasons
}

func class(name string) string { return "labels: {class: " + name + "}" }

func expiryOf(name string) string {
	return "match: {resources: [configmaps], selector: {matchLabels: {class: " + name + "}}}"
}

func cleanupOf(name string) string { return strings.Replace(cleanupDoomed, "doomed", name, 1) }

func deletingOf(name string) string { return strings.Replace(deleteDoomed, "doomed", name, 1) }

func TestPlanNamesExactlyWhatTheControllerThenDeletes(t *testing.T) {
	s := clusterPolicyScene(t, "configmaps", "jobs.batch", "services", "endpoints", "deployments.apps", "namespaces").withClusterKyverno()
	s.grant(reading, "pods", "replicasets.apps", "secrets")
	home, covered, shielded, holder := s.withHome(), s.otherNamespace(protected), s.otherNamespace(), s.otherNamespace(expired)
	s.otherNamespace(expired)
	outside := s.apply(namespaceManifest(unique("outside")))
	flags := []string{"--protect-selector=keep=true", "--protect-namespaces=" + shielded.GetName(), "--max-deletes=4"}
	s.start(append(flags, "--leader-elect", "--dry-run")...)
	published := s.awaitSettings(home)
	require.NoError(t, s.lapse.Stop())

	s.configMap("label-due", expired)
	s.configMap("label-soon", ttl("6s"))
	s.configMap("label-dated", ttl("2020-01-02"))
	s.configMap("label-later", ttl("1h"))
	s.configMap("label-invalid", ttl("30"))
	s.configMap("label-protected", protectedExpired)
	s.configMap("label-selected", `labels: {cleanup.kyverno.io/ttl: "0", keep: "true"}`)
	s.configMap("label-covered", expired, in(covered))
	s.configMap("label-shielded", expired, in(shielded))
	s.configMap("label-outside", expired, in(outside))
	s.configMap("held", protected, in(holder))
	s.yesterdaysConfigMap("label-renewed", ttl("2h"), annotation(decide.RenewedAtAnnotation, ago(time.Hour)))
	s.secret("label-forbidden", expired)
	s.deployment("label-owner", `lapse.dev/protect: "true"`, expired)
	s.apply(manifest("v1", "Endpoints", "label-inherited", "", expired))

	s.policy("data", expiryOf("expiry"), atOnce, condition("object.data.done == 'yes'"))
	s.clusterPolicy("jobs", "match: {resources: [jobs]}", "expire: {after: 1h, from: Finished}")
	nightlyExpiry := s.policy("nightly", expiryOf("nightly"), nightly())
	s.setStatus(nightlyExpiry, fmt.Sprintf("observedGeneration: 1, nextRun: %q", ago(23*time.Hour)))
	s.policy("limited", expiryOf("limited"), "expire: {after: 1h}")
	s.policy("dry", expiryOf("dry"), atOnce, "dryRun: true")
	s.policy("suspended", expiryOf("suspended"), atOnce, "suspend: true")
	s.policy("forbidden", "match: {resources: [secrets]}", atOnce)
	s.missedItsTick(s.cleanupPolicy("cleanup", nightly(), cleanupOf("cleanup"), all(`{key: "{{ target.data.done }}", operator: Equals, value: "yes"}`)))
	s.deletingPolicy("deleting", everySecond, deletingOf("deleting"), condition("object.data.done == 'yes'"))
	s.missedItsTick(s.removeAtEnd(s.apply(manifest(cleanupVersion, "ClusterCleanupPolicy", "lookup", spec(nightly(), cleanupOf("lookup"),
		`context: [{name: pods, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/pods", jmesPath: "length(items)"}}]`,
		all(`{key: "{{ pods }}", operator: GreaterThan, value: 0}`, `{key: "{{ target.data.done }}", operator: Equals, value: "yes"}`))))))
	s.missedItsTick(s.removeAtEnd(s.apply(manifest(deletingVersion, "DeletingPolicy", "clock", spec(nightly(), deletingOf("clock"),
		condition("object.data.done == 'yes' && time.now() > timestamp(object.metadata.creationTimestamp)"))))))
	s.cleanupPolicy("tonight", nightly(), cleanupOf("tonight"))
	for _, name := range []string{"expiry", "cleanup", "deleting", "lookup", "clock"} {
		s.withData(name+"-done", `done: "yes"`, class(name))
		s.withData(name+"-busy", `done: "no"`, class(name))
		s.withData(name+"-covered", `done: "yes"`, class(name), in(covered))
	}
	s.configMap("expiry-broken", class("expiry"))
	s.withData("expiry-owned", `done: "yes"`, class("expiry"), ownedBy(s.configMap("owner")))
	s.withData("expiry-first", `done: "yes"`, `labels: {class: expiry, cleanup.kyverno.io/ttl: 1h}`)
	s.succeed(s.job("job-old"), ago(2*time.Hour))
	s.succeed(s.job("job-recent"), ago(time.Minute))
	s.job("job-running")
	s.yesterdaysConfigMap("nightly-old", class("nightly"))
	for _, name := range []string{"dry", "suspended", "tonight"} {
		s.configMap(name, class(name))
	}
	for i := range 5 {
		s.yesterdaysConfigMap(fmt.Sprint("limited-", i), class("limited"))
	}

	made := decode[plan](s.terminal(), binary+" plan -A -o json"+published)
	horizon := time.Now().Add(10 * time.Minute)
	s.start(flags...)
	var planned, deleted, rules []string
	for _, item := range made.Items {
		if item.Deletes && item.Deadline.Before(horizon) {
			planned, rules = append(planned, fmt.Sprint(item.Name, item.UID, item.Rule, item.Deadline)), append(rules, item.Rule)
			s.awaitLine(item.Name+" to go", func(line harness.Line) bool { return line.UID == item.UID && line.Outcome == "deleted" })
		} else if !item.Deletes && !item.Deadline.IsZero() && item.Deadline.Before(horizon) {
			s.awaitLine(item.Name+" to stay as "+item.Reason, func(line harness.Line) bool { return line.UID == item.UID && line.Reason == item.Reason })
		}
	}
	s.passTime(2)
	for _, line := range s.lapse.Audit() {
		if line.Outcome == "deleted" && !strings.HasPrefix(line.Name, "marker") {
			deleted = append(deleted, fmt.Sprint(line.Name, line.UID, line.Rule, line.Deadline))
		}
	}
	assert.ElementsMatch(t, deleted, planned)
	assert.Len(t, planned, 12)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(rules))), 8, "the label, each of the six kinds, and a schedule of our own")
	assert.Subset(t, made.reasons(), map[string]string{
		"label-later": "goes", "label-renewed": "goes", "job-recent": "goes", "tonight": "goes", "label-invalid": "InvalidTTL", "label-protected": "Protected",
		"label-selected": "Protected", "label-covered": "Protected", "label-shielded": "ProtectedNamespace", holder.GetName(): "ProtectedDependent",
		"label-forbidden": "Forbidden", "label-owner": "ProtectedDependent", "label-inherited": "Inherited", "expiry-busy": "ConditionFalse",
		"expiry-broken": "EvaluationError", "expiry-owned": "ForeignOwner", "job-running": "NotFinished", "dry": "DryRun", "limited-0": "LimitReached",
	})
	assert.NotContains(t, made.reasons(), "label-outside")
	for _, note := range []string{"--dry-run", "suspended does not run (Suspended)", "forbidden does not run (Forbidden)", "limited will stop at", "outside this lapse's scope"} {
		assert.Contains(t, strings.Join(made.Notes, "\n"), note)
	}
}

func TestPlanPreviewsAPolicyOfAnyFormatAndOnlyReads(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	proxy := s.throughProxy()
	user := s.terminalAs(s.credentials)
	s.withData("done", `done: "yes"`, doomed)
	s.withData("busy", `done: "no"`, doomed)
	s.withData("kept", `done: "yes"`, `labels: {class: doomed, lapse.dev/protect: "true"}`)
	s.configMap("labelled", expired)
	done := condition("object.data.done == 'yes'")
	for kind, fields := range map[string][]string{
		"ExpiryPolicy": {doomedConfigMaps, atOnce, done}, "ClusterExpiryPolicy": {doomedConfigMaps, atOnce, done, "suspend: true"},
		"CleanupPolicy":            {nightly(), cleanupDoomed, all(`{key: "{{ target.data.done }}", operator: Equals, value: "yes"}`)},
		"NamespacedDeletingPolicy": {nightly(), deleteDoomed, done}, "DeletingPolicy": {nightly(), deleteDoomed, done},
	} {
		file := user.write("policy.yaml", strings.ReplaceAll(manifest(versionOf(kind), kind, "draft", spec(fields...)), "\t", " "))
		made := decode[plan](user, "lapse plan -o json -n "+s.namespace+" -f "+file)
		assert.Equal(t, map[string]string{"done": "goes", "busy": "ConditionFalse", "kept": "Protected"}, made.reasons(), kind)
		assert.Equal(t, strings.Contains(kind, "Expiry"), made.Items[0].Deadline.Before(time.Now()), kind)
		assert.Contains(t, strings.Join(made.Notes, "\n"), "you may not read ", kind)
	}
	assert.Empty(t, proxy.seen(func(r request) bool { return r.verb != http.MethodGet }))

	other := s.apply(namespaceManifest(unique("other")))
	s.configMap("elsewhere", class(s.namespace), in(other))
	wide := user.write("wide.yaml", manifest(policyVersion, "ClusterExpiryPolicy", "wide", spec(expiryOf(s.namespace), atOnce)))
	assert.Equal(t, map[string]string{"elsewhere": "goes"}, decode[plan](user, "lapse plan -o json -f - <"+wide).reasons(), "it looks wherever the policy reaches")
	assert.Contains(t, user.refused("lapse plan -f "+user.write("bad.yaml", "apiVersion: lapse.dev/v1alpha1\nkind: ExpiryPolicy\nmetadata: {name: bad}\nspec:\n  mach: {}\n")), "bad.yaml:5: error:")
	assert.Contains(t, user.refused("echo | lapse plan -f -"), "no policy")
}

func TestPlanMarksWhatKyvernoWouldDeleteLaterOrNever(t *testing.T) {
	s := kyvernoScene(t)
	for name, value := range map[string]string{"alike": "1d12h", "misread": "0.5d", "unread": "2hrs", "theirs-is-sooner": "1.5w"} {
		s.configMap(name, ttl(value))
	}
	s.withData("first", "done: a", doomed)
	s.withData("second", "done: b", doomed)
	s.cleanupPolicy("context", nightly(), cleanupDoomed, `context: [{name: done, variable: {jmesPath: target.data.done}}]`, all(`{key: "{{ done }}", operator: Equals, value: b}`))
	s.deployment("web", "")
	s.cleanupPolicy("sets", nightly(), "match: {any: [{resources: {kinds: [ReplicaSet]}}]}")
	user := s.terminal()
	var marked []string
	for _, item := range decode[plan](user, "lapse plan -o json").Items {
		if item.SoonerThanKyverno != "" {
			marked = append(marked, strings.Split(item.Name, "-")[0])
		}
	}
	assert.ElementsMatch(t, []string{"misread", "unread", "theirs", "second", "web"}, marked)
	assert.Regexp(t, `in \w+ \* +\S+Z +configmaps/misread +ttl-label`, user.must("lapse plan"))
}

func TestPlanTakesKubectlsFlagsAndSumsUp(t *testing.T) {
	s := parallelScene(t)
	s.configMap("now", `labels: {cleanup.kyverno.io/ttl: "0", app: web}`)
	s.configMap("tomorrow", ttl("20h"))
	s.secret("kept", protectedExpired)
	user := s.terminal()
	text := user.must("lapse plan")
	for _, want := range []string{`now +\S+Z +configmaps/now +ttl-label`, `Protected +secrets/kept +ttl-label +it has the label`, `2 to delete \(2 ttl-label\), 1 kept \(1 Protected\)`,
		`within 1d +1  #+`, `Note: lapse's settings cannot be read`} {
		assert.Regexp(t, want, text)
	}
	assert.Equal(t, map[string]string{"now": "goes"}, decode[plan](user, "lapse plan -l app=web -o json").reasons())
	assert.Equal(t, map[string]string{"kept": "Protected"}, decode[plan](user, "lapse plan Secret,deploy -o json").reasons())
	assert.Empty(t, decode[plan](user, "lapse plan pods -o json").Items)
	var fromYAML plan
	require.NoError(t, yaml.Unmarshal([]byte(user.must("lapse plan -o yaml 2>/dev/null")), &fromYAML))
	assert.Equal(t, decode[plan](user, "lapse plan -o json").Items, fromYAML.Items)
	for arguments, want := range map[string]string{
		"plan -o xml": "write json or yaml or wide", "plan -l 'a b'": "-l is", "plan widgetz": `serves no "widgetz"`, "plan cm/now": "lapse explain cm/now",
		"plan -n Bad_": "is not the name of a namespace", "plan --context none": `"none" does not exist`, "plan --kubeconfig /dev/null": "no kubeconfig names a cluster",
	} {
		assert.Contains(t, user.refused("lapse "+arguments), want)
	}
}

func TestTheCommandsWorkAndCompleteAsAPluginOfKubectl(t *testing.T) {
	needs(t, "kubectl")
	s := parallelScene(t)
	s.configMap("scratch", ttl("1h"))
	user := s.terminal()
	const link = `ln -sf "$(command -v lapse)" "$HOME/kubectl-lapse"; ln -sf "$(command -v lapse)" "$HOME/kubectl_complete-lapse"; PATH=$HOME:$PATH; `
	assert.Contains(t, user.must(link+"kubectl lapse explain cm scratch"), "NotYetDue")
	assert.Contains(t, user.must(link+"kubectl lapse plan --help"), "kubectl lapse plan [KIND...]")
	for typed, want := range map[string]string{"ttl cm/": "cm/scratch\n", "explain deploym": "deployments.apps/\n", "plan -n " + s.namespace: s.namespace + "\n", "plan -o w": "wide\n"} {
		assert.Contains(t, user.must(link+"kubectl __complete lapse "+typed), want)
	}
}

// gauge reads a process's high-water mark as its output comes. The figure of wait(2) would count this process's too.
type gauge struct {
	command *exec.Cmd
	written []byte
	peak    uint64
}

func (g *gauge) Write(data []byte) (int, error) {
	g.written = append(g.written, data...)
	if process, err := procfs.NewProc(g.command.Process.Pid); err == nil {
		status, _ := process.NewStatus() // it may have ended
		g.peak = max(g.peak, status.VmHWM)
	}
	return len(data), nil
}

// BenchmarkPlan measures the whole process, with the objects of the other benchmarks.
func asArtifact(configMap *corev1.ConfigMap) {
	configMap.Labels = map[string]string{decide.TTLLabel: "1000h", "class": "doomed", "app": "build"}
	configMap.Annotations, configMap.Data = map[string]string{"note": strings.Repeat("n", 512)}, map[string]string{"data": strings.Repeat("d", 512)}
}

func BenchmarkPlan(b *testing.B) {
	const objects = 100_000
	s := newBareScene(b).withPolicies(v1alpha1.ExpiryPolicies)
	s.configMaps(objects, asArtifact)
	user := s.terminal()
	measure := func(name string, arguments ...string) {
		b.Run(name, func(b *testing.B) {
			var peak uint64
			for b.Loop() {
				command := exec.CommandContext(b.Context(), filepath.Join(plainBinaries, "lapse"), append([]string{"plan", "-A"}, arguments...)...)
				output := &gauge{command: command}
				command.Env, command.Stdout = user.environment, output
				require.NoError(b, command.Run())
				require.Equal(b, objects, bytes.Count(output.written, []byte("build-artifact-")))
				peak = max(peak, output.peak)
			}
			b.ReportMetric(float64(peak)/1e6, "peak-MB")
		})
	}
	measure("labels")
	measure("labels as JSON", "-o", "json")
	s.policy("selector", doomedConfigMaps, "expire: {after: 900h}")
	measure("labels and a policy")
	s.policy("selector", doomedConfigMaps, "expire: {after: 900h}", condition("object.data.data != ''"))
	measure("labels and a policy that reads bodies")
}
