package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
)

const everyMinute = `schedule: "* * * * *"`

// kyvernoRole applies a role as it would be written for Kyverno.
func (s *scene) kyvernoRole(verbs string, resources ...string) object {
	s.Helper()
	return s.removeAtEnd(s.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", unique("kyverno"),
		fmt.Sprintf(`rules: [{apiGroups: ["", apps], resources: [%s], verbs: [%s]}]`, strings.Join(resources, ", "), verbs),
		`labels: {rbac.kyverno.io/aggregate-to-cleanup-controller: "true"}`)))
}

func TestACleanupPolicyIsRefusedUntilItsRoleIsAppliedAndThenRuns(t *testing.T) {
	s := newBareScene(t)
	s.applyFiles("../deploy/crds/kyverno/*.yaml")
	s.startInstalled()
	deployment := func(name string, replicas int, metadata string) object {
		return s.apply(manifest("apps/v1", "Deployment", name, fmt.Sprintf(
			"spec: {replicas: %d, selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[2]s}}, spec: {%s}}}", replicas, name, containers), metadata))
	}
	const removable = `labels: {canremove: "true"}`
	single, double, other := deployment("single", 1, removable), deployment("double", 2, removable), deployment("other", 1, "labels: {}")
	document := manifest(cleanupVersion, "ClusterCleanupPolicy", "few-replicas", spec(everyMinute,
		`match: {any: [{resources: {kinds: [Deployment], selector: {matchLabels: {canremove: "true"}}}}]}`,
		`conditions: {any: [{key: "{{ target.spec.replicas }}", operator: LessThan, value: 2}]}`))
	_, err := cluster.Apply(t.Context(), "", []byte(document))
	require.ErrorContains(t, err, "lapse cannot delete deployments.apps")

	s.kyvernoRole(deleting, "deployments")
	s.awaitInstalledRight("delete", "deployments.apps")
	policy := s.removeAtEnd(s.apply(document))
	s.requireDeleted(deployment("labelled", 3, ttl("2s")), single)
	assert.Equal(t, "ClusterCleanupPolicy/few-replicas", s.auditOf(single)[0].Rule)
	assert.Zero(t, s.auditOf(single)[0].Deadline.Second())
	s.awaitCatchUp(policy)
	s.requirePresent(double, other)
}

func TestTheWebhookChecksKyvernosFormats(t *testing.T) {
	s := newBareScene(t)
	s.applyFiles("../deploy/crds/kyverno/*.yaml")
	role := s.kyvernoRole("list, delete", "configmaps")
	s.grant("create", "cleanuppolicies.kyverno.io")
	author, err := client.New(s.credentials, client.Options{})
	require.NoError(t, err)
	s.startInstalled()
	s.awaitInstalledRight("delete", "configmaps")
	for refusal, fields := range map[string][]string{
		"spec.schedule: Required":              {"CleanupPolicy", cleanupDoomed},
		"which Kyverno never runs":             {"CleanupPolicy", cleanupDoomed, `schedule: "@every 1h"`},
		"takes five plain cron fields":         {"CleanupPolicy", cleanupDoomed, everySecond},
		"subjects, roles and clusterRoles":     {"ClusterCleanupPolicy", everyMinute, "match: {any: [{resources: {kinds: [ConfigMap]}, clusterRoles: [admin]}]}"},
		`"configmap" matches nothing`:          {"CleanupPolicy", everyMinute, "match: {any: [{resources: {kinds: [configmap]}}]}"},
		"reaches only its own namespace":       {"CleanupPolicy", everyMinute, "match: {any: [{resources: {kinds: [ConfigMap], namespaces: [other]}}]}"},
		"does not support apiCall.service":     {"CleanupPolicy", everyMinute, cleanupDoomed, "context: [{name: x, apiCall: {service: {url: 'https://example.com'}}}]"},
		"uses http, which lapse does not":      {"DeletingPolicy", everyMinute, deleteDoomed, condition("http.Get('https://example.com').ok == true")},
		"lapse cannot list or delete services": {"CleanupPolicy", everyMinute, strings.Replace(cleanupDoomed, "ConfigMap", "Service", 1)},
	} {
		require.ErrorContains(t, s.tryPolicy(cluster.Client, fields[0], fields[1:]...), refusal)
	}
	require.NoError(t, s.tryPolicy(cluster.Client, "DeletingPolicy", everySecond, deleteDoomed), "list and delete are enough")
	require.ErrorContains(t, s.tryPolicy(author, "CleanupPolicy", everyMinute, cleanupDoomed), "a policy can do only what its author can")

	// A policy that no longer passes can be stopped, and not started again.
	policy := s.cleanupPolicy("stopped", nightly(), cleanupDoomed)
	s.remove(role)
	s.awaitReason(policy, "Forbidden")
	for _, name := range []string{decide.SuspendAnnotation, decide.DryRunAnnotation} {
		s.patch(policy, annotation(name, "true"))
		require.ErrorContains(t, patchMetadata(t.Context(), policy, annotation(name, "false")), "lapse cannot")
	}
}

