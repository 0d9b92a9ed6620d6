package policy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

func TestEachFormatSaysWhatItReadsOfANamespace(t *testing.T) {
	own := func(fields string) string {
		return `{apiVersion: lapse.dev/v1alpha1, kind: ClusterExpiryPolicy, spec: {expire: {after: 1h}, ` + fields + `}}`
	}
	expression := func(text string) string {
		return own(fmt.Sprintf("match: {resources: [configmaps]}, conditions: [{name: a, expression: %q}]", text))
	}
	kyvernos := func(apiVersion, kind, fields string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, spec: {schedule: '* * * * *', %s}}", apiVersion, kind, fields)
	}
	cleanup := func(selector string) string {
		return kyvernos("kyverno.io/v2", "ClusterCleanupPolicy", "match: {any: [{resources: {kinds: [ConfigMap]}}]}, exclude: {any: [{resources: {namespaceSelector: {matchLabels: "+selector+"}}}]}")
	}
	const rules = "resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps]}]"
	const selector = "namespaceSelector: {matchLabels: {a: b}}"
	served := []*decide.Resource{{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Kind: "ConfigMap", Versions: []string{"v1"}, Namespaced: true}}
	for text, want := range map[string]string{ // the changes that matter, of the labels a and b and the annotation c
		own("match: {resources: [configmaps], " + selector + "}"):                 "a",
		own("match: {resources: [configmaps]}, exclude: [{" + selector + "}]"):    "a",
		expression("namespaceObject.metadata.labels.a == 'x'"):                    "a",
		expression("'c' in namespaceObject.metadata.annotations"):                 "c",
		expression("namespaceObject.metadata.?annotations[?'c'].hasValue()"):      "c",
		expression("namespaceObject.metadata.labels.exists(k, k == 'x')"):         "ab",
		expression("namespaceObject.metadata.labels[object.metadata.name] == ''"): "ab",
		expression("object.metadata.name in namespaceObject.metadata.labels"):     "ab",
		expression("namespaceObject.metadata[object.metadata.name].a == ''"):      "abc",
		expression("[namespaceObject].exists(n, n.metadata.labels.a == '')"):      "abc",
		expression("namespaceObject.metadata.name == 'x'"):                        "",
		cleanup("{a: b}"):   "a",
		cleanup("{'*': b}"): "ab",
		kyvernos("policies.kyverno.io/v1", "DeletingPolicy", "matchConstraints: {"+rules+", "+selector+"}"):                                                                          "a",
		kyvernos("policies.kyverno.io/v1", "DeletingPolicy", "matchConstraints: {"+rules+"}, conditions: [{name: a, expression: \"namespaceObject.metadata.annotations.c == ''\"}]"): "c",
	} {
		compiled, err := Compiler{}.Compile(parse(t, text), nil)
		require.NoError(t, err, text)
		rule, err := compiled.Rule(served)
		require.NoError(t, err, text)
		before, seen := &metav1.ObjectMeta{Labels: map[string]string{"a": "", "b": ""}, Annotations: map[string]string{"c": ""}}, ""
		for _, key := range []string{"a", "b", "c"} {
			after := before.DeepCopy()
			if map[bool]map[string]string{true: after.Annotations, false: after.Labels}[key == "c"][key] = "changed"; !rule.NamespaceParts.Same(before, after) {
				seen += key
			}
		}
		assert.Equal(t, want, seen, text)
	}
}
