package kyverno

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

func TestAVariableThatNoCleanupHasIsNamedWhenThePolicyIsCompiled(t *testing.T) {
	const context = `context: [{name: own, variable: {value: 1}}]`
	for key, want := range map[string]string{
		"{{ request.object.metadata.namespace }}": "write target", "{{ request.oldObject.spec || '' }}": "write target", "{{ length(request.object.spec.containers[*]) }}": "write target",
		"{{ object.metadata.name }}": `"object", which is no variable`, "{{ onw }}": `"onw", which is no variable`, "{{ request.operation }}": "only request.namespace",
		"target.metadata.name":    "put it in {{ }}",
		"{{ request.namespace }}": "", "{{ own }}": "", "{{ target.spec.containers[?name == 'x'].image }}": "", "{{ target.metadata.labels.{{ own }} }}": "", "{{ images.containers }}": "",
	} {
		_, rule, err := compile(t, "", pods, context, `conditions: {all: [{key: "`+key+`", operator: Equals, value: x}]}`)
		require.NoError(t, err, key)
		assert.Equal(t, want == "", len(rule.Notes) == 0, "%s: %s", key, rule.Notes)
		assert.Contains(t, strings.Join(rule.Notes, ""), want)
	}
	_, rule, err := compile(t, "", pods, `conditions: {all: [{key: "{{ request.object.metadata.name }}", operator: NotEquals, value: x}]}`)
	require.NoError(t, err)
	outcome := rule.Evaluate(&decide.Object{Resource: served[0], Meta: &metav1.ObjectMeta{Name: "web"}})
	assert.Contains(t, outcome.Detail, "write target")
	assert.NotContains(t, outcome.Detail, "||")
}

func TestARuleHasNamesOnlyIfItCanMatchNoOthers(t *testing.T) {
	const named = "{resources: {kinds: [Pod], names: [b, a]}}"
	for match, want := range map[string][]string{
		"any: [" + named + "]": {"a", "b"}, "any: [" + named + ", {resources: {kinds: [Node]}}]": {"a", "b"}, "all: [{resources: {kinds: [Pod]}}, " + named + "]": {"a", "b"},
		"any: [" + named + ", {resources: {kinds: [Pod], name: c}}]": {"a", "b", "c"},
		"any: [" + named + ", {resources: {kinds: [Pod]}}]":          nil, "any: [" + named + ", {resources: {namespaces: [ci]}}]": nil, `any: [{resources: {kinds: [Pod], names: [a, "b?"]}}]`: nil,
	} {
		_, rule, err := compile(t, "", "match: {"+match+"}")
		require.NoError(t, err, match)
		assert.Equal(t, want, rule.Names[served[0]], match)
	}
}
