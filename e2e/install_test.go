package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func isWebhook(o object) bool { return strings.HasSuffix(o.GetKind(), "WebhookConfiguration") }

// installManifest applies deploy/install.yaml. Its admission rules bind the whole cluster, so the test must run alone.
func (s *scene) installManifest() []object {
	s.Helper()
	objects := s.applyFiles("../deploy/install.yaml")
	for _, o := range objects {
		if isWebhook(o) || o.GetKind() == "ValidatingAdmissionPolicyBinding" {
			s.removeAtEnd(o)
		}
	}
	// While these exist, a later test's lapse would find an install that it is no part of, or this one's stop.
	s.Cleanup(func() {
		for _, name := range []string{"lapse", "lapse-pause", "lapse-state", "lapse-clocks"} {
			err := cluster.Clientset.CoreV1().ConfigMaps("lapse").Delete(context.WithoutCancel(s.Context()), name, metav1.DeleteOptions{})
			require.NoError(s, client.IgnoreNotFound(err))
		}
	})
	return objects
}

func (s *scene) awaitInstalledRight(verb, resource string) {
	s.Helper()
	right := authorizationv1.ResourceAttributes{Verb: verb}
	right.Resource, right.Group, _ = strings.Cut(resource, ".")
	require.NoError(s, cluster.AwaitRight(s.Context(), "lapse", "lapse", right))
}

// startInstalled starts lapse as the manifest's ServiceAccount, with the manifest's webhook in force.
func (s *scene) startInstalled(flags ...string) {
	s.Helper()
	s.applyFiles("../deploy/crds/*.yaml")
	s.installManifest()
	s.awaitInstalledRight("watch", "namespaces")
	address, err := cluster.RedirectWebhook(s.Context())
	require.NoError(s, err)
	s.credentials, err = cluster.Credentials(s.Context(), "lapse", "lapse")
	require.NoError(s, err)
	s.environment = append(s.environment, "POD_NAMESPACE=lapse")
	s.start(append(flags, "--discovery-interval=1s", "--webhook-bind-address="+address)...)
	s.awaitWebhook()
}

func (s *scene) awaitWebhook() {
	s.Helper()
	s.until("the webhook answers", func() bool {
		err := s.tryPolicy(cluster.Client, "ExpiryPolicy", doomedConfigMaps, "schedule: never")
		return err != nil && strings.Contains(err.Error(), "denied the request")
	})
}

// tryPolicy asks the API server whether it would take the policy from the client.
func (s *scene) tryPolicy(author client.Client, kind string, fields ...string) error {
	s.Helper()
	return s.tryCreate(author, manifest(versionOf(kind), kind, "trial", spec(fields...)))
}

func TestTheManifestGrantsNoDeleteAndAggregatesOurRolesAndKyvernos(t *testing.T) {
	s := newBareScene(t)
	for _, o := range s.installManifest() {
		assert.Equal(t, "true", o.GetLabels()["lapse.dev/protect"], o.GetKind())
		if o.GetKind() == "Deployment" {
			// The Namespace enforces the restricted profile, so a Pod shows that the template meets it.
			s.awaitDependent(s.awaitDependent(o, "apps/v1", "ReplicaSet"), "v1", "Pod")
		}
	}
	s.startInstalled()
	s.awaitLog("no resource can expire yet")

	s.removeAllAtEnd(s.applyFiles("../deploy/chart/presets/pods-and-jobs.yaml")...)
	for resource, labels := range map[string]string{
		"configmaps": `rbac.kyverno.io/aggregate-to-cleanup-controller: "true"`,
		"secrets":    "app.kubernetes.io/component: cleanup-controller, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno",
	} {
		s.removeAllAtEnd(s.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", unique("kyverno"),
			`rules: [{apiGroups: [""], resources: [`+resource+`], verbs: [list, watch, delete]}]`, "labels: {"+labels+"}")))
	}
	s.requireDeleted(s.configMap("due", expired), s.secret("due", expired), s.apply(manifest("v1", "Pod", "due", "spec: {"+containers+"}", expired)))
}

// printedRole applies the manifest at the end of a refusal, and returns its role.
func (s *scene) printedRole(refusal error) object {
	s.Helper()
	start := strings.Index(refusal.Error(), "apiVersion:")
	require.Positive(s, start, refusal)
	return s.removeAtEnd(s.apply(refusal.Error()[start:]))
}

