package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

func TestTheSchemaAndValidateAgreeThatEmptyIsNotEverything(t *testing.T) {
	const wide, namespaced = "ClusterExpiryPolicy", "ExpiryPolicy"
	const empty, needsAll = "is empty, which would match everything", "set match.all: true"
	s := policyScene(t)
	s.awaitServed(policyVersion, v1alpha1.ClusterExpiryPolicies)
	user := s.terminal()
	for _, test := range []struct{ kind, match, rest, refusal string }{
		{namespaced, "", atOnce, ""},
		{namespaced, `selector: {matchLabels: {environment: ""}}`, atOnce, ""},
		{namespaced, "selector: {matchExpressions: [{key: a, operator: Exists, values: []}]}", atOnce, ""},
		{namespaced, "", atOnce + ", exclude: [{selector: {}}, {names: [a]}]", ""},
		{namespaced, "selector: {}", atOnce, empty},
		{namespaced, "selector: null", atOnce, empty},
		{namespaced, "selector: {matchLabels: {}}", atOnce, empty},
		{namespaced, "selector: {matchLabels: null}", atOnce, empty},
		{namespaced, "selector: {matchLabels: {environment: null}}", atOnce, empty},
		{namespaced, "selector: {matchLabels: {environment: null, team: a}}", atOnce, empty},
		{namespaced, "selector: {matchExpressions: []}", atOnce, empty},
		{namespaced, "selector: {matchLabels: {team: a}, matchExpressions: []}", atOnce, empty},
		{namespaced, "selector: {matchLabels: null, matchExpressions: [{key: a, operator: Exists}]}", atOnce, empty},
		{namespaced, "names: null", atOnce, empty},
		{namespaced, "names: []", atOnce, "at least"},
		{wide, "all: true, selector: {}", atOnce, empty},
		{wide, "namespaceSelector: {}", atOnce, empty},
		{wide, "names: [a], namespaceSelector: null", atOnce, empty},
		{wide, "namespaceSelector: {matchLabels: {environment: null, team: a}}", atOnce, empty},
		{wide, "names: [a], namespaces: null", atOnce, empty},
		{wide, "namespaces: []", atOnce, "at least"},
		{wide, "", atOnce, needsAll},
		{wide, "all: false", "schedule: '@daily'", needsAll},
		{wide, `names: [a, "*"], namespaces: ["?*"]`, atOnce, needsAll},
		{wide, "", atOnce + ", exclude: [{names: [a]}], conditions: []", needsAll},
		{wide, "", "expire: {at: timestamp(object.metadata.creationTimestamp)}", needsAll},
		{wide, "all: true", atOnce, ""},
		{wide, `names: ["*"], namespaces: ["ci-*"]`, atOnce, ""},
		{wide, `names: ["tmp-*"]`, atOnce, ""},
		{wide, "selector: {matchLabels: {a: b}}", atOnce, ""},
		{wide, "namespaceSelector: {matchExpressions: [{key: a, operator: Exists}]}", atOnce, ""},
		{wide, "", atOnce + ", " + condition("has(object.status)"), ""},
		{wide, "", "expire: {after: 1h, from: Finished}", ""},
		{wide, "", "keep: {newest: 5}", needsAll},
		{namespaced, "", "keep: {newest: 5, groupBy: {labels: [a], owner: false}}, expire: {after: 1h, from: Finished, outcome: Failed}", ""},
		{namespaced, "", atOnce + ", keep: null", "is empty"},
		{namespaced, "", atOnce + ", keep: {}", "keep.newest"},
		{namespaced, "", "keep: {newest: 0}", "keep.newest"},
		{namespaced, "", "keep: {newest: 5, groupBy: null}", "is empty"},
		{namespaced, "", "keep: {newest: 5, groupBy: {}}", "keep.groupBy"},
		{namespaced, "", "keep: {newest: 5, groupBy: {labels: null, owner: false}}", "is empty"},
		{namespaced, "", "keep: {newest: 5, groupBy: {labels: []}}", "keep.groupBy"},
		{namespaced, "", "expire: {after: 1h, from: Finished, outcome: null}", "outcome"},
		{namespaced, "", "expire: {after: 1h, outcome: Failed}", "outcome needs from: Finished"},
	} {
		document := manifest(policyVersion, test.kind, "trial", spec("match: {resources: [jobs], "+test.match+"}", test.rest))
		output, validateErr := user.try("lapse validate --strict -f " + user.write("policy.yaml", document))
		if validateErr != nil {
			validateErr = fmt.Errorf("%w: %s", validateErr, output)
		}
		for way, err := range map[string]error{"create": s.tryCreate(cluster.Client, document), "apply": s.tryServerSideApply(document), "validate": validateErr} {
			if test.refusal == "" {
				require.NoError(t, err, "%s %s", way, document)
			} else {
				require.ErrorContains(t, err, test.refusal, "%s %s", way, document)
			}
		}
	}
}

