package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

type object = *unstructured.Unstructured

// Metadata is written as fields of a YAML flow mapping.
const (
	protected        = `labels: {lapse.dev/protect: "true"}`
	protectedExpired = `labels: {lapse.dev/protect: "true", cleanup.kyverno.io/ttl: "0"}`
	unprotected      = `labels: {lapse.dev/protect: null}`
	expired          = `labels: {cleanup.kyverno.io/ttl: "0"}`
	unlabelled       = `labels: {cleanup.kyverno.io/ttl: null}`
	containers       = `containers: [{name: main, image: none}]`
)

func ttl(value string) string { return fmt.Sprintf("labels: {%s: %q}", decide.TTLLabel, value) }

func instant(at time.Time) string { return at.UTC().Format("2006-01-02T150405Z") }

func annotation(key, value string) string { return fmt.Sprintf("annotations: {%s: %q}", key, value) }

func ownedBy(owner object) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %q, controller: true}]",
		owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

func manifest(apiVersion, kind, name, body string, metadata ...string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}", apiVersion, kind, strings.Join(append([]string{"name: " + name}, metadata...), ", "), body)
}

func namespaceManifest(name string, metadata ...string) string {
	return manifest("v1", "Namespace", name, "", metadata...)
}

func (s *scene) apply(document string) object {
	s.Helper()
	objects, err := cluster.Apply(s.Context(), s.namespace, []byte(strings.ReplaceAll(document, "\t", " ")))
	require.NoError(s, err, document)
	return objects[0]
}

func (s *scene) configMap(name string, metadata ...string) object {
	s.Helper()
	return s.apply(manifest("v1", "ConfigMap", name, "", metadata...))
}

func (s *scene) secret(name string, metadata ...string) object {
	s.Helper()
	return s.apply(manifest("v1", "Secret", name, "", metadata...))
}

// otherNamespace makes a Namespace and adds it to lapse's scope. It comes before start.
func (s *scene) otherNamespace(metadata ...string) object {
	s.Helper()
	namespace := s.apply(namespaceManifest(unique("other"), metadata...))
	s.scope = append(s.scope, namespace.GetName())
	return namespace
}

func in(namespace object) string { return "namespace: " + namespace.GetName() }

// deployment makes a Deployment whose template has the extra labels, and waits for its ReplicaSet and Pod.
func (s *scene) deployment(name, templateLabels string, metadata ...string) (deployment, replicaSet, pod object) {
	s.Helper()
	deployment = s.apply(manifest("apps/v1", "Deployment", name, fmt.Sprintf(
		"spec: {selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s, %s}}, spec: {%s}}}", name, templateLabels, containers), metadata...))
	replicaSet = s.awaitDependent(deployment, "apps/v1", "ReplicaSet")
	return deployment, replicaSet, s.awaitDependent(replicaSet, "v1", "Pod")
}

func (s *scene) awaitDependent(owner object, apiVersion, kind string) (dependent object) {
	s.Helper()
	s.until(owner.GetName()+" has a "+kind, func() bool {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
		require.NoError(s, cluster.Client.List(s.Context(), list, client.InNamespace(owner.GetNamespace())))
		for _, item := range list.Items {
			if metav1.IsControlledBy(&item, owner) {
				dependent = &item
			}
		}
		return dependent != nil
	})
	return dependent
}

// definition installs the kind Widget in the group. It serves v1 and a deprecated v1beta1.
func (s *scene) definition(group, scope string, metadata ...string) object {
	s.Helper()
	const schema = "served: true, schema: {openAPIV3Schema: {type: object}}"
	definition := s.apply(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets."+group, fmt.Sprintf(
		`spec: {group: %s, scope: %s, names: {kind: Widget, plural: widgets},
		versions: [{name: v1, storage: true, %s}, {name: v1beta1, storage: false, deprecated: true, %[3]s}]}`, group, scope, schema), metadata...))
	s.until("widgets are served", func() bool {
		return cluster.Clientset.RESTClient().Get().AbsPath("/apis", group, "v1/widgets").Do(s.Context()).Error() == nil
	})
	return definition
}

// customKind installs a kind in version v1 that takes any content, until the end of the test.
func (s *scene) customKind(group, kind, scope string, metadata ...string) object {
	s.Helper()
	plural := strings.Replace(strings.ToLower(kind)+"s", "sss", "sses", 1)
	definition := s.removeAtEnd(s.apply(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, fmt.Sprintf(
		`spec: {group: %s, scope: %s, names: {kind: %s, plural: %s}, versions: [{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`, group, scope, kind, plural),
		append(metadata, annotation("api-approved.kubernetes.io", "unapproved, for tests"))...)))
	s.until(plural+" are served", func() bool {
		return cluster.Clientset.RESTClient().Get().AbsPath("/apis", group, "v1", plural).Do(s.Context()).Error() == nil
	})
	return definition
}

// gadgets is a custom resource in a group that no other test uses.
type gadgets struct {
	scene           *scene
	definition      object
	group, resource string
}

func (s *scene) ownGadgets(scope string, metadata ...string) gadgets {
	s.Helper()
	group := unique("group") + ".example.com"
	return gadgets{s, s.customKind(group, "Gadget", scope, metadata...), group, "gadgets." + group}
}

func (g gadgets) create(name string, metadata ...string) object {
	g.scene.Helper()
	return g.scene.apply(manifest(g.group+"/v1", "Gadget", name, "", metadata...))
}

