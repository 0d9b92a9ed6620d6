package helm

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// uninstallOrder is that of Helm 4. Helm 3 differs only in taking the webhooks with the kinds that are not named.
var uninstallOrder = strings.Fields(`ValidatingWebhookConfiguration MutatingWebhookConfiguration APIService Ingress IngressClass Service
	CronJob Job StatefulSet HorizontalPodAutoscaler Deployment ReplicaSet ReplicationController Pod DaemonSet
	RoleBinding Role ClusterRoleBinding ClusterRole CustomResourceDefinition PersistentVolumeClaim PersistentVolume StorageClass
	ConfigMap Secret ServiceAccount PodDisruptionBudget PodSecurityPolicy LimitRange ResourceQuota NetworkPolicy Namespace PriorityClass`)

// uninstallRank puts the other kinds last.
func uninstallRank(kind string) uint { return uint(slices.Index(uninstallOrder, kind)) }

// presentGroup follows the kinds that have left the group extensions. Their objects have moved with them.
func presentGroup(kind schema.GroupKind) string {
	switch {
	case kind.Group != "extensions":
		return kind.Group
	case kind.Kind == "Ingress" || kind.Kind == "NetworkPolicy":
		return "networking.k8s.io"
	default:
		return "apps"
	}
}

// Usual returns the resources that most charts are made of. The stock role edit may delete them.
func Usual() []schema.GroupResource {
	return resources(`secrets configmaps services serviceaccounts persistentvolumeclaims pods deployments.apps statefulsets.apps daemonsets.apps
		jobs.batch cronjobs.batch ingresses.networking.k8s.io networkpolicies.networking.k8s.io horizontalpodautoscalers.autoscaling poddisruptionbudgets.policy`)
}

// Editable returns those that the stock role edit may delete in every version of Kubernetes.
func Editable() []schema.GroupResource {
	return append(Usual(), resources("replicasets.apps replicationcontrollers leases.coordination.k8s.io")...)
}

func resources(names string) (parsed []schema.GroupResource) {
	for name := range strings.FieldsSeq(names) {
		parsed = append(parsed, schema.ParseGroupResource(name))
	}
	return parsed
}
