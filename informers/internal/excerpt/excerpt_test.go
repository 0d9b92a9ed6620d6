package excerpt

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"

	"github.com/kube-lapse/lapse/decide"
)

// builtIn is an object of one of Kubernetes' own kinds.
type builtIn interface {
	runtime.Object
	metav1.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

func newFiller(seed int64) *randfill.Filler {
	return randfill.NewWithSeed(seed).NilChance(0.4).NumElements(0, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(5000), resource.DecimalSI)
		},
		func(v *intstr.IntOrString, c randfill.Continue) {
			*v = intstr.Parse([]string{"0", "80", "http"}[c.Intn(3)])
		},
		func(raw *runtime.RawExtension, _ randfill.Continue) { raw.Raw = []byte(`{"a":[1,2.5]}`) },
		func(fields *metav1.FieldsV1, _ randfill.Continue) { *fields = *metav1.NewFieldsV1(`{"f:spec":{}}`) },
		func(text *string, c randfill.Continue) { *text = []string{"", "a", "é<", "true"}[c.Intn(4)] },
		func(number *int32, c randfill.Continue) { *number = int32(c.Intn(4) - 1) },
	)
}

// encodings gives both, of the object as an API server has it once it has been stored.
func encodings(t *testing.T, kind schema.GroupVersionKind, object builtIn) (encoded []byte, content map[string]any) {
	t.Helper()
	encoded, err := object.Marshal()
	require.NoError(t, err)
	stored, _ := reflect.New(reflect.TypeOf(object).Elem()).Interface().(builtIn)
	require.NoError(t, stored.Unmarshal(encoded))
	stored.GetObjectKind().SetGroupVersionKind(kind)
	text, err := json.Marshal(stored)
	require.NoError(t, err)
	require.NoError(t, utiljson.Unmarshal(text, &content))
	return encoded, content
}

// only returns the parts of some JSON.
func only(content any, parts decide.Parts) any {
	switch content := content.(type) {
	case map[string]any:
		kept := map[string]any{}
		for name, inner := range content {
			if within, wanted := parts[name]; wanted || parts == nil {
				kept[name] = only(inner, within)
			}
		}
		return kept
	case []any:
		kept := []any{}
		for _, inner := range content {
			kept = append(kept, only(inner, parts))
		}
		return kept
	default:
		return content
	}
}

// somePath leads to something in the JSON.
func somePath(random *rand.Rand, content any) []string {
	if items, _ := content.([]any); len(items) > 0 {
		content = items[0]
	}
	fields, _ := content.(map[string]any)
	if len(fields) == 0 {
		return nil
	}
	name := slices.Sorted(maps.Keys(fields))[random.IntN(len(fields))]
	if random.IntN(4) == 0 {
		return []string{name}
	}
	return append([]string{name}, somePath(random, fields[name])...)
}

func TestAnExcerptOfAnyBuiltInKindIsThatOfItsJSON(t *testing.T) {
	random, filler, read, refused := rand.New(rand.NewPCG(1, 1)), newFiller(1), 0, 0
	types := scheme.Scheme.AllKnownTypes()
	for _, kind := range slices.SortedFunc(maps.Keys(types), func(a, b schema.GroupVersionKind) int { return strings.Compare(a.String(), b.String()) }) {
		var last map[string]any // its paths may lead to nothing in the next
		for range 3 {
			object, ok := reflect.New(types[kind]).Interface().(builtIn)
			if !ok {
				break
			}
			filler.Fill(object)
			encoded, content := encodings(t, kind, object)
			for range 8 {
				parts := decide.Parts{"kind": nil, "apiVersion": nil}.With(somePath(random, content)...)
				if last != nil {
					parts = parts.With(somePath(random, last)...)
				}
				plan := New(kind, parts)
				if refused++; plan == nil {
					continue
				} else if got, err := plan.Read(encoded); err == nil {
					require.Equal(t, only(content, parts), only(got, parts), "%s: %v", kind, parts)
					read, refused = read+1, refused-1
				} else {
					require.ErrorIs(t, err, ErrUnsure)
				}
			}
			last = content
		}
	}
	t.Logf("%d read, %d refused", read, refused)
	assert.Greater(t, read, 3*refused)
}

func TestAFieldOfANewerServerNeverLooksUnset(t *testing.T) {
	novel := protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1)
	nest := func(encoded []byte, numbers ...protowire.Number) []byte {
		for _, number := range slices.Backward(numbers) {
			encoded = protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), encoded)
		}
		return encoded
	}
	const spec, volumes, containers, volumeSource = 2, 1, 2, 2
	for name, test := range map[string]struct {
		encoded        []byte
		unsure, anyway []string
	}{
		"at the top":     {novel, []string{"novel", "novel.inner"}, []string{"spec", "spec.novel"}},
		"in the spec":    {nest(novel, spec), []string{"spec", "spec.novel"}, []string{"novel", "spec.nodeName", "status"}},
		"in a container": {nest(novel, spec, containers), []string{"spec.containers", "spec.containers.novel"}, []string{"spec.containers.image", "spec.novel"}},
		"in an embedded": {nest(novel, spec, volumes, volumeSource), []string{"spec.volumes", "spec.volumes.novel"}, []string{"spec.volumes.name", "spec.volumes.secret"}},
	} {
		for _, path := range slices.Concat(test.unsure, test.anyway) {
			_, err := New(corev1.SchemeGroupVersion.WithKind("Pod"), decide.Parts{}.With(strings.Split(path, ".")...)).Read(test.encoded)
			assert.Equal(t, slices.Contains(test.unsure, path), err != nil, "%s: %s: %v", name, path, err)
		}
	}
}

func TestWhatProtobufCannotTellHasNoPlan(t *testing.T) {
	statefulSet := schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}
	assert.Nil(t, New(statefulSet, decide.Parts{}.With("spec", "volumeClaimTemplates", "kind")))
	assert.NotNil(t, New(statefulSet, decide.Parts{}.With("spec", "volumeClaimTemplates", "spec")))
	assert.Nil(t, New(statefulSet, nil))
	assert.Nil(t, New(schema.GroupVersionKind{Group: "apps", Version: "v2", Kind: "StatefulSet"}, decide.Parts{}))
}

func TestABrokenMessageIsAnError(t *testing.T) {
	encoded, err := (&corev1.ConfigMap{Data: map[string]string{"key": "value"}}).Marshal()
	require.NoError(t, err)
	_, err = New(corev1.SchemeGroupVersion.WithKind("ConfigMap"), decide.Parts{"data": nil}).Read(encoded[:len(encoded)-1])
	require.ErrorIs(t, err, errMalformed)
}

func TestAFieldThatAnOlderServerWritesAsNullNeedsJSON(t *testing.T) {
	encoded, err := (&batchv1.Job{Spec: batchv1.JobSpec{PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: make([]batchv1.PodFailurePolicyRule, 1)}}}).Marshal()
	require.NoError(t, err)
	_, err = New(batchv1.SchemeGroupVersion.WithKind("Job"), decide.Parts{}.With("spec", "podFailurePolicy")).Read(encoded)
	require.ErrorIs(t, err, ErrUnsure)
}
