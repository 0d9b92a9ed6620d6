package e2e

import (
	"fmt"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	chart = "../deploy/chart"
	// installed are the kinds that the chart makes.
	installed = "deployments,services,serviceaccounts,configmaps,leases,poddisruptionbudgets,roles,rolebindings,clusterroles,clusterrolebindings," +
		"validatingwebhookconfigurations,mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings"
)

func chartScene(t *testing.T) (*scene, shell) {
	t.Helper()
	needs(t, "helm", "kubectl")
	if runtime.GOOS != "linux" {
		t.Skip("needs all of 127.0.0.0/8 on loopback")
	}
	ownCluster(t)
	s := newBareScene(t)
	s.scope = nil
	return s, s.newShell()
}

// startRendered stands in for the kubelet: it runs lapse with the Deployment's arguments and ServiceAccount.
// It listens on the address of the Service, which is on loopback here, so the webhook is called as the chart has it.
func (s *scene) startRendered(home string) {
	s.Helper()
	deployment, err := cluster.Clientset.AppsV1().Deployments(home).Get(s.Context(), "lapse", metav1.GetOptions{})
	require.NoError(s, err)
	service, err := cluster.Clientset.CoreV1().Services(home).Get(s.Context(), "lapse", metav1.GetOptions{})
	require.NoError(s, err)
	require.True(s, net.ParseIP(service.Spec.ClusterIP).IsLoopback())
	pod := deployment.Spec.Template.Spec
	container := pod.Containers[0]
	require.Equal(s, "run", container.Args[0])
	var flags []string
	for _, arg := range container.Args[1:] {
		flags = append(flags, strings.Replace(arg, "-address=:", "-address="+service.Spec.ClusterIP+":", 1))
	}
	require.Equal(s, "metadata.namespace", container.Env[0].ValueFrom.FieldRef.FieldPath)
	s.environment = []string{container.Env[0].Name + "=" + home}
	for _, variable := range container.Env[1:] {
		if variable.ValueFrom != nil {
			from := variable.ValueFrom.SecretKeyRef
			secret, err := cluster.Clientset.CoreV1().Secrets(home).Get(s.Context(), from.Name, metav1.GetOptions{})
			require.True(s, err == nil || *from.Optional, "the Pod would not start")
			variable.Value = string(secret.Data[from.Key])
		}
		s.environment = append(s.environment, variable.Name+"="+variable.Value)
	}
	s.credentials, err = cluster.Credentials(s.Context(), home, pod.ServiceAccountName)
	require.NoError(s, err)
	s.start(flags...)
	s.awaitLog("leading")
	for _, path := range []string{container.LivenessProbe.HTTPGet.Path, container.ReadinessProbe.HTTPGet.Path} {
		s.until(path+" succeeds", func() bool {
			status, _ := s.fetchFrom(net.JoinHostPort(service.Spec.ClusterIP, fmt.Sprint(container.Ports[0].ContainerPort)), path)
			return status == http.StatusOK
		})
	}
}

// awaitOutput runs the script until it prints the text, as admission policies take a moment to come into force.
func (s *scene) awaitOutput(sh shell, script, text string) {
	s.Helper()
	s.until(script+" prints "+text, func() bool {
		output, _ := sh.try(script)
		return strings.Contains(output, text)
	})
}