func TestADryRunShadowsKyvernoWithoutRefusingOrWritingAnything(t *testing.T) {
	s := newBareScene(t).withKyverno()
	s.kyvernoRole("list, delete", "configmaps")
	o := s.configMap("due", doomed)
	policy := s.missedItsTick(s.cleanupPolicy("shadowed", nightly(), cleanupDoomed))
	s.installManifest()
	s.awaitInstalledRight("delete", "configmaps")
	s.startInstalled("--dry-run")
	s.awaitAudit(o, "dry-run", "DryRun")

	author, heard := s.listeningClient(cluster.Admin())
	require.NoError(t, s.tryPolicy(author, "CleanupPolicy", everyMinute, "match: {any: [{resources: {kinds: [Service]}}]}"))
	assert.Equal(t, &warnings{"lapse would refuse this policy: lapse cannot list or delete services in \"" + s.namespace + "\""}, heard)
	require.NoError(t, s.lapse.Stop())
	assert.Equal(t, policy.GetResourceVersion(), s.current(policy).GetResourceVersion())
	s.requirePresent(o)
}

// The chart stands in for Kyverno's, with the same values for the same objects.
func TestTheDocumentedSwitchKeepsPoliciesRolesAndFiltersAndRemovesTheWebhook(t *testing.T) {
	needs(t, "helm", "kubectl")
	s, dir := newBareScene(t), t.TempDir()
	chart := filepath.Join(dir, "chart")
	require.NoError(t, os.CopyFS(chart, os.DirFS("testdata/kyverno-chart")))
	require.NoError(t, os.CopyFS(filepath.Join(chart, "definitions"), os.DirFS("../deploy/crds/kyverno")))
	shell := s.newShell("CHART="+chart, "VERSION=1.0.0").must
	shell(`kubectl delete --ignore-not-found -f ../deploy/crds/kyverno; helm install kyverno "$CHART" -n kyverno --create-namespace`)
	t.Cleanup(func() {
		shell("kubectl delete --ignore-not-found namespace/kyverno clusterrole/kyverno:cleanup-controller:additional clusterrole/kyverno:cleanup-controller:core validatingwebhookconfiguration/kyverno-cleanup-validating-webhook-cfg")
	})
	goes, filtered := s.configMap("goes", doomed), s.configMap("filtered", doomed)
	// The role :core allows the first lookup, and a binding of the user's own the second.
	s.apply(manifest("v1", "LimitRange", "looked-up", ""))
	lookups := fmt.Sprintf(`context: [{name: map, apiCall: {urlPath: /api/v1/namespaces/%s/configmaps/filtered, jmesPath: kind}},
		{name: range, apiCall: {urlPath: /api/v1/namespaces/%[1]s/limitranges/looked-up, jmesPath: kind}}]`, s.namespace)
	shell("kubectl create clusterrole own --verb=get --resource=limitranges; kubectl create clusterrolebinding own --clusterrole=own --serviceaccount=kyverno:kyverno-cleanup-controller")
	t.Cleanup(func() { shell("kubectl delete clusterrole,clusterrolebinding own") })
	looked := s.configMap("looked", "labels: {class: looked}")
	policies := []object{s.missedItsTick(s.cleanupPolicy("looking", nightly(), strings.Replace(cleanupDoomed, "doomed", "looked", 1), lookups,
		all(`{key: "{{ map }}{{ range }}", operator: Equals, value: ConfigMapLimitRange}`))), s.missedItsTick(s.cleanupPolicy("old", nightly(), cleanupDoomed)), s.missedItsTick(s.deletingPolicy("new", nightly(), deleteDoomed))}
	s.startInstalled("--dry-run")
	assert.Contains(t, s.awaitLog("lapse would lose their rights").String(), "kyverno:cleanup-controller:core")
	assert.Contains(t, s.awaitLog("and not to lapse").String(), `["ClusterRoleBinding own"]`)
	require.NoError(t, s.lapse.Stop())
	shell("kubectl delete validatingwebhookconfiguration,mutatingwebhookconfiguration lapse") // nothing answers for them until lapse starts again
	// Kyverno's controller registers this itself, so Helm does not remove it.
	s.apply(manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "kyverno-cleanup-validating-webhook-cfg", `webhooks: [{
		name: cleanup.kyverno.svc, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail, clientConfig: {service: {namespace: kyverno, name: gone}},
		rules: [{apiGroups: [kyverno.io], apiVersions: [v2beta1], operations: [CREATE, UPDATE], resources: [cleanuppolicies]}]}]`))
	edit := func() bool {
		return cluster.Client.Patch(t.Context(), policies[0], client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"at": "`+unique("edit")+`"}}}`))) == nil
	}
	s.until("Kyverno's webhook blocks policies", func() bool { return !edit() })

	page, err := os.ReadFile("../docs/kyverno.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.Len(t, blocks, 3, "one for the bindings, one to stop the cleanup controller, and one to uninstall the rest")
	for _, block := range blocks {
		shell(block[1])
	}
	shell(`test -z "$(kubectl get deployments -n kyverno -o name)"`)
	s.installManifest()
	s.awaitInstalledRight("delete", "configmaps")
	s.startInstalled()
	s.requireDeleted(goes, looked)
	assert.Contains(t, s.requireKept(filtered, "ProtectedResource").Detail, "[ConfigMap/?*,*,filtered]")
	for _, policy := range policies {
		s.awaitCatchUp(policy)
	}
	s.until("policies can be edited", edit)
}

func TestKyvernoInAnotherNamespaceGivesItsRolesAndItsFiltersAndTheNotesSaySo(t *testing.T) {
	r := newHelmRelease(t)
	kyverno := filepath.Join(t.TempDir(), "chart")
	require.NoError(t, os.CopyFS(kyverno, os.DirFS("testdata/kyverno-chart")))
	require.NoError(t, os.CopyFS(filepath.Join(kyverno, "definitions"), os.DirFS("../deploy/crds/kyverno")))
	r.user.must("helm install kyverno " + kyverno + " -n security --create-namespace")
	r.kyvernoRole(reading, "secrets")
	goes, filtered := r.configMap("goes", doomed), r.configMap("filtered", doomed)
	r.missedItsTick(r.cleanupPolicy("old", nightly(), cleanupDoomed))

	notes := r.set("{}")
	assert.Contains(t, notes, "already give lapse the right to delete, by their labels: kyverno:cleanup-controller:additional.")
	assert.NotContains(t, notes, "grants no such right")
	assert.Contains(t, notes, "lapse pause")
	r.awaitInstalledRight("delete", "configmaps")
	r.startRendered("lapse")
	r.requireDeleted(goes)
	assert.Contains(t, r.requireKept(filtered, "ProtectedResource").Detail, "[ConfigMap/?*,*,filtered]")
}
