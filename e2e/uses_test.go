package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const canBeUnused = "configmaps, secrets, persistentvolumeclaims"

// usesScene has a cluster of its own, as any custom resource that another test has broken would hold the policy up.
func usesScene(t *testing.T) *scene {
	t.Helper()
	ownCluster(t)
	return clusterPolicyScene(t, "configmaps", "secrets", "persistentvolumeclaims").readingEverything()
}

func (s *scene) readingEverything() *scene {
	s.Helper()
	s.grant("list,watch", "*.*")
	return s
}

// candidate makes an object of the kind that its name begins with.
func (s *scene) candidate(name string, metadata ...string) object {
	s.Helper()
	switch kind, _, _ := strings.Cut(name, "-"); kind {
	case "cm":
		return s.configMap(name, metadata...)
	case "secret":
		return s.secret(name, metadata...)
	default:
		return s.apply(manifest("v1", "PersistentVolumeClaim", name, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}", metadata...))
	}
}

// holdersThatNoManifestMakes returns them by the name of what they use.
func (s *scene) holdersThatNoManifestMakes() map[string]object {
	s.Helper()
	debugged := s.pod("debugged")
	_, err := cluster.Clientset.CoreV1().Pods(s.namespace).Patch(s.Context(), "debugged", types.MergePatchType, []byte(`{"spec": {"ephemeralContainers": [{"name": "debug", "image": "none",
		"envFrom": [{"configMapRef": {"name": "cm-debug"}}], "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "secret-debug", "key": "a"}}}]}]}}`), metav1.PatchOptions{}, "ephemeralcontainers")
	require.NoError(s, err)
	finished := s.setStatus(s.apply(manifest("v1", "Pod", "finished", "spec: {"+containers+", volumes: [{name: a, persistentVolumeClaim: {claimName: claim-finished}}]}")), "phase: Succeeded")
	// The API server drops these two fields from what is written now, and keeps them where they are stored.
	node := s.apply(manifest("v1", "Node", "old", ""))
	node.Object["spec"] = map[string]any{"configSource": map[string]any{"configMap": map[string]any{"namespace": s.namespace, "name": "cm-node", "kubeletConfigKey": "a"}}}
	clone := s.candidate("claim-elsewhere", "namespace: other")
	clone.Object["spec"].(map[string]any)["dataSourceRef"] = map[string]any{"kind": "PersistentVolumeClaim", "namespace": s.namespace, "name": "claim-shared"}
	owned := func(name string) string { return ownedBy(s.candidate(name)) }
	return map[string]object{
		"cm-anchor": s.secret("dependent", owned("cm-anchor")), "secret-anchor": s.configMap("dependent", owned("secret-anchor")), "claim-anchor": s.pod("dependent", owned("claim-anchor")),
		"cm-debug": debugged, "secret-debug": debugged, "claim-finished": finished, "cm-node": s.store("minions", node), "claim-shared": s.store("persistentvolumeclaims", clone),
	}
}

func TestEachReferenceKeepsItsObjectUntilItsHolderGoes(t *testing.T) {
	s := usesScene(t)
	s.apply(namespaceManifest("other"))
	for _, kind := range []string{
		"snapshot.storage.k8s.io VolumeSnapshot Namespaced", "snapshot.storage.k8s.io VolumeSnapshotClass Cluster", "traefik.io IngressRoute Namespaced",
		"cert-manager.io Certificate Namespaced", "cert-manager.io ClusterIssuer Cluster", "networking.istio.io Gateway Namespaced", "gateway.networking.k8s.io Gateway Namespaced",
		"external-secrets.io ExternalSecret Namespaced", "kubevirt.io VirtualMachine Namespaced",
	} {
		words := strings.Fields(kind)
		s.customKind(words[0], words[1], words[2])
	}
	text, err := os.ReadFile("testdata/holders.yaml")
	require.NoError(t, err)
	holderOf := s.holdersThatNoManifestMakes()
	for document := range strings.SplitSeq(regexp.MustCompile(`\bused\b`).ReplaceAllString(string(text), s.namespace), "\n---\n") {
		holder := s.apply(document)
		for _, found := range regexp.MustCompile(`[ ,/\[]((cm|secret|claim)-[a-z0-9][a-z0-9-]*)`).FindAllStringSubmatch(document, -1) {
			holderOf[found[1]] = holder
		}
	}
	holderOf["secret-by-annotation"] = holderOf["secret-provisioner"]
	var used []object
	for name := range holderOf {
		used = append(used, s.candidate(name))
	}
	require.Greater(t, len(used), 90)
	// These have the name of one that is used, or nearly, in another namespace or of another kind.
	orphans := []object{s.candidate("cm-orphan"), s.candidate("cm-volume-2"), s.candidate("secret-orphan"), s.candidate("claim-data-db"), s.secret("cm-volume"), s.configMap("cm-key", "namespace: other")}
	s.scope = append(s.scope, "other")
	policy := s.clusterPolicy("unused", "match: {resources: ["+canBeUnused+"]}", "exclude: [{names: [clone, claim-elsewhere, dependent]}]", "expire: {after: 2s, from: Unused}")

	planned := decode[plan](s.terminal(), "lapse plan -o json")
	for _, item := range planned.Items {
		if holder := holderOf[item.Name]; holder != nil && !item.Deletes {
			assert.Equal(t, "InUse", item.Reason, item.Name)
			assert.Regexp(t, `(?i)`+holder.GetKind()+`e?s\S* (\S+/)?`+holder.GetName()+`(,|$)`, item.Detail, item.Name)
		}
	}
	assert.Equal(t, [2]int{len(orphans) - 1, len(used)}, [2]int{planned.Totals.Deletes, planned.Totals.Kept})

	s.start()
	s.requireDeleted(orphans...)
	s.awaitStatus(policy, "counts all others as in use", func(status v1alpha1.PolicyStatus) bool {
		return status.Reasons["InUse"] == int64(len(used)) && status.Matched == int64(len(used))
	})
	s.passTime(2)
	s.requirePresent(used...)

	for _, holder := range holderOf {
		require.NoError(t, client.IgnoreNotFound(cluster.Client.Delete(t.Context(), holder, client.PropagationPolicy(metav1.DeletePropagationBackground))))
	}
	s.requireDeleteAccepted(used...)
}

func TestWhatIsUsedWithoutAReferenceOrIsManagedStays(t *testing.T) {
	s := usesScene(t)
	var staying []object
	for name := range strings.FieldsSeq(`kube-root-ca.crt openshift-service-ca.crt istio-ca-root-cert aws-auth cluster-info kubeadm-config kubelet-config
		extension-apiserver-authentication cluster-autoscaler-status argocd-rbac-cm artifact-repositories kyverno ingress-nginx-controller config-autoscaler`) {
		staying = append(staying, s.configMap(name))
	}
	for label := range strings.FieldsSeq(`grafana_dashboard grafana_datasource prometheus_rule fluentd_config argocd.argoproj.io/secret-type workflows.argoproj.io/configmap-type
		sealedsecrets.bitnami.com/sealed-secrets-key openpolicyagent.org/policy istio/multiCluster kustomize.toolkit.fluxcd.io/name helm.toolkit.fluxcd.io/name
		app.kubernetes.io/managed-by eks.amazonaws.com/component addonmanager.kubernetes.io/mode components.gke.io/component-name kubernetes.io/minikube-addons`) {
		staying = append(staying, s.secret(unique("labelled"), fmt.Sprintf("labels: {%s: some}", label)))
	}
	for key := range strings.FieldsSeq(`control-plane.alpha.kubernetes.io/leader reflector.v1.k8s.emberstack.com/reflection-allowed meta.helm.sh/release-name
		argocd.argoproj.io/tracking-id cert-manager.io/certificate-name service.beta.openshift.io/inject-cabundle`) {
		staying = append(staying, s.configMap(unique("annotated"), annotation(key, "some")))
	}
	account := s.apply(manifest("v1", "ServiceAccount", "known-to-vault", ""))
	tracked := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "tracked-by-label-5k9gb7m2tc"}, Data: map[string]string{"a": "b"}}
	require.NoError(t, cluster.Client.Create(t.Context(), tracked, client.FieldOwner("argocd-controller")))
	staying = append(staying,
		s.secret("argocd-secret"), s.secret("policy-webhook-ca"), s.configMap("record", "labels: {owner: helm}"), s.configMap("owned", ownedBy(account)),
		s.configMap(tracked.Name), s.candidate("claim-hibernated", "labels: {cnpg.io/cluster: db}"),
		s.apply(manifest("v1", "Secret", "release", "type: helm.sh/release.v1")), s.apply(manifest("v1", "Secret", "bootstrap", "type: bootstrap.kubernetes.io/token")),
		s.apply(manifest("v1", "Secret", "token", "type: kubernetes.io/service-account-token", annotation("kubernetes.io/service-account.name", account.GetName()))),
		s.configMap("console-config", in(s.apply(namespaceManifest("openshift-console")))))
	s.scope = nil
	// A report on an object, a policy that names it and the role for that policy use nothing.
	s.customKind("wgpolicyk8s.io", "PolicyReport", "Namespaced")
	s.apply(manifest("wgpolicyk8s.io/v1", "PolicyReport", "report", "scope: {name: reported}"))
	s.apply(manifest("rbac.authorization.k8s.io/v1", "Role", "lapse:policy", `rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [reported], verbs: [get, delete]}]`))
	s.policy("by-name", "match: {resources: [configmaps], names: [reported]}", "expire: {after: 1d}")
	going := []object{s.configMap("reported"), s.configMap("config-old"), s.configMap("generated-7h2fd8b6tc", "labels: {app.kubernetes.io/managed-by: kustomize-v5.4.2, app.kubernetes.io/instance: web}")}
	policy := s.clusterPolicy("unused", "match: {resources: ["+canBeUnused+"]}", "expire: {after: 1s, from: Unused}", `allowedOwners: ["*"]`)
	s.start()
	s.requireDeleted(going...)
	s.awaitStatus(policy, "counts them as in use", func(status v1alpha1.PolicyStatus) bool { return status.Reasons["InUse"] >= int64(len(staying)) })
	s.passTime(2)
	s.requirePresent(staying...)
}