func (s *scene) tryServerSideApply(document string) error {
	s.Helper()
	o := &unstructured.Unstructured{}
	require.NoError(s, yaml.Unmarshal([]byte(document), o))
	o.SetNamespace(s.namespace)
	return cluster.Client.Apply(s.Context(), client.ApplyConfigurationFromUnstructured(o), client.FieldOwner("trial"), client.DryRunAll)
}

func TestPoliciesThatWereStoredUnderTheReleasedCRDsKeepRunningWithAWarning(t *testing.T) {
	s := clusterPolicyScene(t)
	const everyTemplate, emptySelector = "match: {resources: [podtemplates]}", "match: {resources: [limitranges], selector: {matchLabels: {}}}"
	refused := func(want bool) func() bool {
		return func() bool {
			return (s.tryPolicy(cluster.Client, "ClusterExpiryPolicy", everyTemplate, atOnce) != nil) == want &&
				(s.tryPolicy(cluster.Client, "ExpiryPolicy", emptySelector, atOnce) != nil) == want
		}
	}
	s.applyFiles("testdata/released-crds/*.json")
	s.until("the released CRDs are in force", refused(false))
	const limited = "limits: {maxDeletes: 5}" // so that nothing goes unless status can be written
	stored := map[object]string{
		s.clusterPolicy("stored", everyTemplate, atOnce, limited, "exclude: [{names: [spared]}]"): "set match.all: true",
		s.removeAtEnd(s.policy("stored", emptySelector, atOnce, limited)):                         "match.selector.matchLabels is empty",
	}
	s.applyFiles("../deploy/crds/*.yaml")
	s.until("the new CRDs are in force", refused(true))
	s.removeAllAtEnd(s.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", unique("stored"),
		`rules: [{apiGroups: [""], resources: [podtemplates, limitranges], verbs: [`+deleting+`]}]`, `labels: {lapse.dev/aggregate-to-controller: "true"}`)))
	edit := func(policy object, patch string, options ...client.PatchOption) error {
		return cluster.Client.Patch(t.Context(), policy, client.RawPatch(types.MergePatchType, []byte(patch)), options...)
	}
	for policy := range stored { // by the schema alone
		require.NoError(t, edit(policy.DeepCopy(), `{"spec": {"suspend": true}}`, client.DryRunAll))
		require.Error(t, edit(policy, `{"spec": {"expire": {"after": "1s"}}}`))
		require.NoError(t, edit(policy, `{"metadata": {"labels": {"team": "a"}}}`))
	}

	s.startInstalled()
	s.requireDeleted(s.apply(manifest("v1", "PodTemplate", "due", "template: {spec: {"+containers+"}}")), s.apply(manifest("v1", "LimitRange", "due", "spec: {limits: []}")))
	for policy, warning := range stored {
		assert.Regexp(t, "warning: it runs as it was stored, .*"+warning, s.awaitReason(policy, "Active"))
		require.NoError(t, edit(policy, `{"metadata": {"labels": {"team": "b"}}}`))
		require.ErrorContains(t, edit(policy, `{"spec": {"limits": null}}`), warning)
		require.NoError(t, edit(policy, `{"spec": {"dryRun": true}}`))
		require.NoError(t, edit(policy, `{"spec": {"suspend": true}}`))
		s.awaitReason(policy, "Suspended")
		require.Error(t, edit(policy, `{"spec": {"suspend": false}}`))
		require.NoError(t, edit(policy, `{"spec": {"suspend": false, "match": {"all": true, "selector": null}}}`))
		assert.NotContains(t, s.awaitReason(policy, "DryRun"), "warning")
	}
}

