package uses

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
)

func resourceNamed(name string) *decide.Resource {
	_, isBuiltIn := builtIn[name]
	return &decide.Resource{GroupVersionResource: schema.ParseGroupResource(name).WithVersion("v1"), Custom: !isBuiltIn && strings.Contains(name, ".")}
}

// keyOf takes an object as in "secrets ci/name".
func keyOf(object string) decide.Key {
	resource, path, _ := strings.Cut(object, " ")
	return decide.Key{Resource: resourceNamed(resource), Path: path}
}

func holderOf(t *testing.T, object, fields string) *Holder {
	t.Helper()
	key := keyOf(object)
	var body map[string]any
	require.NoError(t, yaml.Unmarshal([]byte("{"+fields+"}"), &body))
	return Read(key.Resource, &metav1.ObjectMeta{Namespace: key.Namespace(), Name: key.Name()}, body)
}

func TestAValueUsesWhatItCouldNameAndNothingElse(t *testing.T) {
	const widget, clusterWidget, pod = "widgets.example.com ci/holder", "widgets.example.com holder", "pods ci/holder"
	container := func(fields string) string { return "spec: {containers: [{image: image, " + fields + "}]}" }
	for _, test := range []struct{ holder, fields, used, unused string }{
		{pod, "spec: {volumes: [{name: volume, configMap: {name: a}}]}", "configmaps ci/a", "secrets ci/a,configmaps other/a,configmaps ci/volume"},
		{pod, container(`args: ["--config=a.b,c", "see d.", "X_e", "f-2"]`), "configmaps ci/a.b,secrets ci/c,secrets ci/d,secrets ci/f-2", "secrets ci/a,secrets ci/e,secrets ci/f,secrets ci/image,secrets ci/config"},
		{pod, container("args: [other/a, -n, third, b]"), "secrets other/a,secrets third/b,secrets ci/b", "secrets other/b"},
		{pod, container(`args: ["$(WHERE)/a"], env: [{name: WHERE, value: other}]`), "secrets other/a", "secrets third/a"},
		{pod, container(`args: ["${CM:-a} /api/v1/namespaces/other/secrets/b"]`), "secrets ci/a,secrets other/b", "secrets other/a"},
		{pod, container(`args: [-n, "$(TARGET)", "--namespaces=n1,n2"], env: [{name: TARGET, value: n3}, {name: NS, value: n4}, {name: WATCH_NAMESPACES, value: "n5, n6"}, {name: CM, value: a}]`),
			"secrets n2/a,secrets n3/a,secrets n4/a,secrets n6/a", "secrets n7/a"},
		{"deployments.apps ci/holder", "spec: {template: {metadata: {annotations: {x/configmap-name: a, x/configmap-namespace: other, x/note: b}}}}", "configmaps other/a", "configmaps ci/b"},
		{widget, "spec: {from: {ns: other, name: a}, secrets: {b: {}}, other: {c: {}}}", "secrets other/a,secrets ci/b", "secrets ci/c"},
		{"persistentvolumeclaims ci/holder", "spec: {dataSource: {kind: VolumeSnapshot, name: a}}", "", "persistentvolumeclaims ci/a,persistentvolumeclaims ci/holder"},
		{"statefulsets.apps ci/db", "spec: {volumeClaimTemplates: [{metadata: {name: data}}]}", "persistentvolumeclaims ci/data-db-7", "persistentvolumeclaims ci/data-db-old-7,secrets ci/data-db-7"},
		{"controllerrevisions.apps ci/vm", "data: {spec: {template: {spec: {volumes: [{dataVolume: {name: a}}]}}}}", "persistentvolumeclaims ci/a", ""},
		{"storageclasses.storage.k8s.io class", "parameters: {csi.storage.k8s.io/node-stage-secret-name: '${pvc.name}', csi.storage.k8s.io/node-stage-secret-namespace: '${pvc.namespace}'}", "", "secrets ci/a"},
		{widget, "spec: {deep: [[{key: a}]], b: 1}, status: {c: c}", "secrets ci/a,configmaps ci/c,secrets ci/holder", "secrets other/a,secrets ci/b,secrets ci/key"},
		{widget, "spec: {targetNamespace: other, values: [{from: a}]}, status: {last: b}", "secrets other/a,secrets ci/a", "secrets other/b"},
		{widget, "spec: {namespaces: [n1, n2, n3, n4, n5, n6, n7, n8, n9], secret: a}", "secrets n9/a", ""},
		{widget, "spec: {steps: [{image: x, args: [--namespace=other, a]}]}", "secrets other/a", ""},
		{clusterWidget, "spec: {ca: a, ref: {name: b, namespace: ci}}", "secrets any/a,secrets ci/b", "secrets other/b"},
		{"alertmanagers.monitoring.coreos.com ci/main", "", "secrets ci/alertmanager-main", ""},
	} {
		index, holder := NewIndex(false), holderOf(t, test.holder, test.fields)
		index.Replace(nil, holder)
		for want, objects := range map[bool]string{true: test.used, false: test.unused} {
			for object := range strings.FieldsFuncSeq(objects, func(c rune) bool { return c == ',' }) {
				assert.Equal(t, want, index.Uses(keyOf(object)), "%s by %s", object, test.fields)
			}
		}
		index.Replace(holder, nil)
		assert.Zero(t, len(index.counts)+len(index.patterns))
	}
}

func TestAReferenceThatTwoVersionsOrHoldersShareNeverLapses(t *testing.T) {
	index := NewIndex(false)
	first, second, other := holderOf(t, "widgets.example.com ci/a", "x: b"), holderOf(t, "widgets.example.com ci/a", "x: c"), holderOf(t, "widgets.example.com ci/c", "")
	index.Replace(nil, first)
	index.Replace(nil, other)
	assert.Equal(t, []Ref{newRef(anyKind, "ci", "b")}, index.Replace(first, second))
	assert.Empty(t, index.Replace(other, nil))
	assert.Equal(t, "something uses it", index.Users(keyOf("secrets ci/c")))
}

func TestAHolderThatNamesTooMuchUsesItsWholeNamespaceAndNoLessOutside(t *testing.T) {
	for words, outward := range map[int]int{MaxRefs: 1, MaxRefs + 1: 2 * maxOutward, maxWhileReading: maxWhileReading} {
		var text strings.Builder
		for i := range words {
			fmt.Fprintf(&text, "package-%d/word-%[1]d other/far-%d ", i, i%outward)
		}
		index, holder := NewIndex(false), holderOf(t, "widgets.example.com ci/large", "text: "+text.String()).Widened([]string{"ci", "other", "third"})
		index.Replace(nil, holder)
		assert.Less(t, holder.Len(), 5)
		assert.True(t, index.Uses(keyOf("secrets ci/anything")))
		assert.True(t, index.Uses(keyOf(fmt.Sprint("secrets other/far-", outward-1))))
		assert.Equal(t, outward > maxOutward, index.Uses(keyOf("secrets other/anything")))
		assert.False(t, index.Uses(keyOf("secrets third/anything")))
	}
}
