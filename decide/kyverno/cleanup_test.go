package kyverno

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func TestEachCriterionOfMatchHasItsMeaning(t *testing.T) {
	const namespace, node = "{kind: Namespace, metadata: {name: ci, labels: {env: prod}}}", "{kind: Node, metadata: {name: node}}"
	for _, test := range []struct{ object, criteria, want string }{
		{pod, "name: 'web-?'", goes}, {pod, "name: 'WEB-*'", stays}, {pod, "names: [a, '*1']", goes}, {pod, "names: ['web-[1]']", stays},
		{pod, "namespaces: ['c*']", goes}, {pod, "namespaces: [other]", stays},
		{namespace, "namespaces: [ci]", goes}, {node, "namespaces: ['*']", goes}, {node, "namespaces: ['?*']", stays},
		{pod, "annotations: {'own*': 'team-*'}", goes}, {pod, "annotations: {owner: 'team-*', other: '*'}", stays},
		{pod, "selector: {matchLabels: {'r*': 'ci-*', app: web}}", goes}, {pod, "selector: {matchLabels: {app: 'ci-*'}}", stays},
		{pod, "selector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}", stays},
		{pod, "namespaceSelector: {matchLabels: {env: 't*'}}", goes}, {pod, "namespaceSelector: {matchLabels: {env: prod}}", stays},
		{namespace, "namespaceSelector: {matchLabels: {env: test}}", stays}, {namespace, "namespaceSelector: {matchLabels: {env: prod}}", goes},
		{node, "namespaceSelector: {matchLabels: {env: test}}", stays}, {node, "namespaceSelector: {matchExpressions: [{key: env, operator: DoesNotExist}]}", goes},
		{pod, "operations: [DELETE]", goes}, {pod, "", stays},
	} {
		requireVerdict(t, test.want, test.object, "match: {all: [{resources: {kinds: [Pod, Namespace, Node]}}, {resources: {"+test.criteria+"}}]}")
	}
	requireVerdict(t, stays, namespace, "match: {any: [{resources: {kinds: [Namespace]}}]}", "exclude: {any: [{resources: {namespaceSelector: {matchLabels: {a: b}}}}]}")
	requireVerdict(t, goes, pod, pods, "exclude: {all: [{resources: {name: web-1}}, {resources: {name: other}}]}")
	requireVerdict(t, stays, pod, pods, "exclude: {any: [{resources: {name: other}}, {resources: {name: web-1}}]}")
}

func TestAnExclusionKeepsTheKindThatItPlainlyMeans(t *testing.T) {
	for kind, want := range map[string]string{
		"Deployment": stays, "Dep*": stays, "*": stays, "*/*": stays, "apps/*/*": stays, "v1/Deployment": stays, "apps/v1beta1/Deployment": stays,
		"deployment": stays, "deployments": stays, "deployments.apps": stays, "apps/Deployment": stays, "Deployment/*": stays,
		"Pod": goes, "Pod/*": goes, "Deployment/scale": goes, "batch/v1/Deployment": goes,
	} {
		requireVerdict(t, want, "{kind: Deployment, metadata: {name: a, namespace: ci}}",
			"match: {any: [{resources: {kinds: [Deployment]}}]}", "exclude: {any: [{resources: {kinds: ['"+kind+"']}}]}")
	}
}

func TestConditionsSeeTheObjectAsInKyverno(t *testing.T) {
	for _, test := range [][4]string{
		{"{{ request.namespace }}/{{target.metadata.name}}", "Equals", "ci/web-1", goes},
		{"{{ target.spec.ports }}|{{ target.spec.nothing }}", "Equals", "'[80]|null'", goes},
		{"{{ target.spec.missing }}", "NotEquals", "a", `there is no "missing"`},
		{"{{ target.spec.nothing.deeper }}", "NotEquals", "a", stays},
		{"{{ target.spec.missing || 'a' }}", "Equals", "a", goes},
		{"{{ request.object.metadata.name }}", "NotEquals", "a", `there is no "object"`},
		{"{{ target.spec.replicas == `2` }}", "Equals", "true", goes},
		{"{{ add(target.spec.replicas, `1`) }}", "Equals", "3", goes},
		{"{{ target.spec.priority }}", "AnyNotIn", "[1000000]", stays},
		{"{{ target.spec.ports }}", "NotEquals", "[80]", stays},
		{"{{ time_since('', target.metadata.creationTimestamp, '') }}", "Equals", "24h", goes},
		{"{{ target.metadata.labels.{{ 'app' }} }}", "Equals", "web", goes},
		{"{{ target.spec.ports[{{ length(target.spec.ports[1:]) }}] }}", "Equals", "80", goes},
		{"{{ {a: target.kind} }}", "Equals", `{"{{ 'a' }}": Pod}`, goes},
		{`\{{ a }} \$(b)`, "Equals", "'?? a }} ?(b)'", goes},
		{"{{ images.containers.main.[registry, path, name, tag, reference, jsonPointer] }}", "Equals", "[docker.io, nginx, nginx, latest, 'docker.io/nginx:latest', /spec/containers/0/image]", goes},
		{"{{ images.initContainers.init.[path, name, tag, digest] }}", "Equals", "[acme/tool, tool, '1.2', null]", goes},
	} {
		requireVerdict(t, test[3], pod, pods, when(test[0], test[1], test[2]))
	}
}

