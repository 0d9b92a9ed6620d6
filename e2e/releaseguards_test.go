package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/helm"
)

func TestAGuardOnOneMemberKeepsTheWholeRelease(t *testing.T) {
	r := parallelReleases(t, chartWorkloads()...)
	r.deploy("guarded", dueAtOnce)
	r.deploy("owner", dueAtOnce)
	r.deploy("shared", "--set workloads=true"+dueAtOnce)
	member := r.named("secret", "guarded-login")
	r.patch(member, protected)
	dependent := r.configMap("dependent", protected, ownedBy(r.named("secret", "owner-login")))
	user := r.apply(manifest("v1", "Pod", "outsider", "spec: {"+containers+", volumes: [{name: a, persistentVolumeClaim: {claimName: shared-uploads}}]}"))
	r.start()
	for name, want := range map[string][2]string{"guarded": {"Protected", "guarded-login"}, "owner": {"ProtectedDependent", "dependent"}, "shared": {"InUse", "outsider"}} {
		assert.Contains(t, r.requireWhole(name, want[0]), want[1])
		explained := r.explain(name)
		assert.Equal(t, want[0], explained.Reason)
		assert.Contains(t, explained.Detail, want[1])
	}
	assert.Contains(t, r.sh.must("lapse plan"), "0 to delete, 3 kept")
	assert.Regexp(t, "goes now with .*guarded", r.sh.must("lapse unprotect secret/guarded-login --dry-run"))
	r.patch(member, unprotected)
	r.patch(dependent, unprotected)
	r.remove(user)
	for _, name := range []string{"guarded", "owner", "shared"} {
		r.requireGone(name)
	}
}

func TestWhatIsNotAReleasesToTakeStaysBehind(t *testing.T) {
	r := parallelReleases(t, "serviceaccounts")
	kind := r.ownGadgets("Namespaced")
	configMap := func(name string, metadata ...string) string {
		return manifest("v1", "ConfigMap", name, "", metadata...)
	}
	r.deploy("pr", dueAtOnce, configMap("taken"), configMap("annotated"), configMap("missing"), configMap("odd", annotation(helm.ResourcePolicyKey, "whatever")),
		configMap("held", "finalizers: [example.com/hold]"), manifest("v1", "ServiceAccount", "flagged", ""), manifest(kind.group+"/v1", "Gadget", "unserved", ""),
		"{apiVersion: v1, kind: List, items: ["+configMap("listed")+"]}")
	r.deploy("heir", "--take-ownership", configMap("taken"))
	r.sh.must("kubectl annotate configmap/annotated helm.sh/resource-policy=keep; kubectl delete configmap missing held --wait=false")
	r.remove(kind.definition)
	r.start("--protect-resources=serviceaccounts")
	detail := r.requireGone("pr").Detail
	for _, name := range []string{"taken", "annotated", "odd", "flagged"} {
		assert.Contains(t, detail, r.namespace+"/"+name)
	}
	assert.ElementsMatch(t, []string{"configmaps/listed", "configmaps/pr-settings", "secrets/pr-login", "secrets/sh.helm.release.v1.pr.v1"}, r.deletedOf("pr"))
	assert.Equal(t, []string{"ConfigMap/annotated", "ConfigMap/heir-settings", "ConfigMap/odd", "ConfigMap/taken", "ServiceAccount/flagged"}, r.contents(r.namespace, "configmaps,serviceaccounts"))
}

