package kyverno

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/budget"
)

func apiCall(urlPath string) string {
	return fmt.Sprintf("context: [{name: found, apiCall: {urlPath: %q, default: none}}], ", urlPath) + when("{{ found != `null` }}", "Equals", "true")
}

func TestTheReachOfALookupIsWhatItsTextShowsOrElseEverything(t *testing.T) {
	const inTwo = "match: {any: [{resources: {kinds: [Pod], namespaces: [a, b]}}]}"
	const everything = "get *.* []; list *.* []"
	for _, test := range [][4]string{
		{"", pods, apiCall("/apis/apps/v1/namespaces/ci/deployments/web/scale"), "get deployments.apps scale [ci] web"},
		{"", inTwo, apiCall("/api/v1/namespaces/{{ request.namespace }}/pods"), "list pods [a b]"},
		{"", inTwo, apiCall("/api/v1/namespaces/{{target.metadata.namespace}}/pods/x-{{ target.metadata.name }}"), "get pods [a b]"},
		{"", inTwo, apiCall("/api/v1/namespaces/{{ request.namespace }}-data/pods"), "list pods []"},
		{"", inTwo, apiCall("/api/v1/namespaces/{{ target.metadata.name }}/pods"), "list pods []"},
		{"", inTwo, apiCall("/api/v1/namespaces/{{ request.namespace }}"), "get namespaces [a b]"},
		{"", pods, apiCall("/apis/{{ target.apiVersion }}/namespaces/ci/deployments"), everything},
		{"", pods, apiCall("{{ target.metadata.name }}"), everything},
		{"ci", pods, apiCall("/api/v1/namespaces/ci/{{ target.metadata.name }}"), "get *.* [ci]; list *.* [ci]"},
		{"ci", podRule, inCEL("resource.Get('v1', 'pods', 'web') == null"), "get pods [ci] web"},
		{"", podRule, inCEL("resource.List('apps/v1', 'deployments', 'ci', {'a': 'b'}) == null"), "list deployments.apps [ci]"},
		{"", podRule, inCEL("resource.Get('v1', 'pods', object.metadata.name, object.metadata.name) == null"), "get pods []"},
		{"", podRule, inCEL(`[resource].all(r, r.list(r'v1', '''p\x6fds''', 'ci') == null)`), "list pods [ci]"},
		{"", podRule, inCEL("dyn(resource) // a comment\n.Get('v1', 'nodes', '', 'one') == null"), "get nodes [] one"},
		{"", podRule, inCEL("resource.List('v1', 'po' + 'ds', 'ci') == null"), "list *.* [ci]"},
		{"", podRule, inCEL("resource.List(resource.ToGVR('v1', 'Pod'), 'ci') == null"), "list *.* []"},
		{"", podRule, inCEL("'resource.List(' == ''"), ""},
	} {
		policy, _, err := compile(t, test[0], test[1], test[2])
		require.NoError(t, err, test[2])
		var reach []string
		for _, r := range policy.Reach() {
			reach = append(reach, strings.Join(strings.Fields(fmt.Sprintln(r.Verb, r.GroupResource, r.Subresource, r.Namespaces, r.Name)), " "))
		}
		assert.Equal(t, test[3], strings.Join(reach, "; "), test[2])
	}
}

func TestALookupCannotGoBeyondItsReach(t *testing.T) {
	const beyond = "goes beyond what the policy's text shows"
	requireVerdict(t, goes, pod, pods, apiCall("/api/v1/namespaces/{{ 'ci' }}/pods"))
	requireVerdict(t, beyond, pod, pods, apiCall("/api/v1/namespaces/{{ 'ci/pods' }}"))
	requireVerdict(t, beyond, pod, pods, apiCall("/api/v1/namespaces/ci/pods/{{ 'web-1/status' }}"))
	requireVerdict(t, beyond, pod, pods, apiCall("/api/v1/namespaces/{{ 'ci/secrets?labelSelector=' }}/pods"))
	// A resource that is spelt as the wildcard stands for no other group's.
	requireVerdict(t, beyond, pod, pods, strings.Replace(apiCall("/api/v1/namespaces/{{ 'ci/pods' }}"), "[", "[{name: unused, apiCall: {urlPath: '/apis/apps/v1/*'}}, ", 1))

	inOne := strings.TrimSuffix(podRule, "}") + ", namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ci}}}"
	_, rule, err := compile(t, "", inOne, inCEL("[{'metadata': {'namespace': 'other'}}].all(object, resource.List('v1', 'pods', object.metadata.namespace) == null)"))
	require.NoError(t, err)
	object := objectFor(t, rule, pod)
	object.Namespace.Labels["kubernetes.io/metadata.name"] = "ci"
	assert.Contains(t, rule.Evaluate(object).Detail, beyond, "the name object may stand for something else")
}

func TestAnExceptionLooksNothingUp(t *testing.T) {
	const lookup = "size(resource.List('v1', 'pods', 'ci').items)"
	exception := decide.NewDocument(&decide.Resource{}, &metav1.ObjectMeta{Name: "probe"},
		parse(t, fmt.Sprintf(`spec: {matchConditions: [{name: test, expression: "%s == 0 && resource.List('v1', 'nodes', '') != 0"}]}`, lookup)))
	policy, err := Compile(new(budget.Budget), parse(t, fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, metadata: {creationTimestamp: "2030-01-01T00:00:00Z"}, spec: {schedule: "0 * * * *", %s, %s}}`,
		podRule, inCEL(lookup+" > 0"))), []*decide.Document{exception})
	require.NoError(t, err)
	assert.Len(t, policy.Reach(), 1)
	rule, err := policy.Rule(served)
	require.NoError(t, err)
	outcome := rule.Evaluate(objectFor(t, rule, pod))
	assert.Equal(t, decide.EvaluationError, outcome.Reason)
	assert.Contains(t, outcome.Detail, "an exception cannot look up other objects")
}