func TestTheWebhookRefusesWhatLapseCannotRunAndPrintsTheCure(t *testing.T) {
	s := newBareScene(t)
	s.startInstalled()
	const leases = "match: {resources: [Lease]}"
	require.ErrorContains(t, s.tryPolicy(cluster.Client, "ExpiryPolicy", leases, `schedule: "0 0 30 2 *"`), "no such date exists")
	require.ErrorContains(t, s.tryPolicy(cluster.Client, "ExpiryPolicy", "match: {resources: [nodes]}", atOnce), "nodes is cluster-scoped")
	refusal := s.tryPolicy(cluster.Client, "ExpiryPolicy", leases, atOnce)
	require.ErrorContains(t, refusal, "lapse cannot get, list, watch or delete leases.coordination.k8s.io")

	role := s.printedRole(refusal)
	require.Equal(t, "Role", role.GetKind())
	s.until("the Role is in force", func() bool { return s.tryPolicy(cluster.Client, "ExpiryPolicy", leases, atOnce) == nil })
	policy := s.policy("leases", leases, atOnce)
	s.requireDeleted(s.apply(manifest("coordination.k8s.io/v1", "Lease", "due", "")))

	// A policy that no longer passes can still be labelled and suspended, but not otherwise edited or resumed.
	s.remove(role)
	s.awaitReason(policy, "Forbidden")
	edit := func(patch string) error {
		return cluster.Client.Patch(t.Context(), policy, client.RawPatch(types.MergePatchType, []byte(patch)))
	}
	require.NoError(t, edit(`{"metadata": {"labels": {"team": "a"}}}`))
	require.ErrorContains(t, edit(`{"spec": {"suspend": true, "allowedOwners": ["*"]}}`), "lapse cannot")
	require.NoError(t, edit(`{"spec": {"suspend": true}}`))
	require.ErrorContains(t, edit(`{"spec": {"suspend": false}}`), "lapse cannot")
}

func TestAPolicyIsNoWayForItsAuthorToGainRights(t *testing.T) {
	s := newBareScene(t)
	other := s.otherNamespace().GetName()
	s.grant("create", "expirypolicies.lapse.dev", "clusterexpirypolicies.lapse.dev")
	author, err := client.New(s.credentials, client.Options{})
	require.NoError(t, err)
	s.removeAllAtEnd(s.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", unique("wide"),
		`rules: [{apiGroups: [""], resources: [configmaps, secrets, namespaces], verbs: [`+deleting+`]}]`, `labels: {lapse.dev/aggregate-to-controller: "true"}`)))
	s.startInstalled()
	s.awaitInstalledRight("delete", "secrets")

	refusal := s.tryPolicy(author, "ExpiryPolicy", doomedConfigMaps, atOnce)
	require.ErrorContains(t, refusal, fmt.Sprintf(`"system:serviceaccount:accounts:%s" cannot delete configmaps in %[1]q`, s.namespace))
	assert.Empty(t, s.printedRole(refusal).GetLabels(), "it must not aggregate to lapse")

	s.grantIn(s.namespace, "delete", "configmaps", "secrets", "namespaces")
	within := func(resource string, namespaces ...string) string {
		return fmt.Sprintf("match: {resources: [%s], namespaces: [%s]}", resource, strings.Join(namespaces, ","))
	}
	for name, test := range map[string]struct {
		kind    string
		fields  []string
		refusal string
	}{
		"own namespace":               {"ExpiryPolicy", []string{doomedConfigMaps}, ""},
		"own namespace, by name":      {"ClusterExpiryPolicy", []string{within("cm", s.namespace)}, ""},
		"whole cluster":               {"ClusterExpiryPolicy", []string{doomedConfigMaps}, "cannot delete configmaps, and"},
		"another namespace":           {"ClusterExpiryPolicy", []string{within("cm", s.namespace, other)}, `cannot delete configmaps in "` + other + `", and`},
		"a pattern":                   {"ClusterExpiryPolicy", []string{within("cm", s.namespace+"*")}, "cannot delete configmaps, and"},
		"the Namespace itself":        {"ClusterExpiryPolicy", []string{within("ns", s.namespace)}, "cannot delete namespaces, and"},
		"Secrets":                     {"ExpiryPolicy", []string{"match: {resources: [secrets]}"}, ""},
		"Secrets, by what is in them": {"ExpiryPolicy", []string{"match: {resources: [secrets]}", condition("has(object.data.key)")}, "cannot get secrets"},
	} {
		if err := s.tryPolicy(author, test.kind, append(test.fields, atOnce)...); test.refusal == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, test.refusal, name)
		}
	}
}

func TestTheWebhookIsTrustedAgainAfterARestartOrALostBundle(t *testing.T) {
	s := newBareScene(t)
	s.startInstalled()
	address := s.awaitLog("starting").Webhook
	s.lapse.Kill()
	require.ErrorContains(t, s.tryPolicy(cluster.Client, "ExpiryPolicy", doomedConfigMaps, atOnce), "failed calling webhook", "it fails closed")
	s.start("--webhook-bind-address=" + address)
	s.awaitWebhook()

	configurations := cluster.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := configurations.Patch(t.Context(), "lapse", types.JSONPatchType, []byte(`[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]`), metav1.PatchOptions{})
	require.NoError(t, err)
	s.until("the bundle is back", func() bool {
		configuration, err := configurations.Get(t.Context(), "lapse", metav1.GetOptions{})
		return err == nil && len(configuration.Webhooks[0].ClientConfig.CABundle) > 0
	})
	s.awaitWebhook()
}

func TestLapseIsNotReadyUntilItsWebhookIsTrusted(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start("--webhook-bind-address=127.0.0.1:0", "--webhook-configuration=missing")
	s.passTime(0)
	status, body := s.fetch("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, body, `"missing" does not have the webhook's certificate`)
}
