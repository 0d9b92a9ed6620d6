package restore

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers"
)

// contents is the objects of one entry.
type contents struct {
	first  *unstructured.Unstructured // the one that was deleted
	byUID  map[types.UID]*unstructured.Unstructured
	byName map[string]*unstructured.Unstructured
}

func nameOf(kind string, object *unstructured.Unstructured) string {
	return path.Join(kind, object.GetNamespace(), object.GetName())
}

func contentsOf(entry Entry) contents {
	c := contents{byUID: map[types.UID]*unstructured.Unstructured{}, byName: map[string]*unstructured.Unstructured{}}
	for _, object := range entry.Objects {
		c.first = cmp.Or(c.first, object)
		c.byUID[object.GetUID()], c.byName[nameOf(kindOf(object), object)] = object, object
	}
	return c
}

// leavesOut reports whether an object that went along with another is better left to Kubernetes, or was on its way out.
func (c contents) leavesOut(object *unstructured.Unstructured) bool {
	controller, owners := metav1.GetControllerOf(object), object.GetOwnerReferences()
	if object.GetDeletionTimestamp() != nil || decide.Remade(object.GroupVersionKind().GroupKind(), controller) ||
		len(owners) > 0 && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return !c.isPodLeftOut(owner) }) {
		return true
	}
	switch kindOf(object) {
	case "ConfigMap":
		return object.GetName() == "kube-root-ca.crt"
	case "Endpoints":
		if service := c.byName[nameOf("Service", object)]; service != nil {
			return has(service, "spec", "selector")
		}
		return object.GetAnnotations()[corev1.EndpointsLastChangeTriggerTime]+object.GetLabels()["endpoints.kubernetes.io/managed-by"] != ""
	case "ReplicaSet.apps": // an empty one is a revision to go back to, and a paused Deployment makes none
		replicas, stated, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
		return controller != nil && controller.Kind == "Deployment" && (replicas > 0 || !stated) && (c.byUID[controller.UID] == nil || !has(c.byUID[controller.UID], "spec", "paused"))
	case "Job.batch":
		return controller != nil && controller.Kind == "CronJob" && !hasFinished(object)
	case "ResourceClaim.resource.k8s.io":
		return object.GetAnnotations()["resource.kubernetes.io/pod-claim-name"] != ""
	case "PersistentVolumeClaim":
		return controller != nil && isEphemeral(object, c.byUID[controller.UID])
	default:
		return false
	}
}

// isPodLeftOut is for what makes sense only with its Pod. An owner that the entry lacks is one that lapse could not list.
func (c contents) isPodLeftOut(owner metav1.OwnerReference) bool {
	pod := c.byUID[owner.UID]
	return pod != nil && kindOf(pod) == "Pod" && decide.Remade(pod.GroupVersionKind().GroupKind(), metav1.GetControllerOf(pod)) && pod != c.first
}

func isEphemeral(claim, owner *unstructured.Unstructured) bool {
	return owner != nil && kindOf(owner) == "Pod" && slices.ContainsFunc(mappings(owner, "spec", "volumes"), func(volume map[string]any) bool {
		name, _ := volume["name"].(string)
		return volume["ephemeral"] != nil && owner.GetName()+"-"+name == claim.GetName()
	})
}

// The stages of a restore. What holds data comes before whatever could make it anew. What was admitted once comes before
// the limits, and what makes Pods after them.
const (
	namespaceStage = iota
	definitionStage
	accountStage
	dataStage
	serviceStage
	passiveStage
	limitStage
	revisionStage
	activeStage
	lastStage
)

func stageOf(object *unstructured.Unstructured) int {
	switch kind := object.GroupVersionKind(); kindOf(object) {
	case "Namespace":
		return namespaceStage
	case "CustomResourceDefinition.apiextensions.k8s.io", "PriorityClass.scheduling.k8s.io", "StorageClass.storage.k8s.io", "RuntimeClass.node.k8s.io", "IngressClass.networking.k8s.io":
		return definitionStage
	case "ServiceAccount", "NetworkPolicy.networking.k8s.io", "Role.rbac.authorization.k8s.io", "ClusterRole.rbac.authorization.k8s.io", "PersistentVolume":
		return accountStage
	case "Secret", "ConfigMap", "PersistentVolumeClaim", "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return dataStage
	case "Service":
		return serviceStage
	case "LimitRange", "ResourceQuota":
		return limitStage
	case "ReplicaSet.apps":
		return revisionStage
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicationController", "CronJob.batch", "Job.batch":
		if hasFinished(object) {
			return passiveStage
		}
		return activeStage
	default:
		switch {
		case slices.Contains([]string{"autoscaling", "policy", "admissionregistration.k8s.io", "apiregistration.k8s.io"}, kind.Group):
			return lastStage
		case informers.IsBuiltIn(kind.Group):
			return passiveStage
		default:
			return activeStage
		}
	}
}

// inStages groups the pieces, with owners first within each group.
func inStages(pieces []*piece, byUID map[types.UID]*piece) (stages [lastStage + 1][]*piece) {
	depths := map[*piece]int{}
	var depthOf func(*piece) int
	depthOf = func(p *piece) int {
		if _, known := depths[p]; !known {
			depths[p] = 0 // owners can form a ring
			for _, owner := range p.GetOwnerReferences() {
				if above := byUID[owner.UID]; above != nil {
					depths[p] = max(depths[p], depthOf(above)+1)
				}
			}
		}
		return depths[p]
	}
	slices.SortStableFunc(pieces, func(a, b *piece) int { return cmp.Compare(depthOf(a), depthOf(b)) })
	for _, p := range pieces {
		stage := stageOf(p.Unstructured)
		stages[stage] = append(stages[stage], p)
	}
	return stages
}
