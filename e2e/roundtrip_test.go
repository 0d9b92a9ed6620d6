package e2e

import (
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers"
)

// contentsOf returns the objects of the resources in the scene's namespace, by kind and name.
func (s *scene) contentsOf(resources []*decide.Resource) map[string]object {
	s.Helper()
	found := map[string]object{}
	for _, resource := range resources {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(resource.GroupVersion().WithKind(resource.Kind + "List"))
		require.NoError(s, cluster.Client.List(s.Context(), list, client.InNamespace(s.namespace)))
		for _, item := range list.Items {
			found[path.Join(resource.Kind, item.GetName())] = &item
		}
	}
	return found
}

// comparableOf leaves out the fields that docs/archive.md lists, but for those that only a changed cluster touches.
func comparableOf(o object) map[string]any {
	o = o.DeepCopy()
	owners := o.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = ""
	}
	o.SetOwnerReferences(owners)
	paths := []string{"metadata uid", "metadata resourceVersion", "metadata generation", "metadata creationTimestamp", "metadata managedFields", "metadata finalizers"}
	switch name := o.GetKind() + "/" + o.GetName(); {
	case o.GetKind() == "Job":
		paths = append(paths, "spec selector", "spec suspend", "spec ttlSecondsAfterFinished")
		for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
			paths = append(paths, "metadata labels "+label, "spec template metadata labels "+label)
		}
	case o.GetKind() == "Pod":
		paths = append(paths, "spec priority", "spec schedulingGates")
	case o.GetKind() == "PersistentVolumeClaim":
		paths = append(paths, "metadata annotations", "spec storageClassName")
	case name == "Service/shop":
		paths = append(paths, "spec clusterIP", "spec clusterIPs", "spec healthCheckNodePort")
		delete(field(o, "spec", "ports").([]any)[0].(map[string]any), "nodePort")
	}
	if o.GetName() != "done" && o.GetName() != "once" {
		paths = append(paths, "status")
	}
	for _, each := range paths {
		unstructured.RemoveNestedField(o.Object, strings.Fields(each)...)
	}
	return o.Object
}

func (s *scene) applyEveryKind(served []*decide.Resource) {
	s.Helper()
	text, err := os.ReadFile("testdata/every-kind.yaml")
	require.NoError(s, err)
	for _, document := range strings.Split(string(text), "---\n")[1:] {
		if slices.ContainsFunc(served, func(r *decide.Resource) bool { return strings.Contains(document, "kind: "+r.Kind+", metadata") }) {
			s.apply(document)
		}
	}
}

