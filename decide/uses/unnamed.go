package uses

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
)

// The tables hold globs, in which * stands for any text.
var (
	// readByName are the names that Kubernetes, a platform or a well-known program makes or looks for.
	readByName = map[kind]table{
		configMap: tableOf(
			"kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert", "istio-ca-crl", "istio", "istio-sidecar-injector*", "linkerd-*",
			"aws-auth", "amazon-vpc-cni", "cluster-info", "kubeadm-config", "kubelet-config*", "kube-proxy*", "coredns*", "kube-dns*",
			"extension-apiserver-authentication", "kube-apiserver-legacy-service-account-token-tracking", "cluster-autoscaler-*",
			"argocd-*", "artifact-repositories", "workflow-controller-configmap", "argo-rollouts-*", "kyverno", "kyverno-metrics",
			"ingress-nginx-*", "nginx-configuration", "tcp-services", "udp-services", "kubernetes-dashboard-settings",
			"config-autoscaler", "config-defaults", "config-deployment", "config-domain", "config-features", "config-gc", "config-leader-election",
			"config-logging", "config-network", "config-observability", "config-tracing", "config-istio", "config-kourier", "config-certmanager",
		),
		secret: tableOf(
			"argocd-*", "argo-rollouts-*", "istio-ca-secret", "cacerts", "kubernetes-dashboard-*", "*.node-password.k3s", "k3s-serving", "ingress-nginx-admission",
			"*-webhook-ca", "*-webhook-cert", "*-webhook-certs", "*-webhook-tls", "webhook-certs", "webhook-server-cert", "*.svc.kyverno-tls-*",
		),
	}
	// Knative and Tekton read further settings by names that anyone might choose, so these count only in their namespaces.
	settingsNames, settingsNamespaces = tableOf("config-*", "feature-flags"), tableOf("knative-*", "tekton-*", "openshift-pipelines")
	// platformNamespaces are a platform's own. Its controllers read what is there through the API.
	platformNamespaces = tableOf("openshift", "openshift-*", "gke-*", "gmp-*", "amazon-*", "cattle-*", "kube-system", "kube-public")

	secretTypes = []string{"helm.sh/release.v1", "kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"}
	// foundBy are the labels and annotations by which a program finds, locks with or copies an object.
	foundBy = tableOf(
		"grafana_dashboard", "grafana_datasource", "grafana_alert", "grafana_notifier", "prometheus_rule", "loki_rule", "fluentd_config",
		"argocd.argoproj.io/secret-type", "workflows.argoproj.io/configmap-type", "sealedsecrets.bitnami.com/*", "openpolicyagent.org/*", "istio/multiCluster",
		"control-plane.alpha.kubernetes.io/leader", "kubernetes.io/service-account.name", "cert-manager.io/allow-direct-injection", "jenkins.io/credentials-type",
		"reflector.v1.k8s.emberstack.com/*", "replicator.v1.mittwald.de/*", "kubed.appscode.com/*", "*.knative.dev/release", "knative.dev/example-checksum",
	)
	// managedBy are the labels and annotations that a deploy tool or an operator leaves on what it manages.
	managedBy = tableOf(
		"meta.helm.sh/release-name", "helm.sh/hook", "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "argocd.argoproj.io/hook",
		"*.toolkit.fluxcd.io/name", "fluxcd.io/sync-gc-mark", "config.k8s.io/owning-inventory", "objectset.rio.cattle.io/*", "kapp.k14s.io/*",
		"cert-manager.io/certificate-name", "cnpg.io/cluster", "reconcile.external-secrets.io/*", "generate.kyverno.io/*", "olm.managed",
		"addonmanager.kubernetes.io/mode", "eks.amazonaws.com/component", "components.gke.io/*", "kubernetes.io/minikube-addons", "kubernetes.azure.com/managedby",
		"*.openshift.io/inject-cabundle", "*.openshift.io/originating-service-name", "config.openshift.io/inject-trusted-cabundle", "openshift.io/owning-component",
	)
	// Argo CD may track by a label that is also in common use, so its writes are what shows it.
	fieldManagers = []string{"argocd-controller", "argocd-application-controller", "kustomize-controller", "helm-controller", "helm"}
)

const managedByLabel = "app.kubernetes.io/managed-by"

// Unnamed says why the object is in use whether or not anything names it. It is empty if nothing shows that.
// The body of a Secret must have its type.
func Unnamed(object *decide.Object) string {
	meta := object.Meta
	of, _ := kindOf(object.Resource)
	switch secretType := textIn(object.Body, "type"); {
	case readByName[of].has(meta.Name), of == configMap && settingsNames.has(meta.Name) && settingsNamespaces.has(meta.Namespace):
		return "Kubernetes or a well-known program reads it by its name"
	case platformNamespaces.has(meta.Namespace):
		return "its namespace is a platform's own"
	case of == secret && slices.Contains(secretTypes, secretType):
		return "it is a Secret of the type " + secretType
	case meta.Labels["owner"] == "helm":
		return "it is Helm's record of a release"
	case len(meta.OwnerReferences) > 0:
		return fmt.Sprintf("its owner, of the kind %q, manages it", meta.OwnerReferences[0].Kind)
	}
	if key := keyAmong(foundBy, meta); key != "" {
		return "a program finds it by " + key
	}
	return manager(object)
}

func manager(object *decide.Object) string {
	if key := keyAmong(managedBy, object.Meta); key != "" {
		return fmt.Sprintf("a deploy tool or an operator manages it, as %s shows", key)
	}
	// kustomize and kubectl only write, and would never miss what they wrote.
	if tool := strings.ToLower(object.Meta.Labels[managedByLabel]); tool != "" && !strings.HasPrefix(tool, "kustomize") && tool != "kubectl" {
		return fmt.Sprintf("%q manages it, as %s shows", object.Meta.Labels[managedByLabel], managedByLabel)
	}
	entries := object.Meta.ManagedFields
	if entries == nil && object.Body != nil {
		entries = (&unstructured.Unstructured{Object: object.Body}).GetManagedFields()
	}
	for _, entry := range entries {
		if slices.Contains(fieldManagers, entry.Manager) {
			return entry.Manager + " manages it, as its managedFields show"
		}
	}
	return ""
}

// table is a set of globs, each with one * at most, or else at both ends.
type table struct {
	exact map[string]bool
	globs [][]string // the parts around the stars
}

func tableOf(globs ...string) table {
	t := table{exact: map[string]bool{}}
	for _, glob := range globs {
		if parts := strings.Split(glob, "*"); len(parts) > 1 {
			t.globs = append(t.globs, parts)
		} else {
			t.exact[glob] = true
		}
	}
	return t
}

func (t table) has(text string) bool {
	return t.exact[text] || slices.ContainsFunc(t.globs, func(parts []string) bool {
		return strings.HasPrefix(text, parts[0]) && strings.HasSuffix(text, parts[len(parts)-1]) && strings.Contains(text, parts[1])
	})
}

// keyAmong returns the first by name of the labels and annotations that one of the globs matches.
func keyAmong(globs table, meta *metav1.ObjectMeta) (first string) {
	for _, values := range []map[string]string{meta.Labels, meta.Annotations} {
		for key := range values {
			if globs.has(key) {
				first = min(key, cmp.Or(first, key))
			}
		}
	}
	return first
}