func TestAllComesFirstAndAnErrorCountsOnlyWhereItIsReached(t *testing.T) {
	const yes, no, broken = "{key: 1, operator: Equals, value: 1}", "{key: 1, operator: Equals, value: 2}", "{key: '{{ a }}', operator: Equals, value: 1}"
	for conditions, want := range map[string]string{
		"": goes, "all: [], any: []": goes, "all: [" + no + ", " + broken + "]": stays, "all: [" + broken + ", " + no + "]": "conditions.all[0] fails",
		"any: [" + no + ", " + yes + ", " + broken + "]": goes, "any: [" + broken + ", " + yes + "]": "conditions.any[0] fails",
		"all: [" + no + "], any: [" + broken + "]": stays, "all: [" + yes + "], any: [" + no + "]": stays,
	} {
		requireVerdict(t, want, pod, pods, "conditions: {"+conditions+"}")
	}
}

func TestAnObjectsTextStaysText(t *testing.T) {
	for _, test := range [][4]string{
		{"{{ target.metadata.annotations.braces }}", "Equals", "web", "never evaluates"},
		{"{{ target.metadata.annotations.braces }}", "NotEquals", "web", "never evaluates"},
		{"x{{ target.metadata.annotations }}", "NotEquals", "web", "never evaluates"},
		{"{{- target.metadata.annotations.braces }}", "Equals", "web", stays},
		{"{{- target.metadata.annotations.braces }}", "Equals", `"\\{{ 'web' }}"`, goes},
		{"{{ to_string('{{ target.metadata.annotations.quote }}') }}", "NotEquals", "a", "would change the expression"},
		{"{{ target.{{ target.metadata.annotations.star }} }}", "NotEquals", "a", "would change the expression"},
		{"{{ target.metadata.annotations.star }}", "AnyIn", "[done]", stays},
		{"{{ target.metadata.annotations.star }}", "AnyNotIn", "[done]", stays},
		{"{{ target.metadata.annotations.star }}", "AnyIn", "['?']", goes},
		{"done", "Equals", "'{{ target.metadata.annotations.star }}'", stays},
		{"{{ starred }}", "AllIn", "[done]", stays},
		{"web-1", "Equals", "'{{ target.metadata.labels.app }}-*'", goes},
	} {
		requireVerdict(t, test[3], pod, pods, "context: [{name: starred, variable: {value: ['{{ target.metadata.annotations.star }}']}}]", when(test[0], test[1], test[2]))
	}
}

func TestContextEntriesLoadLazilyAndFallBackOnlyOnWhatIsKnown(t *testing.T) {
	const earlier = "{name: unused, apiCall: {urlPath: /api/v1/nodes}}, {name: base, variable: {value: {one: 1}}}"
	for _, test := range [][3]string{
		{"variable: {value: {a: '{{ base.one }}'}, jmesPath: 'add(a, `1`)'}", "2", goes},
		{"variable: {jmesPath: target.metadata.labels.app}", "web", goes},
		{"variable: {jmesPath: target.missing, default: '{{ target.kind }}'}", "Pod", goes},
		{"variable: {jmesPath: target.spec.nothing, default: d}", "d", goes},
		{"variable: {value: {a: null}, jmesPath: a, default: d}", "d", "it is null"},
		{"variable: {jmesPath: target.missing}", "d", `there is no "missing"`},
		{"variable: {jmesPath: later}", "1", `there is no "later"`},
		{"variable: {jmesPath: unused.items, default: d}", "d", "the lookup of nodes fails"},
		{"apiCall: {urlPath: /api/v1/nodes, default: d}", "d", "the lookup of nodes fails"},
		{"apiCall: {urlPath: /api/v1/namespaces/ci/pods/, jmesPath: 'sort_by(items, &metadata.name)[0].metadata.name'}", "a", goes},
		{"apiCall: {urlPath: '/api/v1/namespaces/ci/pods?labelSelector=app={{ target.metadata.labels.app }}', jmesPath: 'length(items)'}", "0", goes},
		{"apiCall: {urlPath: /api/v1/namespaces/ci/pods/gone, jmesPath: a, default: d}", "d", goes},
		{"apiCall: {urlPath: /api/v1/namespaces/ci/pods/gone}", "d", "does not exist"},
		{"apiCall: {urlPath: '/api/v1/namespaces/ci/pods/{{ target.metadata.annotations.quote }}', default: d}", "d", "meaning of urlPath"},
		{`apiCall: {urlPath: "/api/v1/namespaces/ci/pods/{{ target.missing || '' }}", default: d}`, "d", "names objects"},
	} {
		requireVerdict(t, test[2], pod, pods, "context: ["+earlier+", {name: x, "+test[0]+"}, {name: later, variable: {value: 1}}]", when("{{ x }}", "Equals", test[1]))
	}
	requireVerdict(t, goes, pod, pods, "context: [{name: x, apiCall: {urlPath: '/api/v1/namespaces/ci/pods/{{ target.metadata.name }}'}}]",
		when("{{ target.metadata.name }}", "AnyIn", "['{{ x.data.patterns }}']"))
}