func TestANamespaceComesBackAsAWorkingSystemInAClusterThatHasChanged(t *testing.T) {
	needs(t, "helm", "kubectl")
	completeCluster(t)
	s := newScene(t, "namespaces")
	s.grant(reading, "*.*")
	served, err := informers.Discover(t.Context(), cluster.Admin())
	require.NoError(t, err)
	// Events are not archived, and only a kubelet asks for a Pod's certificate.
	served = slices.DeleteFunc(served, func(r *decide.Resource) bool {
		return r.IsReleases() || !r.Namespaced || r.IsEvents() || r.Kind == "PodCertificateRequest"
	})
	user := s.archiving(s.folderStore(), "--archive-secrets")
	user.must("kubectl create priorityclass usual --value=1; helm install shop testdata/shop-chart; helm upgrade shop testdata/shop-chart --set image=second")
	s.apply(manifest("v1", "PersistentVolume", "data", "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}, claimRef: {name: data, namespace: "+s.namespace+"}}"))
	s.applyEveryKind(served)
	named := func(name string) (found object) {
		s.until(name+" exists", func() bool {
			found = s.contentsOf(slices.DeleteFunc(slices.Clone(served), func(r *decide.Resource) bool { return r.Kind != path.Dir(name) }))[name]
			return found != nil
		})
		return found
	}
	s.setStatus(named("Pod/once"), "phase: Succeeded")
	s.setStatus(s.awaitDependent(named("Job/done"), "v1", "Pod"), "phase: Succeeded")
	s.awaitDependent(named("Deployment/paused"), "apps/v1", "ReplicaSet")
	user.must("kubectl wait --for=condition=Complete job/done; kubectl wait --for=jsonpath={.status.phase}=Bound pvc/data; kubectl rollout pause deploy/paused")
	// No Pod ever becomes ready here, so the rollout is helped to its end.
	user.must(`kubectl delete pods -l app=shop; kubectl scale --replicas=0 $(kubectl get rs -l app=shop -o name --sort-by='.metadata.annotations.deployment\.kubernetes\.io/revision' | head -1)`)
	s.until("the StatefulSet owns its claim", func() bool { return len(named("PersistentVolumeClaim/disk-db-0").GetOwnerReferences()) > 0 })
	before := s.contentsOf(served)
	for _, resource := range served {
		require.True(t, slices.ContainsFunc(slices.Collect(maps.Values(before)), func(o object) bool { return o.GetKind() == resource.Kind }), "there is no %s", resource.Kind)
	}
	namespace := s.apply(namespaceManifest(s.namespace, expired))
	s.requireDeleted(namespace)

	shop := before["Service/shop"]
	nodePort := func(o object, i int) any { return field(o, "spec", "ports").([]any)[i].(map[string]any)["nodePort"] }
	s.apply(manifest("v1", "Service", "squatter", fmt.Sprintf("spec: {type: NodePort, clusterIP: %s, ports: [{name: a, port: 1, nodePort: %d}, {name: b, port: 2, nodePort: %d}]}",
		field(shop, "spec", "clusterIP"), nodePort(shop, 0), field(shop, "spec", "healthCheckNodePort")), "namespace: default"))
	s.apply(manifest("storage.k8s.io/v1", "StorageClass", "new", "provisioner: example.com/none", annotation("storageclass.kubernetes.io/is-default-class", "true")))
	s.apply(manifest("networking.k8s.io/v1", "IngressClass", "new", "spec: {controller: example.com/none}", annotation("ingressclass.kubernetes.io/is-default-class", "true")))
	user.must(`kubectl delete priorityclass usual; kubectl create priorityclass usual --value=2 --global-default; kubectl patch pv data -p '{"spec":{"claimRef":{"uid":null}}}'`)

	assert.Contains(t, user.must(`lapse restore "$A" --dry-run namespace/`+s.namespace), "deployments.apps/shop restored (dry run)\n")
	user.refused("kubectl get namespace " + s.namespace)
	output := user.must(`lapse restore "$A" namespace/` + s.namespace)
	assert.NotRegexp(t, "did not come back|without its owner|not known to be in effect", output)
	for _, app := range []string{"shop", "paused", "alone", "old", "db", "running"} {
		s.awaitOutput(user.shell, "kubectl get pods -o name -l app="+app, "pod/")
	}
	user.must("kubectl wait --for=jsonpath={.status.phase}=Bound pvc/data --timeout=60s")
	after := s.contentsOf(served)
	for name, o := range before {
		// What a controller has made for a workload or a Service is made anew.
		if metav1.GetControllerOf(o) == nil && name != "Endpoints/shop" && name != "Endpoints/headless" || name == "PersistentVolumeClaim/disk-db-0" {
			require.Contains(t, after, name, output)
			assert.Equal(t, comparableOf(o), comparableOf(after[name]), name)
		}
	}
	assert.NotEqual(t, nodePort(shop, 0), nodePort(after["Service/shop"], 0))
	assert.Empty(t, user.must("kubectl get pods -o name -l app=done"), "what had finished does not run again")
	assert.Equal(t, "first second", user.must("kubectl get rs -l app=shop -o jsonpath={..image} | xargs -n1 | sort | xargs printf '%s ' | sed 's/ $//'"))
	// The claims that no volume can serve had that complaint before.
	assert.Empty(t, user.must("kubectl get events -o name --field-selector type=Warning,reason!=ProvisioningFailed,source!=lapse"), user.must("kubectl get events"))

	user.must("helm upgrade shop testdata/shop-chart --set image=third; helm rollback shop 1")
	assert.Equal(t, "first first", user.must("kubectl get deploy/shop cm/shop -o jsonpath={..image}"))
	user.must(regexp.MustCompile(`lapse unprotect .*`).FindString(output))
	s.requireDeleteAccepted(s.reborn(namespace))
}

func TestARestoredQuotaIsInForceBeforeTheWorkloads(t *testing.T) {
	needs(t, "kubectl")
	completeCluster(t)
	s := newScene(t, "namespaces")
	s.grant(reading, "*.*")
	user := s.archiving(s.folderStore())
	user.must("kubectl create quota two --hard=pods=2; kubectl wait --for=jsonpath={.status.hard.pods}=2 quota/two; kubectl create deployment ten --image=none --replicas=10")
	s.requireDeleted(s.apply(namespaceManifest(s.namespace, expired)))
	user.must(`lapse restore "$A" namespace/` + s.namespace + "; kubectl wait --for=condition=ReplicaFailure deploy/ten --timeout=60s")
	s.awaitOutput(user.shell, "kubectl get quota two -o jsonpath={.status.used.pods}", "2")
	assert.LessOrEqual(t, strings.Count(user.must("kubectl get pods -o name"), "pod/"), 2)
}
