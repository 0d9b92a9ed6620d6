package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func recordMeta(number int32, labels ...string) *metav1.ObjectMeta {
	meta := &metav1.ObjectMeta{Namespace: "ci", Name: Revision{"a.v1", number}.RecordName(), UID: "uid", Labels: map[string]string{
		"owner": "helm", "name": "a.v1", "version": fmt.Sprint(number), "status": "deployed",
	}}
	for i := 0; i < len(labels); i += 2 {
		meta.Labels[labels[i]] = labels[i+1]
	}
	return meta
}

func packed(tb testing.TB, fields map[string]any) string {
	tb.Helper()
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	fields["name"], fields["version"] = "a.v1", 1
	require.NoError(tb, json.NewEncoder(writer).Encode(fields))
	require.NoError(tb, writer.Close())
	return base64.StdEncoding.EncodeToString(base64.StdEncoding.AppendEncode(nil, zipped.Bytes()))
}

func objectsIn(t *testing.T, manifest string) (names []string, err error) {
	t.Helper()
	contents, err := Read(recordMeta(1), packed(t, map[string]any{"manifest": manifest}), Ordinary())
	if err != nil {
		return nil, err
	}
	for _, object := range contents.Objects {
		names = append(names, strings.TrimSuffix(fmt.Sprint(object.Kind, " ", object.Namespace, "/", object.Name, " kept=", object.Kept), " kept=false"))
	}
	return names, nil
}

func TestAManifestIsReadAsHelmWouldHoweverItIsWritten(t *testing.T) {
	const a = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
	for manifest, want := range map[string][]string{
		"": nil, "---\n# Source: empty.yaml\n---\n\n": nil, "just text": nil, "kind: ConfigMap\nmetadata: {generateName: a-}": nil,
		"\ufeff" + a: {"ConfigMap /a"}, strings.ReplaceAll("---\n"+a+"--- # next\n"+a, "\n", "\r\n"): {"ConfigMap /a", "ConfigMap /a"},
		a + "  name: b\n  namespace:\n  labels: {x: a, x: b}":                                                                                  {"ConfigMap /b"},
		a + "  namespace: other\n  annotations: {helm.sh/resource-policy: ''}":                                                                 {"ConfigMap other/a kept=true"},
		a + "data:\n  text: |\n    ---\n    kind: Secret\n":                                                                                    {"ConfigMap /a"},
		"x: &m {name: 007, annotations: {helm.sh/resource-policy: keep}}\nkind: A\nmetadata: {<<: [*m]}":                                       {"A /007 kept=true"},
		`{"apiVersion": "extensions/v1beta1", "kind": "Ingress", "metadata": {"name": "old"}}`:                                                 {"Ingress.networking.k8s.io /old"},
		"apiVersion: apps/v1\nkind: DeploymentList\nmetadata: {annotations: {helm.sh/resource-policy: keep}}\nitems: [{metadata: {name: a}}]":  {"Deployment.apps /a kept=true"},
		"{kind: Zebra, metadata: {name: z}}\n---\n{kind: Aphid, metadata: {name: y}}\n---\n" + a + "---\n{kind: Service, metadata: {name: s}}": {"Service /s", "ConfigMap /a", "Aphid /y", "Zebra /z"},
	} {
		names, err := objectsIn(t, manifest)
		require.NoError(t, err, manifest)
		assert.Equal(t, want, names, manifest)
	}
}

func TestARecordThatIsDamagedOrTooLargeIsRefusedWithoutQuotingIt(t *testing.T) {
	for manifest, want := range map[string]string{
		"a: 1\n---\nhush: [":                  "document 2 of its manifest is not YAML",
		"a: *hush":                            "not YAML",
		strings.Repeat("hush", 1<<20):         "unpacks to more than 2 MiB",
		strings.Repeat("- hush\n", 30_000):    "more than 20000 keys and values in a document",
		strings.Repeat("hush\n---\n", 20_000): "100000 in all",
		"&a {kind: List, items: [*a, *a]}":    "too large",
		"&a {<<: [*a, *a, *a]}":               "too large",
		"x: &a {kind: A, metadata: {name: a}}\nitems: [" + strings.Repeat("*a,", 5001) + "]": "more than 5000 objects",
	} {
		_, err := objectsIn(t, manifest)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hush")
	}
	for _, data := range []string{"", "aHVzaA==", packed(t, map[string]any{"manifest": 1}), packed(t, map[string]any{"hooks": "hush"})} {
		_, err := Read(recordMeta(1), data, Ordinary())
		require.ErrorIs(t, err, errDamaged)
	}
	_, err := Read(recordMeta(2), packed(t, map[string]any{}), Ordinary())
	require.ErrorContains(t, err, "another release or revision")
}

