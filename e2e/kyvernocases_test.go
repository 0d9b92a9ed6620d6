package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// recording is what Kyverno 1.19.0 deleted of the same objects, for each policy.
type recording struct {
	NamespaceLabels json.RawMessage
	Objects         []json.RawMessage
	Cases           []struct {
		Policy  json.RawMessage
		Deleted []string
	}
}

// recordedObject creates the object with its status, which only a Pod has here.
func (s *scene) recordedObject(document json.RawMessage) object {
	s.Helper()
	var recorded struct{ Status struct{ Phase string } }
	require.NoError(s, json.Unmarshal(document, &recorded))
	o := s.apply(string(document))
	if recorded.Status.Phase != "" {
		s.setStatus(o, "phase: "+recorded.Status.Phase)
	}
	return o
}

func TestEachRecordedPolicyDeletesWhatItDidInKyverno(t *testing.T) {
	content, err := os.ReadFile("testdata/kyverno-cases.json")
	require.NoError(t, err)
	var recorded recording
	require.NoError(t, json.Unmarshal(content, &recorded))
	for _, verbs := range []string{deleting, "list,delete"} {
		t.Run(verbs, func(t *testing.T) {
			s := newScene(t).withClusterKyverno()
			s.grant(verbs, "configmaps", "pods", "deployments.apps")
			objects, policies := make([][]object, len(recorded.Cases)), make([]object, len(recorded.Cases))
			for i, each := range recorded.Cases {
				within := *s
				within.namespace = s.otherNamespace("labels: " + string(recorded.NamespaceLabels)).GetName()
				for _, document := range recorded.Objects {
					objects[i] = append(objects[i], within.recordedObject(document))
				}
				policies[i] = s.removeAtEnd(within.apply(strings.ReplaceAll(string(each.Policy), "$NAMESPACE", within.namespace)))
			}
			made := time.Now()
			s.until("the objects are as old as some policies ask", func() bool { return time.Since(made) > 6*time.Second })
			for _, policy := range policies {
				s.missedItsTick(policy)
			}
			s.start()
			for i, each := range recorded.Cases {
				s.awaitCatchUp(policies[i])
				var gone []string
				for _, o := range objects[i] {
					if slices.Contains(each.Deleted, o.GetName()) {
						s.requireDeleted(o)
					}
					if s.current(o) == nil {
						gone = append(gone, o.GetName())
					}
				}
				assert.ElementsMatch(t, each.Deleted, gone, policies[i].GetName())
			}
		})
	}
}

// The files are the Kyverno community's, so they are not kept here.
func TestThePoliciesOfKyvernosLibraryDeleteWhatTheyDescribe(t *testing.T) {
	dir := os.Getenv("LAPSE_KYVERNO_LIBRARY")
	if dir == "" {
		t.Skip("set LAPSE_KYVERNO_LIBRARY to a folder with the library's policies for bare Pods and empty ReplicaSets")
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			s := newBareScene(t)
			s.applyFiles("../deploy/crds/kyverno/*.yaml")
			s.kyvernoRole("list, delete", "pods", "replicasets")
			s.startInstalled()
			s.awaitInstalledRight("delete", "replicasets.apps")
			policy := s.missedItsTick(s.removeAtEnd(s.applyFiles(path)[0]))
			require.NoError(t, s.lapse.Stop())

			replicaSet := func(name, replicas string) object {
				return s.apply(manifest("apps/v1", "ReplicaSet", name, "spec: {replicas: "+replicas+
					", selector: {matchLabels: {app: "+name+"}}, template: {metadata: {labels: {app: "+name+"}}, spec: {"+containers+"}}}"))
			}
			bare, empty, fresh, full := s.pod("bare"), s.backdate(replicaSet("empty", "0")), replicaSet("fresh", "0"), replicaSet("full", "1")
			goes, stays := []object{empty, fresh}, []object{full, s.awaitDependent(full, "v1", "Pod"), bare}
			if conditions, _, _ := unstructured.NestedSlice(policy.Object, "spec", "conditions", "all"); strings.Contains(policy.GetName(), "bare") {
				goes, stays = []object{bare}, append(stays[:2], empty, fresh)
			} else if len(conditions) == 2 { // the second asks for an age
				goes, stays = []object{empty}, append(stays, fresh)
			}
			s.missedItsTick(s.current(policy))
			s.start()
			s.requireDeleted(goes...)
			s.awaitCatchUp(policy)
			s.requirePresent(stays...)
		})
	}
}