// requests picks all that go to the group.
func (g gadgets) requests(r request) bool { return strings.HasPrefix(r.path, "/apis/"+g.group+"/") }

// configMaps makes many at once, named by their number.
func (s *scene) configMaps(count int, fill func(*corev1.ConfigMap)) {
	s.Helper()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: numbered(i)}}
			fill(configMap)
			_, err := cluster.Clientset.CoreV1().ConfigMaps(s.namespace).Create(s.Context(), configMap, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(s, group.Wait())
}

func numbered(i int) string { return fmt.Sprintf("build-artifact-%06d", i) }

func withTTL(value string) func(*corev1.ConfigMap) {
	return func(configMap *corev1.ConfigMap) { configMap.Labels = map[string]string{decide.TTLLabel: value} }
}

func (s *scene) configMapsLeft() []corev1.ConfigMap {
	s.Helper()
	list, err := cluster.Clientset.CoreV1().ConfigMaps(s.namespace).List(s.Context(), metav1.ListOptions{})
	require.NoError(s, err)
	return list.Items
}

func (s *scene) yesterdaysConfigMap(name string, metadata ...string) object {
	s.Helper()
	return s.backdate(s.configMap(name, metadata...))
}

// backdate makes a ConfigMap, Deployment, ReplicaSet or Namespace a day old, and untouched since.
// It writes to etcd, since the API server sets those times itself.
func (s *scene) backdate(o object) object {
	s.Helper()
	yesterday, managers := metav1.NewTime(time.Now().Add(-24*time.Hour)), o.GetManagedFields()
	for i := range managers {
		managers[i].Time = &yesterday
	}
	o.SetManagedFields(managers)
	o.SetCreationTimestamp(yesterday)
	return s.store(strings.ToLower(o.GetKind())+"s", o)
}

// store writes the object to that folder of etcd, past the API server.
func (s *scene) store(folder string, o object) object {
	s.Helper()
	o.SetResourceVersion("")
	value, err := o.MarshalJSON()
	require.NoError(s, err)
	body, err := json.Marshal(map[string][]byte{"key": []byte(path.Join("/registry", folder, o.GetNamespace(), o.GetName())), "value": value})
	require.NoError(s, err)
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost, cluster.EtcdURL()+"/v3/kv/put", bytes.NewReader(body))
	require.NoError(s, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	require.NoError(s, response.Body.Close())
	require.Equal(s, http.StatusOK, response.StatusCode)
	return o
}

func patchMetadata(ctx context.Context, o object, metadata ...string) error {
	patch, err := yaml.YAMLToJSON([]byte("metadata: {" + strings.Join(metadata, ", ") + "}"))
	if err != nil {
		return err
	}
	return cluster.Client.Patch(ctx, o.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}

func (s *scene) patch(o object, metadata ...string) {
	s.Helper()
	require.NoError(s, patchMetadata(s.Context(), o, metadata...))
}

func (s *scene) remove(o object) {
	s.Helper()
	require.NoError(s, cluster.Client.Delete(s.Context(), o))
	s.awaitGone(o)
}

func (s *scene) removeAllAtEnd(objects ...object) {
	for _, o := range objects {
		s.removeAtEnd(o)
	}
}

// removeAtEnd is for objects that would disturb later tests.
func (s *scene) removeAtEnd(o object) object {
	s.Cleanup(func() {
		ctx := context.Background() // the test's own has ended
		require.NoError(s, client.IgnoreNotFound(cluster.Client.Delete(ctx, o)))
		require.NoError(s, harness.Until(ctx, func() (bool, error) {
			now := o.DeepCopy()
			return apierrors.IsNotFound(cluster.Client.Get(ctx, client.ObjectKeyFromObject(o), now)) || now.GetUID() != o.GetUID(), nil
		}))
	})
	return o
}

// current returns the object as it is now, or nil if it is gone or has been replaced.
func (s *scene) current(o object) object {
	s.Helper()
	now := o.DeepCopy()
	err := cluster.Client.Get(s.Context(), client.ObjectKeyFromObject(o), now)
	require.NoError(s, client.IgnoreNotFound(err))
	if err != nil || now.GetUID() != o.GetUID() {
		return nil
	}
	return now
}

func (s *scene) requirePresent(objects ...object) {
	s.Helper()
	for _, o := range objects {
		now := s.current(o)
		require.True(s, now != nil && now.GetDeletionTimestamp() == nil, "%s %s was deleted", o.GetKind(), o.GetName())
	}
}

func (s *scene) awaitGone(objects ...object) {
	s.Helper()
	for _, o := range objects {
		s.until(o.GetKind()+" "+o.GetName()+" is gone", func() bool { return s.current(o) == nil })
	}
}

func (s *scene) events(o object, reason string) []corev1.Event {
	s.Helper()
	list, err := cluster.Clientset.CoreV1().Events("").List(s.Context(), metav1.ListOptions{
		FieldSelector: fmt.Sprintf("involvedObject.uid=%s,reason=%s,type=Warning", o.GetUID(), reason),
	})
	require.NoError(s, err)
	return list.Items
}

func (s *scene) awaitEvent(o object, reason string) corev1.Event {
	s.Helper()
	s.until(o.GetName()+" has an Event "+reason, func() bool { return len(s.events(o, reason)) > 0 })
	return s.events(o, reason)[0]
}