func TestTheWebhookCountsWhatGoesAtOnceAndChecksAllThatAPolicyReads(t *testing.T) {
	s := newBareScene(t)
	other := s.otherNamespace().GetName()
	s.applyFiles("../deploy/crds/kyverno/*.yaml")
	s.grant("create", "expirypolicies.lapse.dev", "cleanuppolicies.kyverno.io", "clustercleanuppolicies.kyverno.io", "namespaceddeletingpolicies.policies.kyverno.io")
	s.grantIn(s.namespace, "delete", "configmaps")
	s.removeAllAtEnd(s.applyFiles("../deploy/chart/presets/configmaps.yaml")...)
	s.configMaps(2, asDoomed)
	s.yesterdaysConfigMap("old", doomed)
	s.configMap("protected", `labels: {class: doomed, lapse.dev/protect: "true"}`)
	s.configMap("kept-by-helm", doomed, annotation("helm.sh/resource-policy", "keep"))
	s.configMap("precious", protected, ownedBy(s.configMap("owner", doomed)))
	s.configMap("elsewhere", doomed, "namespace: "+other)
	tenant, tenantHeard := s.listeningClient(s.credentials)
	admin, heard := s.listeningClient(cluster.Admin())
	s.startInstalled()
	s.passTime(0)

	for _, test := range []struct{ kind, fields, want string }{
		{"ExpiryPolicy", atOnce, "^this policy deletes 3 objects at once$"},
		{"ClusterExpiryPolicy", atOnce, "^this policy deletes 4 objects at once$"},
		{"ExpiryPolicy", atOnce + ", " + condition("object.metadata.name.endsWith('1') && !has(object.data)"), "deletes 1 object at once"},
		{"ExpiryPolicy", nightly(), `deletes 3 objects at its first tick, 2\S+Z$`},
		{"ExpiryPolicy", nightly() + ", " + condition("now > timestamp(0)"), "deletes 3 objects at its first tick"},
		{"ExpiryPolicy", atOnce + ", dryRun: true", "would delete 3 objects at once, if it were not a dry run"},
		{"ExpiryPolicy", atOnce + ", limits: {maxDeletes: 2}", "would delete 3 objects at once, which passes its limit of 2"},
		{"ExpiryPolicy", atOnce + ", suspend: true", "^$"},
		{"ExpiryPolicy", "expire: {after: 12h}", "deletes 1 object at once"},
		{"ExpiryPolicy", "keep: {newest: 3}", "deletes 1 object at once"},
		{"ExpiryPolicy", "expire: {after: 2d}", "^$"},
	} {
		require.NoError(t, s.tryPolicy(admin, test.kind, doomedConfigMaps, test.fields))
		assert.Regexp(t, test.want, heard.take(), test.fields)
	}
	require.NoError(t, s.tryPolicy(tenant, "ExpiryPolicy", doomedConfigMaps, atOnce))
	assert.Regexp(t, `^\D+since you may not list configmaps$`, tenantHeard.take())

	const hourly = `schedule: "0 * * * *"`
	calling := func(kind, urlPath string) string {
		match := cleanupDoomed
		if kind == "ClusterCleanupPolicy" {
			match = "match: {any: [{resources: {kinds: [ConfigMap], namespaces: [" + s.namespace + "]}}]}"
		}
		return manifest(cleanupVersion, kind, "trial", spec(hourly, match, fmt.Sprintf("context: [{name: found, apiCall: {urlPath: %q}}]", urlPath),
			all(`{key: "{{ found.kind }}", operator: Equals, value: x}`)))
	}
	inCEL := func(expression string) string {
		return manifest(deletingVersion, "NamespacedDeletingPolicy", "trial", spec(hourly, deleteDoomed, condition(expression)))
	}
	ours := func(expression string) string {
		return manifest(policyVersion, "ExpiryPolicy", "trial", spec(doomedConfigMaps, atOnce, condition(expression)))
	}
	// Each is refused, until the tenant is given just that right.
	for _, step := range []struct{ policy, verb, resource, namespace string }{
		{ours("has(object.data)"), "get", "configmaps", s.namespace},
		{ours("has(namespaceObject.metadata.annotations)"), "get", "namespaces", s.namespace},
		{calling("CleanupPolicy", "/api/v1/namespaces/{{ request.namespace }}/pods/{{ target.metadata.name }}"), "get", "pods", s.namespace},
		{calling("CleanupPolicy", "/api/v1/namespaces/{{ request.namespace }}/pods/web/status"), "get", "pods/status", s.namespace},
		{inCEL("[resource].all(r, r.List('v1', 'pods') == null)"), "list", "pods", s.namespace},
		{calling("ClusterCleanupPolicy", "/api/v1/namespaces/{{ request.namespace }}/services"), "list", "services", s.namespace},
		{calling("ClusterCleanupPolicy", "/api/v1/namespaces/"+other+"/services"), "list", "services", other},
		{calling("ClusterCleanupPolicy", "/api/v1/namespaces/{{ target.data.where }}/services"), "list", "services", ""},
	} {
		want := strings.TrimSuffix(fmt.Sprintf("cannot %s %s in %q", step.verb, step.resource, step.namespace), ` in ""`) + ", and"
		if step.resource == "pods/status" {
			want = strings.Replace(want, " in ", ` named ["web"] in `, 1)
		}
		require.ErrorContains(t, s.tryCreate(tenant, step.policy), want)
		s.grantIn(step.namespace, step.verb, step.resource)
		require.NoError(t, s.tryCreate(tenant, step.policy))
	}
	unnamed := inCEL("resource.List('v1', object.data.resource) == null")
	refusal := s.tryCreate(tenant, unnamed)
	require.ErrorContains(t, refusal, fmt.Sprintf("cannot list *.* in %q", s.namespace))
	s.printedRole(refusal)
	require.NoError(t, s.tryCreate(admin, unnamed))

	// kubectl drops the null from the object that it sends.
	needs(t, "kubectl")
	user := s.terminal()
	file := user.write("policy.yaml", "---\n"+manifest(policyVersion, "ExpiryPolicy", "unset", spec("match: {resources: [cm], selector: {matchLabels: {a: b, environment: null}}}", atOnce)))
	assert.Contains(t, user.refused("kubectl apply --dry-run=server -f "+file), "match.selector.matchLabels.environment is empty")
}
