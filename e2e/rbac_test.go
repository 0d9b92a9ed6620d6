package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers"
)

func rulesOf(role rbacv1.ClusterRole) (rules []string) {
	for _, rule := range role.Rules {
		rules = append(rules, strings.Join(rule.Verbs, ",")+" "+rule.APIGroups[0]+"/"+strings.Join(rule.Resources, ","))
	}
	return rules
}

func TestThePrintedRoleIsAllThatAPolicyOrALabelNeeds(t *testing.T) {
	s := newBareScene(t).withKyverno()
	s.removeAtEnd(s.definition("rbac.example.com", "Namespaced"))
	user := s.terminal()
	policy := s.cleanupPolicy("lookup", everySecond, cleanupDoomed, all(`{key: "{{ pods }}", operator: Equals, value: 0}`),
		`context: [{name: pods, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/pods", jmesPath: "length(items)"}}]`)
	saved, err := policy.MarshalJSON()
	require.NoError(t, err)
	command := "lapse rbac widgets.rbac.example.com -f " + user.write("policy.json", strings.Replace(string(saved), "* * * * * * *", "* * * * *", 1))
	assert.Equal(t, []string{"list,watch,delete /configmaps", "list /pods", "get,list,watch,delete rbac.example.com/widgets"},
		rulesOf(decode[rbacv1.ClusterRole](user, command+" -o json")))
	s.removeAtEnd(s.apply(user.must(command)))
	s.installManifest()
	s.awaitInstalledRight("delete", "configmaps")
	s.startInstalled()
	s.requireDeleted(s.configMap("matched", doomed), s.apply(manifest("rbac.example.com/v1", "Widget", "labelled", "", expired)))
}

func TestRBACKnowsEachOfKubernetesOwnResourcesWithNoCluster(t *testing.T) {
	user := parallelScene(t).terminal("KUBECONFIG=/dev/null")
	served, err := informers.Discover(t.Context(), cluster.Admin())
	require.NoError(t, err)
	var spellings, want, got []string
	for _, resource := range slices.DeleteFunc(served, func(r *decide.Resource) bool { return r.IsReleases() || strings.HasSuffix(r.Group, "example.com") }) {
		spellings, want = append(spellings, resource.Kind+"."+resource.Version+"."+resource.Group), append(want, resource.String())
		spellings[len(spellings)-1] = strings.TrimSuffix(spellings[len(spellings)-1], ".")
		spellings = append(spellings, resource.Aliases...)
	}
	for _, rule := range decode[rbacv1.ClusterRole](user, "lapse rbac -o json "+strings.Join(spellings, " ")).Rules {
		for _, resource := range rule.Resources {
			got = append(got, strings.TrimSuffix(resource+"."+rule.APIGroups[0], "."))
		}
	}
	if !since(t, 33) {
		want = append(want, "ipaddresses.networking.k8s.io") // they go with Services
	}
	assert.ElementsMatch(t, want, got)
	assert.Contains(t, user.refused("lapse rbac widgets"), "is not one of Kubernetes' own resources, and the cluster cannot be asked")
	assert.Contains(t, user.refused("lapse rbac"), "name resources")
}

func TestThePrintedRoleSeesWhatGoesAlongOrSaysHowTo(t *testing.T) {
	user := parallelScene(t).terminal("KUBECONFIG=/dev/null")
	assert.Equal(t, []string{"get,list,watch,delete /persistentvolumeclaims", "list,watch /persistentvolumes"}, rulesOf(decode[rbacv1.ClusterRole](user, "lapse rbac pvc -o json")))
	assert.Contains(t, user.must("lapse rbac namespaces"), "presets.readEverything")
	assert.Contains(t, user.must("lapse rbac sa"), "presets.readSecrets")
	assert.NotContains(t, user.must("lapse rbac sa secrets"), "Note")
}
