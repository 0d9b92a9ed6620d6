package decide

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func parseBody(t *testing.T, text string) (content map[string]any) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &content))
	return content
}

func TestEachCascadeWithoutAnOwnerReferenceIsABinding(t *testing.T) {
	for _, test := range []struct{ group, plural, spec, want string }{
		{"", "persistentvolumes", "persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: a, name: data}", "persistentvolumeclaims a/data"},
		{"", "persistentvolumes", "persistentVolumeReclaimPolicy: Recycle, claimRef: {namespace: a, name: data}", "persistentvolumeclaims a/data"},
		{"", "persistentvolumes", "persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: a, name: data}", ""},
		{"", "persistentvolumes", "persistentVolumeReclaimPolicy: Delete", ""},
		{"snapshot.storage.k8s.io", "volumesnapshotcontents", "deletionPolicy: Delete, volumeSnapshotRef: {namespace: a, name: x}", "volumesnapshots.snapshot.storage.k8s.io a/x"},
		{"snapshot.storage.k8s.io", "volumesnapshotcontents", "deletionPolicy: Retain, volumeSnapshotRef: {namespace: a, name: x}", ""},
		{"networking.k8s.io", "ipaddresses", "parentRef: {resource: services, namespace: a, name: web}", "services a/web"},
		{"", "pods", "nodeName: worker", "nodes worker"},
		{"", "endpoints", "", "services ci/own"},
		{"", "secrets", "", "serviceaccounts ci/builder"},
		{"", "configmaps", "", ""},
	} {
		meta := &metav1.ObjectMeta{Namespace: "ci", Name: "own", Annotations: map[string]string{"kubernetes.io/service-account.name": "builder"}}
		assert.Equal(t, "["+test.want+"]", fmt.Sprint(Bindings(resource(test.group, test.plural, ""), meta, parseBody(t, "spec: {"+test.spec+"}"))), test)
	}
}

func TestWhereNothingNamesAPropagationTheFinalizerDoes(t *testing.T) {
	for _, test := range []struct{ finalizer, annotation, want string }{
		{"orphan", "", "Orphan"},
		{"foregroundDeletion", "", "Foreground"},
		{"example.com/other", "", "Background"},
		{"foregroundDeletion", "Orphan", "Orphan"},
		{"orphan", "Background", "Foreground"},
	} {
		s := newSubject()
		if s.object.Finalizers = []string{test.finalizer}; test.annotation != "" {
			s.object.Annotations[PropagationAnnotation] = test.annotation
		}
		assert.EqualValues(t, test.want, s.judge(created.Add(day)).Propagation, test)
	}
}

func TestOnlyALabelThatCameWithAPodOrAClaimMayBeACopy(t *testing.T) {
	creator := wrote("kube-controller-manager", created, `{"f:metadata":{"f:labels":{"f:`+TTLLabel+`":{}}},"f:spec":{}}`)
	for name, test := range map[string]struct {
		plural           string
		controlled, want bool
		entry            metav1.ManagedFieldsEntry
	}{
		"a controller's Pod": {"pods", true, true, creator},
		"no managedFields":   {"pods", true, true, metav1.ManagedFieldsEntry{}},
		"labelled by hand":   {"pods", true, false, WrittenByHand()},
		"an orphaned Pod":    {"pods", false, true, creator},
		"a claim":            {"persistentvolumeclaims", false, true, creator},
		"a CronJob's Job":    {"jobs", true, false, creator},
	} {
		s := newSubject()
		s.resource, s.object.ManagedFields = resource("", test.plural, ""), []metav1.ManagedFieldsEntry{test.entry}
		s.ownedBy("apps/v1", "StatefulSet", test.controlled)
		_, may := s.record().MayBeCopy()
		assert.Equal(t, test.want, may, name)
	}
}

func TestAClaimIsUsedByAnUnfinishedPodOrByItsStatefulSet(t *testing.T) {
	const volumes = "volumes: [{name: a, persistentVolumeClaim: {claimName: data}}, {name: scratch, ephemeral: {}}, {name: b, emptyDir: {}}]"
	pods := resource("", "pods", "Pod")
	for phase, want := range map[string][]string{"Pending": {"data", "web-scratch"}, "Unknown": {"data", "web-scratch"}, "Succeeded": nil, "Failed": nil} {
		assert.Equal(t, want, ClaimsMounted(pods, parseBody(t, "{metadata: {name: web}, spec: {"+volumes+"}, status: {phase: "+phase+"}}")), phase)
	}
	set := parseBody(t, "{metadata: {name: db}, spec: {template: {spec: {"+volumes+"}}, volumeClaimTemplates: [{metadata: {name: disk}}]}}")
	assert.Equal(t, []string{"data"}, ClaimsMounted(resource("apps", "statefulsets", "StatefulSet"), set))
	assert.Equal(t, []string{ClaimStem("disk-db-12")}, ClaimStems(set))
	assert.NotContains(t, ClaimStems(set), ClaimStem("disk-db-copy-0"))
	assert.Empty(t, ClaimStem("disk-db-"))
}
