package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// wholeClusterScene has the manifest's lapse, with no right to delete and no scope.
func wholeClusterScene(t *testing.T) *scene {
	t.Helper()
	ownCluster(t)
	s := newBareScene(t)
	s.scope = nil
	s.applyFiles("../deploy/crds/kyverno/*.yaml")
	s.startInstalled()
	return s
}

// role binds the manifest's lapse in the scene's namespace.
func (s *scene) role(rules ...string) object {
	s.Helper()
	name := unique("role")
	role := s.apply(manifest("rbac.authorization.k8s.io/v1", "Role", name, "rules: ["+strings.Join(rules, ", ")+"]"))
	s.apply(manifest("rbac.authorization.k8s.io/v1", "RoleBinding", name,
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "+name+"}, subjects: [{kind: ServiceAccount, name: lapse, namespace: lapse}]"))
	return role
}

func coreRule(resource, verbs string, names ...string) string {
	return fmt.Sprintf(`{apiGroups: [""], resources: [%s], verbs: [%s], resourceNames: [%s]}`, resource, verbs, strings.Join(names, ", "))
}

// admit applies a policy as soon as the webhook takes it.
func (s *scene) admit(kind, name string, fields ...string) object {
	s.Helper()
	s.until("the webhook takes "+name, func() bool { return s.tryPolicy(cluster.Client, kind, fields...) == nil })
	return s.apply(manifest(versionOf(kind), kind, name, spec(fields...)))
}

func TestRightsCountAsPeopleGrantThem(t *testing.T) {
	installed := wholeClusterScene(t)
	tenant := func(t *testing.T) *scene {
		s := newBareScene(t)
		s.lapse = installed.lapse
		return s
	}
	t.Run("any role of the namespace counts when a protection is written", func(t *testing.T) {
		s := tenant(t)
		hidden := manifest("v1", "Secret", "hidden", "", ownedBy(s.configMap("middle", ownedBy(s.configMap("top")))), protected)
		require.NoError(t, s.tryCreate(cluster.Client, hidden))
		s.role(coreRule("configmaps", "list, watch"), coreRule("configmaps", "get, delete", "top"))
		s.until("admission knows the binding", func() bool { return s.tryCreate(cluster.Client, hidden) != nil })
		require.ErrorContains(t, s.tryCreate(cluster.Client, hidden), "no right to list secrets")
		require.NoError(t, s.tryCreate(cluster.Client, manifest("v1", "Secret", "alone", "", protected)))
	})
	t.Run("a Role serves its namespace's policies and guards, and no label", func(t *testing.T) {
		s, neighbour := tenant(t), tenant(t)
		goes, both, labelled := s.configMap("goes", doomed), s.configMap("both", `labels: {class: doomed, cleanup.kyverno.io/ttl: "0"}`), s.configMap("labelled", expired)
		kept, owner, elsewhere := s.configMap("kept", `labels: {class: doomed, lapse.dev/protect: "true"}`), s.configMap("owner", doomed), neighbour.configMap("elsewhere", doomed)
		s.secret("dependent", ownedBy(owner), protected)
		role := s.role(coreRule("configmaps", deleting), coreRule("secrets", "list"))
		policy := s.admit("ExpiryPolicy", "sweep", doomedConfigMaps, atOnce)
		s.requireDeleted(goes, both)
		s.requireKept(kept, "Protected")
		s.requireKept(owner, "ProtectedDependent")
		s.requireKept(labelled, "Forbidden")
		require.ErrorContains(t, neighbour.tryPolicy(cluster.Client, "ExpiryPolicy", doomedConfigMaps, atOnce), "kind: RoleBinding")
		require.ErrorContains(t, s.tryPolicy(cluster.Client, "ClusterExpiryPolicy", doomedConfigMaps, atOnce), "kind: ClusterRole")
		assert.Zero(t, s.metric("lapse_resource_uncovered"), "what a tenant grants raises no alert")

		user := s.terminal()
		s.awaitOutput(user.shell, "lapse explain cm/owner", "ProtectedDependent")
		assert.Equal(t, "Forbidden", decode[explanation](user, "lapse explain cm/labelled -o json").Reason)
		assertAnswer(t, s.tryCreate(cluster.Client, manifest("v1", "PodTemplate", "unseen", "template: {spec: {"+containers+"}}", ownedBy(owner), protected)), "no right to list podtemplates", "")
		s.remove(role)
		assert.Contains(t, s.awaitReason(policy, "Forbidden"), "with a Role there")
		s.requirePresent(elsewhere, labelled)
	})
	for name, test := range map[string]struct {
		kind          string
		fields, rules []string
	}{
		"delete by name": {"ExpiryPolicy", []string{"match: {resources: [secrets], names: [one, two]}", atOnce}, []string{coreRule("secrets", "list, watch"), coreRule("secrets", "get, delete", "one", "two")}},
		"list by name": {"NamespacedDeletingPolicy", []string{everySecond, `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], resourceNames: [one, two]}]}`},
			[]string{coreRule("secrets", "list, delete", "one", "two")}},
	} {
		t.Run(name, func(t *testing.T) {
			s := tenant(t)
			one, two, third := s.secret("one"), s.secret("two", protected), s.secret("third", expired)
			s.role(test.rules...)
			policy := s.admit(test.kind, "named", test.fields...)
			s.requireDeleted(one)
			s.requireKept(two, "Protected")
			s.awaitReason(policy, "Active")
			s.requirePresent(third)
		})
	}
	t.Run("the advice for names is by name", func(t *testing.T) {
		s := tenant(t)
		named := []string{everyMinute, "match: {any: [{resources: {kinds: [Secret], names: [one], namespaces: [" + s.namespace + "]}}]}"}
		s.kyvernoRole("list, watch", "secrets")
		s.awaitInstalledRight("list", "secrets")
		refusal := s.tryPolicy(cluster.Client, "ClusterCleanupPolicy", named...)
		require.ErrorContains(t, refusal, `lapse cannot delete secrets named ["one"]`)
		assert.Equal(t, []any{map[string]any{"apiGroups": []any{""}, "resources": []any{"secrets"}, "resourceNames": []any{"one"}, "verbs": []any{"delete"}}}, s.printedRole(refusal).Object["rules"])
		one, other := s.secret("one"), s.secret("other")
		require.NoError(t, cluster.AwaitRight(t.Context(), "lapse", "lapse", authorizationv1.ResourceAttributes{Verb: "delete", Resource: "secrets", Name: "one"}))
		require.ErrorContains(t, s.tryPolicy(cluster.Client, "ClusterCleanupPolicy", everyMinute, strings.Replace(named[1], "[one]", `[one, "o*"]`, 1)), "lapse cannot delete secrets.")
		s.removeAtEnd(s.admit("ClusterCleanupPolicy", "one", named...))

		s.grant("create", "clustercleanuppolicies.kyverno.io")
		author, err := client.New(s.credentials, client.Options{})
		require.NoError(t, err)
		s.printedRole(s.tryPolicy(author, "ClusterCleanupPolicy", named...))
		s.until("a right by name is enough for the author", func() bool { return s.tryPolicy(author, "ClusterCleanupPolicy", named...) == nil })
		s.requireDeleted(one)
		s.requirePresent(other)
	})
	t.Run("a deleting policy may come before its role", func(t *testing.T) {
		s := tenant(t)
		author, heard := s.listeningClient(cluster.Admin())
		require.NoError(t, s.tryPolicy(author, "NamespacedDeletingPolicy", everySecond, deleteDoomed))
		assert.Contains(t, fmt.Sprint(heard), "so the policy waits until you grant that with a Role there")
		o, policy := s.configMap("due", doomed), s.deletingPolicy("early", everySecond, deleteDoomed)
		s.awaitReason(policy, "Forbidden")
		s.role(coreRule("configmaps", "list, delete"))
		s.requireDeleted(o)

		s.grant("create", "namespaceddeletingpolicies.policies.kyverno.io")
		stranger, err := client.New(s.credentials, client.Options{})
		require.NoError(t, err)
		require.ErrorContains(t, s.tryPolicy(stranger, "NamespacedDeletingPolicy", everySecond, deleteDoomed), "only what its author can")
	})
	t.Run("what can never work is said at once", func(t *testing.T) {
		s := tenant(t)
		s.kyvernoRole(deleting, "persistentvolumes", "podtemplates")
		s.awaitInstalledRight("delete", "persistentvolumes")
		for want, fields := range map[string][]string{
			"--protect-resources": {everyMinute, "match: {any: [{resources: {kinds: [PersistentVolume]}}]}"},
			"write target":        {everyMinute, "match: {any: [{resources: {kinds: [PodTemplate]}}]}", all(`{key: "{{ request.object.metadata.namespace }}", operator: NotEquals, value: prod}`)},
		} {
			author, heard := s.listeningClient(cluster.Admin())
			require.NoError(t, s.tryPolicy(author, "ClusterCleanupPolicy", fields...))
			assert.Contains(t, fmt.Sprint(heard), want)
			assert.Contains(t, s.awaitReason(s.removeAtEnd(s.admit("ClusterCleanupPolicy", unique("idle"), fields...)), "Active"), want)
		}
	})
}

func TestATenantsNewRightToListIsNoticedBeforeADeletion(t *testing.T) {
	s := newScene(t).withPolicies("expirypolicies")
	s.scope = nil
	s.grantIn(s.namespace, deleting, "configmaps")
	s.start("--discovery-interval=1h")
	s.awaitReason(s.removeAtEnd(s.policy("sweep", doomedConfigMaps, atOnce)), "Active")
	top := s.configMap("top")
	s.secret("kept", ownedBy(top), protected)
	time.Sleep(2 * time.Second) // the reviews that the policy has caused are then over
	s.grantIn(s.namespace, reading, "secrets")
	s.patch(top, doomed)
	s.requireKept(top, "ProtectedDependent")
}

func TestRBACPrintsNamesAndARoleWhereThoseWillDo(t *testing.T) {
	user := offlineTerminal(t)
	command := "lapse rbac -f " + user.write("policy.yaml", "---\n"+manifest(policyVersion, "ExpiryPolicy", "one", spec("match: {resources: [secrets], names: [one]}", atOnce), "namespace: ci"))
	role := decode[rbacv1.ClusterRole](user, command+" -o json")
	assert.Equal(t, []string{"list,watch /secrets", "get,delete /secrets"}, rulesOf(role))
	assert.Equal(t, []string{"one"}, role.Rules[1].ResourceNames)
	assert.Contains(t, user.must(command), `a Role in "ci" would do`)
	assert.Regexp(t, `(?s)kind: Role\n.*namespace: ci.*kind: RoleBinding.*name: lapse\n +namespace: tools`, user.must(command+" --role --lapse-namespace tools"))
	assert.Contains(t, user.refused(command+" jobs --role"), "need a ClusterRole")
}

func TestTheChartTakesTheWebhooksPortAndTheFormatOfPosts(t *testing.T) {
	needs(t, "helm")
	user := offlineTerminal(t)
	rendered := user.must("helm template lapse " + chart + " --kube-version 1.30.0 --set webhook.port=10250,notify.format=teams")
	for _, want := range []string{"--webhook-bind-address=:10250", "{name: webhook, containerPort: 10250}", "targetPort: webhook", "--notify-format=teams"} {
		assert.Contains(t, rendered, want)
	}
	assert.Contains(t, user.refused("helm template lapse "+chart+" --kube-version 1.30.0 --set webhook.port=8080"), "port")
}
