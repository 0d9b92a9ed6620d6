package kyverno

import (
	"strings"
	"testing"
)

func TestEachConstraintHasItsMeaning(t *testing.T) {
	const rules = `matchConstraints: {resourceRules: [{apiGroups: ["", apps], apiVersions: [v1], resources: [pods, namespaces, nodes], operations: [DELETE], `
	const exclusion = `}], excludeResourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], `
	const namespace, node = "{kind: Namespace, metadata: {name: ci, labels: {env: prod}}}", "{kind: Node, metadata: {name: node}}"
	for _, test := range [][3]string{
		{pod, "}]", goes}, {pod, "resourceNames: [web-1]}]", goes}, {pod, "resourceNames: ['web-*']}]", stays},
		{pod, "scope: Cluster}]", stays}, {namespace, "scope: Cluster}]", goes}, {node, "scope: Namespaced}]", stays},
		{pod, exclusion + "resourceNames: [web-1]}]", stays}, {pod, exclusion + "resourceNames: [other], operations: [CREATE]}]", goes},
		{pod, "}], objectSelector: {matchLabels: {app: db}}", stays}, {pod, "}], objectSelector: {}, matchPolicy: Exact", goes},
		{pod, "}], namespaceSelector: {matchLabels: {env: test}}", goes}, {pod, "}], namespaceSelector: {matchLabels: {env: prod}}", stays},
		{namespace, "}], namespaceSelector: {matchLabels: {env: test}}", stays}, {node, "}], namespaceSelector: {matchLabels: {env: test}}", goes},
	} {
		requireVerdict(t, test[2], test[0], rules+test[1]+"}")
	}
}

func TestExpressionsHaveKyvernosVariablesAndLibraries(t *testing.T) {
	const variables = `variables: [{name: two, expression: "int(object.spec.replicas)"}, {name: few, expression: "variables.two < 3"},
		{name: broken, expression: "object.missing"}]`
	for _, expression := range []string{
		"variables.few", "namespaceObject.metadata.labels.env == 'test'", "namespaceObject.status.phase == 'Active'",
		"time.now() - timestamp(object.metadata.creationTimestamp) == duration('24h')",
		"time.toCron(time.truncate(time.now(), duration('1h'))) == '0 3 2 1 3'",
		"object.metadata.labels.orValue({}).app == 'web' && object.?a.?b.orValue(1) == 1 && object.?spec.replicas.orValue(0) == 2",
		"resource.List('v1', 'pods', 'ci').items.exists(p, p.metadata.name == 'a')",
		"resource.list(resource.ToGVR('v1', 'Pod'), 'ci', {'app': 'web'}).items == []",
		"resource.get('v1', 'pods', 'ci', 'gone') == null && has(resource.Get(resource.toGVR('v1', 'Pod'), 'ci', 'web-1').data)",
		"cel.bind(i, image(object.spec.containers[0].image), [i.registry(), i.repository(), i.tag(), i.identifier(), i.digest()] == ['index.docker.io', 'library/nginx', 'latest', 'latest', ''])",
		"isImage('a/b:c') && !isImage('A B') && !parseImageReference('nginx').containsDigest()",
		"md5('a') == '0cc175b9c0f1b6a831c399e269772661' && hash.sha1('a').startsWith('86f7') && sha256('a').startsWith('ca97')",
		`json.unmarshal('{"a": 1}').a == 1 && yaml.parse('a: [b]').a[0] == 'b' && json.marshal(object.spec.ports) == '[80]'`,
		"math.round(1.256, 2) == 1.26 && math.greatest(1, 2) == 2 && base64.encode(b'a') == 'YQ==' && regex.replace('ab', 'a', '') == 'b'",
		"quantity('1Gi').isGreaterThan(quantity('1G')) && semver('1.10.0').isGreaterThan(semver('1.9.0')) && sets.contains([1, 2], [1])",
	} {
		requireVerdict(t, goes, pod, podRule, variables, inCEL(expression))
	}
	for expressions, want := range map[string]string{
		"variables.broken == 1; false": stays, "variables.broken == 1; true": `the variable "broken" fails: there is no "missing"`,
		"size(resource.List('v1', 'nodes', '')) > 0 || true":       "the lookup of nodes fails",
		"resource.Get('v1', 'pods', 'ci', '') != null":             "given no name",
		"resource.List('v1', 'pods', 'ci', {'a': 'b,c'}) != null":  "what is no label",
		"resource.List(resource.ToGVR('v1', 'Nope'), '') != null":  "does not serve",
		"lists.range(2000).all(a, lists.range(2000).all(b, true))": "cost limit",
	} {
		requireVerdict(t, want, pod, podRule, variables, inCEL(strings.Split(expressions, ";")...))
	}
	requireVerdict(t, goes, "{kind: Node, metadata: {name: node}}", strings.Replace(podRule, "pods", "nodes", 1), inCEL("namespaceObject == null"))
}
