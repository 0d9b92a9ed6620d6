package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers"
)

func TestWithoutTheWebhookAPolicyIsStillNoWayToGainRights(t *testing.T) {
	r := newHelmRelease(t)
	r.applyFiles("../deploy/crds/kyverno/*.yaml")
	r.definition("chart.example.com", "Namespaced")
	r.set(fmt.Sprintf("{namespaceOnly: true, scope: {namespaces: [%s]}, presets: {podsAndJobs: true, configMaps: true}}", r.namespace))
	r.grant("create,patch", "expirypolicies.lapse.dev", "clusterexpirypolicies.lapse.dev", "cleanuppolicies.kyverno.io", "namespaceddeletingpolicies.policies.kyverno.io")
	r.grantIn(r.namespace, "get,delete", "configmaps")
	r.grantIn(r.namespace, "delete", "secrets", "jobs.batch", "widgets.chart.example.com", "networkpolicies.networking.k8s.io")
	r.grantIn(r.namespace, "list", "services", "deployments.apps")
	tenant, _ := r.listeningClient(r.credentials)

	own := func(resources string, more ...string) []string {
		return append([]string{"ExpiryPolicy", "match: {resources: [" + resources + "]}", atOnce}, more...)
	}
	cleanup := func(kinds string, more ...string) []string {
		return append([]string{"CleanupPolicy", everyMinute, "match: {any: [{resources: {kinds: [ConfigMap]}}, {resources: {kinds: [" + kinds + "]}}]}"}, more...)
	}
	rules := func(groups, resources string, more ...string) []string {
		return append([]string{"NamespacedDeletingPolicy", everyMinute,
			fmt.Sprintf("matchConstraints: {resourceRules: [{apiGroups: [%s], apiVersions: [v1], resources: [%s]}]}", groups, resources)}, more...)
	}
	apiCall := func(path string) []string {
		return cleanup("", fmt.Sprintf("context: [{name: a, variable: {value: 1}}, {name: b, apiCall: {urlPath: %q}}]", path), all("{key: '{{ b }}', operator: Equals, value: 1}"))
	}
	cel := func(expression string) []string { return rules("''", "configmaps", condition(expression)) }
	try := func(author client.Client, policy []string) error {
		return r.tryPolicy(author, policy[0], policy[1:]...)
	}
	r.until("the admission policy is in force", func() bool { return strings.Contains(fmt.Sprint(try(tenant, own("pods"))), "cannot delete pods,") })

	const here, anything = "/api/v1/namespaces/{{ request.namespace }}", "cannot get every resource in every API group"
	for _, test := range []struct {
		policy  []string
		refusal string
	}{
		{own("cm, ConfigMap, configmaps.v1, Job.batch, jobs.v1.batch, netpol, secrets, widgets.chart.example.com"), ""},
		{own("cm, po"), "cannot delete pods, and a policy can do only what its author can"},
		{own("Pod.v1"), "cannot delete pods,"},
		{own("deploy"), "cannot delete deployments.apps,"},
		{own("jobs.example.com"), "cannot delete jobs.example.com,"},
		{own("Widget"), "cannot delete widget in every API group, and a policy can do only what its author can: name a custom resource by its plural and group"},
		{own("cm", condition("has(object.data.key)")), ""},
		{own("secrets", condition("has(object.data.key)")), "cannot get secrets,"},
		{[]string{"ExpiryPolicy", "match: {resources: [Secret]}", "expire: {at: timestamp(object.data.until)}"}, "cannot get secrets,"},
		{own("cm", condition("has(namespaceObject.metadata.labels)")), "cannot get namespaces,"},

		{cleanup("v1/Secret, Job, batch/v1/Job, 'batch/*/Job', NetworkPolicy, chart.example.com/v1/Widget"), ""},
		{cleanup("Pod"), "cannot delete pods,"},
		{[]string{"CleanupPolicy", everyMinute, "match: {all: [{resources: {kinds: [v1/Pod]}}]}"}, "cannot delete pods,"},
		{cleanup("example.com/v1/Job"), "cannot delete jobs.example.com,"},
		{cleanup("Cm"), "cannot delete cms in every API group"},
		{cleanup("v1.Pod"), "cannot delete every resource"},
		{cleanup("Secret", all("{key: '{{ target.data.key }}', operator: Equals, value: a}")), "cannot get secrets,"},
		{apiCall(here + "/services?labelSelector=app={{ target.metadata.name }}"), ""},
		{apiCall("/apis/apps/v1/namespaces/" + r.namespace + "/deployments/"), ""},
		{apiCall(here + "/configmaps/{{ target.metadata.name }}"), ""},
		{apiCall(here + "/configmaps"), "cannot list configmaps,"},
		{apiCall(here + "/pods/web"), "cannot get pods,"},
		{apiCall(here), "cannot get namespaces,"},
		{apiCall(here + "/{{ target.data.resource }}"), anything},
		{apiCall(here + "/services{{ target.data.suffix }}"), anything},
		{apiCall("/api/v1/namespaces/{{ target.data.path }}/services"), anything},

		{rules("'', batch", "configmaps, jobs"), ""},
		{rules("'', batch", "jobs, pods"), "cannot delete pods,"},
		{rules("''", "secrets", condition("has(object.data.key)")), "cannot get secrets,"},
		{cel(`resource.List('apps/v1', "deployments").items.size() == 0 && resource.Get("v1", "configmaps", "a") == null`), ""},
		{cel(`resource.List('v1', 'services') != null && resource.get('v1', 'pods', 'web') != null`), "cannot get pods,"},
		{rules("''", "configmaps", `variables: [{name: a, expression: "resource.List('v1', 'pods')"}]`), "cannot list pods,"},
		{cel(`resource.List('v1', 'services' + object.data.suffix) != null`), anything},
		{cel(`[resource].all(r, r.List('v1', 'pods') != null)`), anything},
	} {
		about := strings.Join(test.policy, ", ")
		assertAnswer(t, try(tenant, test.policy), test.refusal, about)
		require.NoError(t, try(cluster.Client, test.policy), about)
	}

	// Whoever may edit a policy can stop it, and no more.
	policy := r.policy("pods", own("pods")[1:]...)
	for _, step := range []struct{ patch, refusal string }{
		{`{"metadata": {"labels": {"team": "a"}}}`, ""},
		{`{"spec": {"suspend": true, "allowedOwners": ["*"]}}`, "cannot delete pods"},
		{`{"spec": {"suspend": true}}`, ""},
		{`{"spec": {"suspend": false}}`, "cannot delete pods"},
		{`{"spec": {"suspend": null}}`, "cannot delete pods"},
		{`{"spec": {"dryRun": true}}`, ""},
		{`{"spec": {"dryRun": null}}`, "cannot delete pods"},
		{`{"metadata": {"annotations": {"lapse.dev/suspend": "true", "lapse.dev/dry-run": "true"}}}`, ""},
		{`{"metadata": {"annotations": {"lapse.dev/suspend": "false"}}}`, "cannot delete pods"},
		{`{"metadata": {"annotations": {"lapse.dev/dry-run": null}}}`, "cannot delete pods"},
	} {
		assertAnswer(t, tenant.Patch(t.Context(), policy, client.RawPatch(types.MergePatchType, []byte(step.patch))), step.refusal, step.patch)
	}

	// The chart knows each name of Kubernetes' own resources.
	served, err := informers.Discover(t.Context(), cluster.Admin())
	require.NoError(t, err)
	r.user.must("kubectl create role author --verb=create --resource=expirypolicies,cleanuppolicies; kubectl create rolebinding author --role=author --user=nobody --user=developer")
	r.awaitOutput(r.user.shell, "kubectl auth can-i create expirypolicies --as nobody", "yes")
	nobody := r.actingAs("nobody")
	for _, resource := range slices.DeleteFunc(served, func(r *decide.Resource) bool { return r.Custom || r.IsReleases() }) {
		for _, name := range append(resource.Aliases, resource.Kind, resource.String()) {
			require.ErrorContains(t, try(nobody, own(strconv.Quote(name))), "cannot delete "+resource.String()+",", name)
		}
		require.ErrorContains(t, try(nobody, []string{"CleanupPolicy", everyMinute, "match: {any: [{resources: {kinds: [" + resource.Kind + "]}}]}"}), "cannot delete "+resource.String()+",")
	}

	r.user.must("kubectl create rolebinding edit --clusterrole=edit --user=developer")
	r.awaitOutput(r.user.shell, "kubectl auth can-i delete pods --as developer", "yes")
	developer := r.actingAs("developer")
	const ten = "po, cm, secret, svc, pvc, deploy, sts, job, cj, ing"
	require.NoError(t, try(developer, own(ten, condition("has(object.spec)"))))
	require.ErrorContains(t, try(developer, own(ten+", quota", condition("has(object.spec)"))), "cannot delete resourcequotas")
	require.ErrorContains(t, try(developer, own(ten+", ds", condition("has(object.spec)"))), "more than can be checked, so split it")
	require.NoError(t, try(cluster.Client, own(ten+", ds", condition("has(object.spec)"))))

	r.set("{webhook: {enabled: false}}")
	wide := []string{"ClusterExpiryPolicy", doomedConfigMaps, atOnce}
	r.until("a cluster policy is checked", func() bool { return strings.Contains(fmt.Sprint(try(tenant, wide)), "cannot delete configmaps,") })
	r.grant("delete", "configmaps")
	require.NoError(t, try(tenant, wide))
}
