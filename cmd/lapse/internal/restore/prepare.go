package restore

import (
	"context"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// restoredGate keeps a Pod that had finished from running again.
const restoredGate = "lapse.dev/restored"

func kindOf(object *unstructured.Unstructured) string {
	return object.GroupVersionKind().GroupKind().String()
}

// comesBackByItself reports whether one of a Namespace's contents is better left to Kubernetes, or was on its way out.
func comesBackByItself(object *unstructured.Unstructured) bool {
	switch kind := kindOf(object); {
	case object.GetDeletionTimestamp() != nil:
		return true
	case kind == "ConfigMap":
		return object.GetName() == "kube-root-ca.crt"
	case kind == "Endpoints":
		_, triggered := object.GetAnnotations()[corev1.EndpointsLastChangeTriggerTime]
		return triggered || object.GetLabels()["endpoints.kubernetes.io/managed-by"] != ""
	default:
		return metav1.GetControllerOf(object) != nil &&
			slices.Contains([]string{"Pod", "ReplicaSet.apps", "ControllerRevision.apps", "EndpointSlice.discovery.k8s.io"}, kind)
	}
}

// prepare takes out what belonged to the object's last life, and says where it then differs in a way that matters.
func (r *restorer) prepare(ctx context.Context, object *unstructured.Unstructured) (note string) {
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink",
		"finalizers", // their controllers put them back, and one that is gone would never take its own off
	} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	switch kindOf(object) {
	case "Job.batch":
		return prepareJob(object)
	case "Pod":
		return preparePod(object)
	case "PersistentVolumeClaim":
		return r.prepareClaim(ctx, object)
	case "PersistentVolume":
		prepareVolume(object)
	case "Secret":
		if object.Object["type"] == string(corev1.SecretTypeServiceAccountToken) {
			delete(object.Object, "data")
			dropAnnotations(object, corev1.ServiceAccountUIDKey)
			return "Kubernetes gives it a new token"
		}
	}
	return ""
}

func dropAnnotations(object *unstructured.Unstructured, prefixes ...string) {
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	object.SetAnnotations(annotations)
}

func prepareJob(job *unstructured.Unstructured) (note string) {
	if manual, _, _ := unstructured.NestedBool(job.Object, "spec", "manualSelector"); !manual {
		unstructured.RemoveNestedField(job.Object, "spec", "selector")
		for _, label := range []string{"controller-uid", batchv1.ControllerUidLabel} {
			unstructured.RemoveNestedField(job.Object, "metadata", "labels", label)
			unstructured.RemoveNestedField(job.Object, "spec", "template", "metadata", "labels", label)
		}
	}
	conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
	if !slices.ContainsFunc(conditions, func(entry any) bool {
		condition, _ := entry.(map[string]any)
		return condition["status"] == "True" && (condition["type"] == string(batchv1.JobComplete) || condition["type"] == string(batchv1.JobFailed))
	}) {
		return ""
	}
	_ = unstructured.SetNestedField(job.Object, true, "spec", "suspend") // without a spec, the API server refuses it
	return "it had finished, so it is suspended: set spec.suspend to false to run it again"
}

func preparePod(pod *unstructured.Unstructured) (note string) {
	unstructured.RemoveNestedField(pod.Object, "spec", "nodeName")
	unstructured.RemoveNestedField(pod.Object, "spec", "ephemeralContainers")
	if phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase"); phase != string(corev1.PodSucceeded) && phase != string(corev1.PodFailed) {
		return ""
	}
	_ = unstructured.SetNestedSlice(pod.Object, []any{map[string]any{"name": restoredGate}}, "spec", "schedulingGates") // as for a Job
	return "it had finished, so it has the scheduling gate " + restoredGate + ": remove that to run it again"
}

// dropAddresses lets the API server choose new ones for a Service.
func dropAddresses(service *unstructured.Unstructured) {
	spec, _ := service.Object["spec"].(map[string]any)
	if spec["clusterIP"] != corev1.ClusterIPNone {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	delete(spec, "healthCheckNodePort")
	ports, _ := spec["ports"].([]any)
	for _, entry := range ports {
		port, _ := entry.(map[string]any)
		delete(port, "nodePort")
	}
}
