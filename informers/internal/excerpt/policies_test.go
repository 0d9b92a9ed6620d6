package excerpt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/manifest"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/decide/uses"
)

const root = "../../../"

type recordedCases struct {
	Objects []map[string]any `json:"objects"`
	Cases   []struct {
		Policy map[string]any `json:"policy"`
	} `json:"cases"`
}

// policies returns the examples, the recorded cases, and some that name their fields in unusual ways.
func policies(t *testing.T) (all []map[string]any, recorded recordedCases) {
	t.Helper()
	text, err := os.ReadFile(root + "e2e/testdata/kyverno-cases.json")
	require.NoError(t, err)
	require.NoError(t, utiljson.Unmarshal(bytes.ReplaceAll(text, []byte("$NAMESPACE"), []byte("ci")), &recorded))
	for _, each := range recorded.Cases {
		if metadata, _ := each.Policy["metadata"].(map[string]any); !strings.HasPrefix(fmt.Sprint(each.Policy["kind"]), "Cluster") && each.Policy["kind"] != "DeletingPolicy" {
			metadata["namespace"] = "ci"
		}
		all = append(all, each.Policy)
	}
	examples, _ := filepath.Glob(root + "deploy/examples/policies/*.yaml")
	require.NotEmpty(t, examples)
	for _, path := range examples {
		file, err := os.Open(path)
		require.NoError(t, err)
		objects, err := manifest.Read(path, file)
		require.NoError(t, cmp.Or(err, file.Close()))
		for _, object := range objects {
			all = append(all, object.Object)
		}
	}
	add := func(text string) {
		var content map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(text), &content))
		all = append(all, content)
	}
	for _, expression := range []string{
		"!has(object.spec.nodeName)", "'nodeName' in object.spec", "object['sp' + 'ec'].?nodeName.hasValue()", "size(object.status) > 12",
		"object.spec.containers.exists(c, c.image == 'a')", "[object].exists(o, has(o.spec.hostname))", "object.?metadata.?labels[?'a'].hasValue() || has(object.spec.os)",
	} {
		add(`{apiVersion: lapse.dev/v1alpha1, kind: ClusterExpiryPolicy, spec: {match: {resources: [pods]}, expire: {after: 1h}, conditions: [{name: a, expression: "` + expression + `"}]}}`)
		add(`{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, spec: {schedule: "* * * * *", variables: [{name: v, expression: "` + expression + `"}],
  conditions: [{name: a, expression: "variables.v == true"}], matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods]}]}}}`)
	}
	for _, key := range []string{
		"target.spec.hostname || 'none'", "target.spec | hostname", "target.spec.containers[0].image", "target.spec.{{ 'hostname' }}", "@.target.spec.hostname",
		"keys(target.status)[?@ == 'phase'] | length(@) && target.spec.subdomain", "values(images.containers)[0].name", "{a: target.spec}.a.hostname", "named",
	} {
		add(`{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, spec: {schedule: "* * * * *", match: {any: [{resources: {kinds: [Pod]}}]},
  context: [{name: named, variable: {jmesPath: target.spec.nodeName, default: b}}], conditions: {all: [{key: "{{ ` + key + ` }}", operator: Equals, value: a}]}}}`)
	}
	return all, recorded
}

func servedResources() (served []*decide.Resource) {
	for version, kinds := range map[string][]string{"v1": {"Namespace", "Pod", "ConfigMap", "Secret", "Service", "PersistentVolumeClaim"}, "apps/v1": {"Deployment", "StatefulSet"}, "batch/v1": {"Job", "CronJob"}} {
		for _, kind := range kinds {
			plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(version, kind))
			served = append(served, &decide.Resource{GroupVersionResource: plural, Kind: kind, Versions: []string{"v1"}, Namespaced: kind != "Namespace"})
		}
	}
	return decide.WithReleases(served)
}