func TestDeleteHooksCountUnlessTheReleaseSaysToGoWithoutThem(t *testing.T) {
	hookOf := func(meta *metav1.ObjectMeta, event, inChart string) string {
		contents, err := Read(meta, packed(t, map[string]any{
			"hooks": []any{map[string]any{"kind": "Job", "name": "drop", "events": []string{"test", event}}},
			"chart": map[string]any{"metadata": map[string]any{"annotations": map[string]string{SkipHooksKey: inChart}}},
		}), Ordinary())
		require.NoError(t, err)
		return contents.DeleteHook
	}
	assert.Equal(t, `"Job/drop"`, hookOf(recordMeta(1), "post-delete", ""))
	assert.Equal(t, `"Job/drop"`, hookOf(recordMeta(1, SkipHooksKey, "false"), "pre-delete", "no"))
	assert.Empty(t, hookOf(recordMeta(1), "pre-upgrade", ""))
	assert.Empty(t, hookOf(recordMeta(1), "pre-delete", "True"))
	assert.Empty(t, hookOf(recordMeta(1, SkipHooksKey, "true"), "pre-delete", ""))
}

func TestALockIsNoRevisionAndHasNoValues(t *testing.T) {
	top := recordMeta(1)
	lock, err := Lock(top, packed(t, map[string]any{"config": "hush", "manifest": "{kind: A, metadata: {name: a}}"}), Ordinary(), time.Now())
	require.NoError(t, err)
	contents, err := Read(&lock.ObjectMeta, base64.StdEncoding.EncodeToString(lock.Data["release"]), Ordinary())
	require.NoError(t, err)
	assert.Len(t, contents.Objects, 1)
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(lock.Data["release"])))
	require.NoError(t, err)
	var body map[string]any
	require.NoError(t, json.NewDecoder(unpacked).Decode(&body))
	assert.NotContains(t, body, "config")

	assert.Equal(t, History{[]*metav1.ObjectMeta{top}, &lock.ObjectMeta}, HistoryOf("a.v1", []*metav1.ObjectMeta{&lock.ObjectMeta, top}))
	heir := recordMeta(10, LockKey, "2", "status", lockStatus)
	assert.Equal(t, History{Records: []*metav1.ObjectMeta{top, &lock.ObjectMeta, heir}}, HistoryOf("a.v1", []*metav1.ObjectMeta{heir, &lock.ObjectMeta, top}))
	assert.Nil(t, HistoryOf("a.v1", []*metav1.ObjectMeta{recordMeta(1, "version", "2"), recordMeta(2, "name", "a"), recordMeta(3, "owner", "me")}).Top())
}

func TestARenewalIsTheLaterOfLabelAndAnnotation(t *testing.T) {
	for label, want := range map[string]string{"2031-01-01T000000Z": "2031-01-01T00:00:00Z", "2029-01-01t000000z": "2030-01-01T00:00:00Z", "soon": "soon"} {
		top := recordMeta(1, RenewedKey, label)
		top.Annotations = map[string]string{RenewedKey: "2030-01-01T00:00:00Z", LockKey: "2030-01-01T00:00:00Z"}
		assert.Equal(t, map[string]string{RenewedKey: want}, ReleaseOf(top, time.Time{}).Annotations)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add("x: &m {name: a}\nkind: List\nitems: [{kind: A, metadata: {<<: *m}}]\n---\n")
	f.Fuzz(func(t *testing.T, manifest string) {
		if objects, err := objectsOf(manifest, Ordinary()); err == nil {
			require.LessOrEqual(t, len(objects), maxObjects)
		}
	})
}