func TestHelmInstallsUpgradesAndUninstalls(t *testing.T) {
	s, sh := chartScene(t)
	notes := sh.must("kubectl apply -f ../deploy/namespace.yaml; helm install lapse " + chart + " -n lapse")
	assert.Contains(t, notes, "this install grants no such right")
	assert.NotContains(t, notes, "Warning")
	assert.NotContains(t, sh.must("kubectl auth can-i --list --as system:serviceaccount:lapse:lapse"), "delete")
	s.awaitOutput(sh, "kubectl get pods -n lapse -o name | wc -l", "2") // the restricted profile lets them in
	s.startRendered("lapse")
	s.awaitWebhook()
	unreachable := s.pod("unreachable")
	s.awaitOutput(sh, "kubectl label --dry-run=server pod/unreachable cleanup.kyverno.io/ttl=0 -n "+s.namespace, "lapse has no right to delete pods")
	assert.Empty(t, sh.must("kubectl get validatingadmissionpolicies -o jsonpath={..expressionWarnings}"))
	upgrade := func(values string) {
		t.Helper()
		sh.must("helm upgrade lapse " + chart + " -n lapse -f " + sh.write("values.yaml", values))
		require.ErrorContains(t, s.tryPolicy(cluster.Client, "ExpiryPolicy", doomedConfigMaps, "schedule: never"), "denied the request", "the old process is still trusted")
		require.NoError(t, s.lapse.Stop())
		s.startRendered("lapse")
		s.awaitWebhook()
	}

	upgrade("presets: {namespaces: true}")
	holder, empty := s.apply(namespaceManifest("holder")), s.apply(namespaceManifest("empty"))
	claim := s.apply(manifest("v1", "PersistentVolumeClaim", "data", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}", in(holder), protected))
	s.patch(holder, expired)
	s.patch(empty, expired)
	s.requireKept(holder, "ProtectedDependent")
	s.awaitAudit(empty, "deleted", "Expired")
	assert.Empty(t, s.complaints())

	sh.must("kubectl -n lapse annotate configmap/lapse lapse.dev/paused=true")
	upgrade(`{presets: {podsAndJobs: true, configMaps: true}, maxDeletes: 1000000, deleteRate: 50.5, protect: {owners: [StatefulSet.apps], selectors: [
  {matchLabels: {keep: "true", team: a}}, {matchExpressions: [{key: tier, operator: In, values: [prod, live]}, {key: example.com/old, operator: DoesNotExist}]}]}}`)
	s.patch(unreachable, expired)
	s.requireKept(unreachable, "Paused")
	sh.must("kubectl -n lapse annotate configmap/lapse lapse.dev/paused-")
	policy := s.policy("doomed", doomedConfigMaps, atOnce)
	s.requireDeleted(unreachable, s.configMap("matched", doomed),
		s.configMap("half-selected", `labels: {cleanup.kyverno.io/ttl: "0", keep: "true", tier: prod, example.com/old: x}`))
	selected := s.configMap("selected", `labels: {cleanup.kyverno.io/ttl: "0", tier: live}`)
	s.requireKept(selected, "Protected")
	s.grantIn(s.namespace, "get", "configmaps")
	sh.must("kubectl -n lapse create rolebinding reader --role lapse:settings --serviceaccount accounts:" + s.namespace)
	s.awaitOutput(s.terminal().shell, "lapse explain cm/selected --as system:serviceaccount:accounts:"+s.namespace, "Protected: it matches --protect-selector")
	s.requireBackstop("lapse", `labels: {keep: "true", team: a}`, "labels: {tier: prod}")

	require.NoError(t, s.lapse.Stop())
	sh.must("helm uninstall lapse -n lapse")
	assert.Empty(t, sh.must("kubectl get "+installed+" -A -l app.kubernetes.io/name=lapse -o name | sed /unknown/d")) // an empty list of 1.30 has no items
	s.requirePresent(policy, selected, holder, claim)
}

func TestTheNamespaceOnlyChartWorksWithRolesInTwoNamespaces(t *testing.T) {
	s, sh := chartScene(t)
	other, outside := s.apply(namespaceManifest("other")), s.apply(namespaceManifest("outside"))
	helm := fmt.Sprintf("helm upgrade --install cleaner %s -n tools --create-namespace --set namespaceOnly=true --set 'scope.namespaces={%s,other}'", chart, s.namespace)
	sh.must(helm)
	s.pod("unreachable", in(other))
	s.awaitOutput(sh, "kubectl label --dry-run=server pod/unreachable cleanup.kyverno.io/ttl=0 -n other", "lapse has no right to delete pods")
	sh.must(helm + " --set presets.configMaps=true")
	assert.Empty(t, sh.must("kubectl get clusterroles,clusterrolebindings,validatingwebhookconfigurations -l app.kubernetes.io/name=lapse -o name"))
	s.startRendered("tools")

	untouched := s.configMap("due", in(outside), expired)
	policy := s.policy("doomed", doomedConfigMaps, atOnce)
	s.requireDeleted(s.configMap("due", expired), s.configMap("due", in(other), expired), s.configMap("matched", doomed))
	s.awaitReason(policy, "Active")
	s.patch(other, protected)
	covered := s.configMap("covered", in(other), ttl("2s"))
	s.requireKept(covered, "Protected")
	assert.Empty(t, s.complaints())
	s.requireBackstop("tools")
	assert.NotContains(t, sh.must("kubectl label configmap/due cleanup.kyverno.io/ttl=30 --overwrite -n outside"), "Warning")
	assert.NotContains(t, sh.must("kubectl label configmap/covered cleanup.kyverno.io/ttl=0 --overwrite -n other"), "Warning")
	s.grantIn("other", "get,patch", "namespaces")
	refusal, _ := sh.try("kubectl label namespace/other lapse.dev/protect- --as system:serviceaccount:accounts:" + s.namespace)
	assert.Contains(t, refusal, "it takes the right to delete namespaces")

	require.NoError(t, s.lapse.Stop())
	sh.must("helm uninstall cleaner -n tools")
	assert.Empty(t, sh.must("kubectl get "+installed+" -A -l app.kubernetes.io/name=lapse -o name | sed /unknown/d")) // an empty list of 1.30 has no items
	s.requirePresent(policy, covered, untouched)
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	needs(t, "helm")
	sh := parallelScene(t).newShell()
	for values, want := range map[string]string{
		"presets: {pods: true}":           "'pods' not allowed",
		"dryRun: 'false'":                 "/dryRun",
		"workers: 0":                      "/workers",
		"protect: {namespaces: [prod-*]}": "/protect/namespaces",
		"protect: {selectors: [{}]}":      "/protect/selectors",
		`protect: {selectors: [{matchLabels: {a: "' || '"}}]}`: "/protect/selectors",
		"archive: {secrets: true}":                             "nothing would be archived",
		"archive: {url: /tmp}":                                 "/archive/url",
		"archive: {url: s3://a, existingClaim: b}":             "set one",
		"warnBefore: '30'":                                     "/warnBefore",
		"scope: {shard: 3/2}":                                  "as in 2/3",
		"scope: {namespaces: [lapse]}":                         "deletes nothing in its own namespace",
		"namespaceOnly: true":                                  "needs scope.namespaces",
		"{namespaceOnly: true, scope: {namespaces: [ci]}, presets: {namespaces: true}}": "needs a ClusterRole",
	} {
		output, err := sh.try("helm template lapse " + chart + " -n lapse -f " + sh.write("values.yaml", values))
		require.Error(t, err, values)
		assert.Contains(t, output, want, values)
	}
}

func TestTheChartPassesOnWarningsNotificationsAndTheArchive(t *testing.T) {
	needs(t, "helm")
	s := parallelScene(t)
	sh := s.newShell()
	pod := func(values string) corev1.PodSpec {
		rendered := sh.must("helm template lapse " + chart + " -s templates/deployment.yaml -n " + s.namespace + " -f " + sh.write("values.yaml", values))
		var deployment appsv1.Deployment
		documents := strings.Split(rendered, "\n---\n")
		require.NoError(t, yaml.UnmarshalStrict([]byte(documents[len(documents)-1]), &deployment))
		require.NoError(t, cluster.Client.Create(t.Context(), deployment.DeepCopy(), client.DryRunAll))
		return deployment.Spec.Template.Spec
	}
	bucket := pod(`{warnBefore: 1d, notify: {secretName: hook}, archive: {url: "s3://a/b?region=c&use_path_style=true", credentialsSecret: keys, secrets: true, retention: never}}`).Containers[0]
	assert.Subset(t, bucket.Args, []string{"--warn-before=1d", "--archive=s3://a/b?region=c&use_path_style=true", "--archive-secrets", "--archive-retention=never"})
	assert.Equal(t, []string{"LAPSE_NOTIFY_URL", "hook", "keys"}, []string{bucket.Env[1].Name, bucket.Env[1].ValueFrom.SecretKeyRef.Name, bucket.EnvFrom[0].SecretRef.Name})
	volume := pod("{notify: {url: https://hooks.example.com/a}, archive: {existingClaim: kept}}")
	assert.Contains(t, volume.Containers[0].Args, "--archive="+volume.Containers[0].VolumeMounts[0].MountPath)
	assert.Equal(t, []string{"kept", "https://hooks.example.com/a"}, []string{volume.Volumes[0].PersistentVolumeClaim.ClaimName, volume.Containers[0].Env[1].Value})
	assert.Equal(t, volume.SecurityContext.RunAsUser, volume.SecurityContext.FSGroup)
}

func TestTwoReleasesShareNoObject(t *testing.T) {
	needs(t, "helm")
	sh := parallelScene(t).newShell()
	var names []string
	for i, home := range []string{"lapse", "second"} {
		rendered := sh.must(fmt.Sprintf("helm template lapse %s -n %s --set presets.configMaps=true,scope.shard=%d/2", chart, home, i+1))
		assert.Contains(t, rendered, fmt.Sprintf("--shard=%d/2", i+1))
		for document := range strings.SplitSeq(strings.TrimPrefix(rendered, "---\n"), "\n---\n") {
			var o metav1.PartialObjectMetadata
			require.NoError(t, yaml.Unmarshal([]byte(document), &o))
			names = append(names, o.Kind+" "+o.Namespace+"/"+o.Name)
		}
	}
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(names))), len(names))
}