// someObject is random, or a recorded one. It mostly has what the rule selects by, and the states that rules look for.
func someObject(t *testing.T, random *rand.Rand, filler *randfill.Filler, kind schema.GroupVersionKind, rule *decide.Rule, recorded recordedCases) builtIn {
	t.Helper()
	object, _ := reflect.New(scheme.Scheme.AllKnownTypes()[kind]).Interface().(builtIn)
	if like := recorded.Objects[random.IntN(len(recorded.Objects))]; like["kind"] == kind.Kind {
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(like, object))
	} else {
		filler.Fill(object)
		labels := map[string]string{"a": "b"}
		requirements, _ := rule.Selector.Requirements()
		for _, each := range requirements {
			if slices.Contains([]selection.Operator{selection.In, selection.Equals, selection.Exists}, each.Operator()) {
				labels[each.Key()] = append(each.ValuesUnsorted(), "1h")[0]
			}
		}
		object.SetLabels(labels)
		object.SetOwnerReferences(nil)
	}
	object.SetNamespace("ci")
	switch object := object.(type) {
	case *corev1.Pod:
		object.Status.Phase = []corev1.PodPhase{corev1.PodRunning, corev1.PodFailed, corev1.PodSucceeded, ""}[random.IntN(4)]
		object.Status.Reason = []string{"", "Evicted"}[random.IntN(2)]
	case *batchv1.Job:
		for i := range object.Status.Conditions {
			object.Status.Conditions[i].Type = []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuspended}[random.IntN(3)]
			object.Status.Conditions[i].Status = []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse}[random.IntN(2)]
		}
	}
	return object
}

func TestEveryPolicyMakesTheSameOfAnExcerptAsOfTheWholeObject(t *testing.T) {
	random, filler, served, outcomes := rand.New(rand.NewPCG(2, 2)), newFiller(2), servedResources(), map[decide.Reason]int{}
	all, recorded := policies(t)
	for _, content := range all {
		text, _ := json.Marshal(content)
		compiled, err := policy.Compiler{}.Compile(content, nil)
		require.NoError(t, err, string(text))
		rule, err := compiled.Rule(served)
		require.NoError(t, err, string(text))
		for i := range 25 {
			resource := rule.Resources[i%len(rule.Resources)]
			kind := resource.GroupVersion().WithKind(resource.Kind)
			plan := New(kind, rule.Parts)
			if plan == nil || resource.IsReleases() {
				continue
			}
			encoded, whole := encodings(t, kind, someObject(t, random, filler, kind, rule, recorded))
			part, err := plan.Read(encoded)
			if err != nil {
				continue
			}
			var head metav1.PartialObjectMetadata
			require.NoError(t, head.Unmarshal(encoded))
			outcomeOf := func(body map[string]any) decide.Outcome {
				return rule.Evaluate(&decide.Object{
					Resource: resource, Meta: &head.ObjectMeta, Body: body, Now: time.Unix(2e9, 0), Namespace: &metav1.ObjectMeta{Name: "ci", Labels: map[string]string{"env": "test", corev1.LabelMetadataName: "ci"}},
				})
			}
			want := outcomeOf(whole)
			require.Equal(t, want, outcomeOf(part), "%s\n%v", text, whole)
			outcomes[want.Reason]++
		}
	}
	t.Log(len(all), "policies:", outcomes)
	for _, reason := range []decide.Reason{decide.NotYetDue, decide.ConditionFalse, decide.NotFinished, decide.EvaluationError} {
		assert.Greater(t, outcomes[reason], 10, reason)
	}
}

func TestAHolderUsesTheSameInAnExcerptAsInTheWholeObject(t *testing.T) {
	filler, found := newFiller(3).NilChance(0.2).Funcs(func(text *string, c randfill.Continue) { *text = fmt.Sprint("name-", c.Intn(40)) }), 0
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		resource := &decide.Resource{GroupVersionResource: plural}
		if kind.Version != "v1" || !uses.MayHold(resource) || len(uses.Parts(resource)) == 0 {
			continue
		}
		plan := New(kind, uses.Parts(resource))
		require.NotNil(t, plan, "%s would be read as JSON", kind)
		for range 10 {
			object, _ := reflect.New(goType).Interface().(builtIn)
			filler.Fill(object)
			encoded, whole := encodings(t, kind, object)
			part, err := plan.Read(encoded)
			if err != nil {
				continue
			}
			head := &metav1.ObjectMeta{Namespace: "ci", Name: "holder"}
			index, want := uses.NewIndex(false), uses.Read(resource, head, whole)
			found += len(index.Replace(nil, want))
			require.Empty(t, index.Replace(want, uses.Read(resource, head, part)), "%s\n%v", kind, whole)
		}
	}
	assert.Greater(t, found, 500)
}