func TestAMissingRightOrARefusalOnOneMemberDeletesNothing(t *testing.T) {
	r := parallelReleases(t)
	r.grant(reading, "serviceaccounts")
	r.deploy("unread", dueAtOnce, manifest("policy/v1", "PodDisruptionBudget", "budget", "spec: {minAvailable: 1}"))
	r.deploy("undeletable", dueAtOnce, manifest("v1", "ServiceAccount", "account", ""))
	r.deploy("refused", dueAtOnce)
	name := unique("refusal")
	r.removeAtEnd(r.apply(manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", name, fmt.Sprintf(
		`spec: {matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [DELETE]}]},
		validations: [{expression: "request.namespace != '%s' || request.name != 'refused-login'", message: not this one}]}`, r.namespace))))
	binding := r.apply(manifest("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", name, "spec: {validationActions: [Deny], policyName: "+name+"}"))
	r.awaitOutput(r.sh.shell, "kubectl delete secret/refused-login --dry-run=server", "not this one")
	before := r.settings()
	r.start("--discovery-interval=2s")
	assert.Contains(t, r.requireWhole("unread", "Forbidden"), "lapse cannot get and delete poddisruptionbudgets.policy")
	assert.Contains(t, r.requireWhole("undeletable", "Forbidden"), "lapse cannot delete serviceaccounts")
	assert.Contains(t, r.awaitRelease("refused", "failed", "Forbidden").Detail, "not this one")
	assert.Equal(t, before, r.settings())

	r.remove(binding)
	r.grant("get,delete", "serviceaccounts", "poddisruptionbudgets.policy")
	for _, name := range []string{"unread", "undeletable", "refused"} {
		r.requireGone(name)
	}
}

func TestAReleaseWithDeleteHooksOrOfFluxStays(t *testing.T) {
	r := parallelReleases(t)
	r.withPolicies(v1alpha1.ExpiryPolicies)
	hook := func(event string) string {
		return manifest("v1", "ConfigMap", "hook", "", annotation("helm.sh/hook", event))
	}
	names := []string{"by-label", "by-annotation", "by-policy"}
	for i, name := range names {
		r.deploy(name, dueAtOnce, hook([]string{"pre-delete", "test,post-delete"}[i%2]))
	}
	r.deploy("tested", dueAtOnce, hook("test"))
	r.deploy("flux", dueAtOnce, manifest("v1", "ConfigMap", "rendered", "", "labels: {helm.toolkit.fluxcd.io/name: flux}"))
	r.start()
	r.requireGone("tested")
	for _, name := range names {
		assert.Contains(t, r.requireWhole(name, "DeleteHooks"), "ConfigMap/hook")
	}
	r.deploy("by-label", "--reuse-values --labels lapse.dev/skip-hooks=true")
	r.patch(r.named("secret", "sh.helm.release.v1.by-annotation.v1"), annotation(helm.SkipHooksKey, "true"))
	r.policy("hookless", "match: {resources: [releases.helm.sh], names: [by-policy, flux]}", atOnce, "skipHooks: true")
	for _, name := range names {
		r.requireGone(name)
	}
	assert.Contains(t, r.requireWhole("flux", "ForeignOwner"), "Flux")
	assert.NotContains(t, r.settings(), "ConfigMap/hook")
}

func TestAReleaseStaysOnceAGitOpsToolHasAdoptedAMember(t *testing.T) {
	r := parallelReleases(t)
	adoptions := map[string][2]string{
		"tracked": {"Argo CD", "annotate configmap/tracked-settings argocd.argoproj.io/tracking-id=shop:/ConfigMap:shop/tracked-settings"},
		"written": {"Argo CD", "label configmap/written-settings app.kubernetes.io/instance=shop --field-manager=argocd-controller"},
		"applied": {"Flux", "label configmap/applied-settings kustomize.toolkit.fluxcd.io/name=shop"},
	}
	for name, adoption := range adoptions {
		r.deploy(name, dueAtOnce)
		r.sh.must("kubectl " + adoption[1])
	}
	r.start()
	for name, adoption := range adoptions {
		assert.Contains(t, r.requireWhole(name, "ForeignOwner"), name+"-settings is now managed by "+adoption[0])
	}
}