func TestAnErrorQuotesNothingOfTheObject(t *testing.T) {
	for _, key := range []string{
		"{{ time_utc(target.secret) }}", "{{ abs(target.secret) }}", "{{ target.{{ target.secret }} }}", "{{ parse_json(target.secret) }}",
		"{{ length(`{{ target.secret }}`) }}", "{{ target.braces }}", "{{ images.containers }}",
	} {
		_, rule, err := compile(t, "", pods, when(key, "NotEquals", "a"))
		require.NoError(t, err, key)
		outcome := rule.Evaluate(objectFor(t, rule, "{kind: Pod, metadata: {name: a}, secret: hunter2, braces: '{{hunter2}}', spec: {containers: [{image: 'hunter2:'}]}}"))
		assert.Equal(t, decide.EvaluationError, outcome.Reason, key)
		assert.NotContains(t, outcome.Detail, "hunter2")
	}
}

func TestANamespacedPolicyMatchesNothingElsewhere(t *testing.T) {
	for _, spec := range []string{pods, podRule} {
		_, rule, err := compile(t, "other", spec)
		require.NoError(t, err)
		assert.Equal(t, decide.NotMatched, rule.Evaluate(objectFor(t, rule, pod)).Reason)
	}
}

func TestFiltersKeepWhatTheyNameAndTheLabelHeedsOnlyWholeNamespaces(t *testing.T) {
	filters := ParseFilters("[*/*,kube-*,*]\r\n[Pod/binding,*,*] [Node,*,*] [ Deployment/?* , ci , keep-* ] [] [Widget]")
	for _, test := range []struct {
		resource      int
		path          string
		policy, label decide.Reason
	}{
		{0, "kube-x/a", decide.ProtectedNamespace, decide.ProtectedNamespace}, {1, "kube-x", decide.ProtectedNamespace, decide.ProtectedNamespace},
		{0, "ci/a", "", ""}, {2, "node", decide.ProtectedResource, ""}, {3, "ci/keep-1", decide.ProtectedResource, ""}, {3, "ci/other", "", ""},
		{5, "ci/a", decide.ProtectedResource, ""},
	} {
		key := decide.Key{Resource: served[test.resource], Path: test.path}
		assert.Equal(t, test.policy, filters.Veto(&decide.Rule{Capabilities: decide.Capabilities{Filters: decide.AllFilters}}, key).Reason, key)
		assert.Equal(t, test.label, filters.Veto(decide.LabelRule(), key).Reason, key)
	}
}

func FuzzAKindThatMatchSelectsIsOneThatExcludeKeeps(f *testing.F) {
	for _, seed := range []string{"Pod", "v1/Pod", "apps/v1/Deployment", "*/*", "Pod.status", "a/b/c/d/e", "", "one.example/*/Widget"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		kind := parseKind(text)
		if resource, err := kind.resolve(served); err == nil {
			require.Contains(t, strings.ToLower(text), strings.ToLower(resource.Kind))
		}
		for _, resource := range served {
			require.True(t, !kind.selects(resource) || kind.mayMean(resource), resource)
		}
	})
}

func FuzzAURLPathOfANamespacedPolicyStaysInItsNamespace(f *testing.F) {
	for _, seed := range []string{"/api/v1/namespaces/ci/pods?limit=1", "/apis/apps/v1/namespaces/ci/deployments/a/scale", "/api/v1/namespaces/ci", "/api/v1/namespaces/%63i/pods/.."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if query, err := parseURLPath(text); err == nil && (&common{namespace: "ci"}).permit(query, nil) == nil {
			require.True(t, query.Namespace == "ci" || query.Resource == "namespaces" && query.Name == "ci")
			require.NotContains(t, query.Group+query.Version+query.Resource+query.Name, "/")
		}
	})
}

func BenchmarkCleanupCondition(b *testing.B) {
	_, rule, err := compile(b, "", pods, when("{{ target.spec.replicas }}", "LessThan", "2"))
	require.NoError(b, err)
	for object := objectFor(b, rule, pod); b.Loop(); {
		rule.Evaluate(object)
	}
}