func TestAForgedOrOversizedRecordGainsNothing(t *testing.T) {
	const roles, clusterRoles = "roles.rbac.authorization.k8s.io", "clusterroles.rbac.authorization.k8s.io"
	r := releaseScene(t, roles, clusterRoles)
	r.withPolicies(v1alpha1.ExpiryPolicies, v1alpha1.ClusterExpiryPolicies)
	r.scope = nil
	kind, other := r.ownGadgets("Namespaced"), r.apply(namespaceManifest(unique("other")))
	r.grant(deleting, kind.resource)
	forgeFor := func(name string, victims ...object) {
		var documents []string
		for _, victim := range victims {
			documents = append(documents, manifest(victim.GetAPIVersion(), victim.GetKind(), victim.GetName(), "", fmt.Sprintf("namespace: %q", victim.GetNamespace())))
		}
		r.forge(name, map[string]any{"manifest": strings.Join(documents, "\n---\n")})
	}
	strangers := []object{r.configMap("plain"), r.configMap("anothers", memberOf(r.namespace, "another")), r.secret("namesake", in(other), memberOf(other.GetName(), "strangers"))}
	forgeFor("strangers", strangers...)
	beyond := map[string]object{
		"far":     r.configMap("far", in(other), memberOf(r.namespace, "far")),
		"role":    r.apply(manifest("rbac.authorization.k8s.io/v1", "Role", "role", "", memberOf(r.namespace, "role"))),
		"cluster": r.removeAtEnd(r.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", unique("role"), "", memberOf(r.namespace, "cluster")))),
		"custom":  kind.create("custom", memberOf(r.namespace, "custom")),
	}
	for name, member := range beyond {
		forgeFor(name, member)
	}
	r.forge("oversized", map[string]any{"config": strings.Repeat("x", 200<<20)})
	r.forge("crowded", map[string]any{"manifest": "[" + strings.Repeat("a,", 1_000_000) + "]"})
	r.forge("broken", map[string]any{"manifest": "kind: [" + password})
	r.policy("tenant", "match: {resources: [releases.helm.sh]}", atOnce)
	r.start("--resources=releases.helm.sh")

	assert.NotContains(t, r.requireGone("strangers").Detail, other.GetName())
	r.requirePresent(strangers...)
	for name, member := range beyond {
		assert.Contains(t, r.requireWhole(name, "Forbidden"), "only a ClusterExpiryPolicy")
		r.requirePresent(member)
	}
	assert.Contains(t, r.requireWhole("oversized", "Unknown"), "unpacks to more than 32 MiB")
	assert.Contains(t, r.requireWhole("crowded", "Unknown"), "too large")
	assert.NotContains(t, r.requireWhole("broken", "Unknown"), password)

	r.clusterPolicy(unique("releases"), "match: {resources: [releases.helm.sh], namespaces: ["+r.namespace+"]}", atOnce)
	for name, member := range beyond {
		r.requireGone(name)
		r.awaitGone(member)
	}
	r.requirePresent(strangers...)
}

func TestTheStockRoleEditMayDeleteWhatLapseTakesItTo(t *testing.T) {
	t.Parallel()
	s := newBareScene(t)
	s.until("the role is aggregated", func() bool {
		role, err := cluster.Clientset.RbacV1().ClusterRoles().Get(t.Context(), "edit", metav1.GetOptions{})
		require.NoError(t, err)
		for _, resource := range helm.Editable() {
			if !slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
				return slices.Contains(rule.Verbs, "delete") && slices.Contains(rule.APIGroups, resource.Group) && slices.Contains(rule.Resources, resource.Resource)
			}) {
				return false
			}
		}
		return true
	})
}

func TestADryRunNamesTheReleasesThatWouldGoAndWritesNothing(t *testing.T) {
	r := parallelReleases(t)
	r.deploy("plain", dueAtOnce)
	r.deploy("hooked", dueAtOnce, manifest("v1", "ConfigMap", "hook", "", annotation("helm.sh/hook", "pre-delete")))
	r.throughProxy()
	r.start("--dry-run")
	r.awaitRelease("plain", "dry-run", "DryRun")
	r.requireWhole("hooked", "DeleteHooks")
	assert.Empty(t, r.proxy.seen(func(r request) bool { return r.verb == http.MethodDelete || sent(http.MethodPost, "/secrets")(r) }))
}

func TestAMemberIsNotTakenForGoneOnAProxysWord(t *testing.T) {
	r := parallelReleases(t)
	r.deploy("pr", dueAtOnce)
	heal := r.throughProxy().inject(sent(http.MethodGet, "/pr-login"), answer(http.StatusNotFound, ""))
	r.start()
	assert.Contains(t, r.requireWhole("pr", "Unknown"), "pr-login")
	heal()
	r.requireGone("pr")
	assert.Empty(t, r.settings())
}
