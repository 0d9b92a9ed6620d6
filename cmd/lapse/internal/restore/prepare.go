package restore

import (
	"context"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// restoredGate keeps a Pod that had finished from running again.
const restoredGate = "lapse.dev/restored"

// hasFinished is false for all but a Job or a Pod.
func hasFinished(object *unstructured.Unstructured) bool {
	switch kindOf(object) {
	case "Job.batch":
		return slices.ContainsFunc(mappings(object, "status", "conditions"), func(condition map[string]any) bool {
			return condition["status"] == "True" && (condition["type"] == string(batchv1.JobComplete) || condition["type"] == string(batchv1.JobFailed))
		})
	case "Pod":
		return slices.Contains([]corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}, corev1.PodPhase(text(object, "status", "phase")))
	default:
		return false
	}
}

// prepare takes out what belonged to the object's last life, and says where it then differs in a way that matters.
func (r *restorer) prepare(ctx context.Context, object *unstructured.Unstructured) (note string) {
	for _, name := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink",
		"finalizers", // their controllers put them back, and one that is gone would never take its own off
	} {
		unstructured.RemoveNestedField(object.Object, "metadata", name)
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
	if !hasFinished(job) {
		return ""
	}
	_ = unstructured.SetNestedField(job.Object, true, "spec", "suspend") // without a spec, the API server refuses it
	if note = "it had finished, so it is suspended"; has(job, "spec", "ttlSecondsAfterFinished") {
		unstructured.RemoveNestedField(job.Object, "spec", "ttlSecondsAfterFinished")
		note += ", and without the ttlSecondsAfterFinished by which it would go again"
	}
	return note
}

func preparePod(pod *unstructured.Unstructured) (note string) {
	// Admission works out the last three from the Pod's classes, and refuses any other values.
	for _, name := range []string{"nodeName", "ephemeralContainers", "priority", "preemptionPolicy", "overhead"} {
		unstructured.RemoveNestedField(pod.Object, "spec", name)
	}
	if !hasFinished(pod) {
		return ""
	}
	_ = unstructured.SetNestedSlice(pod.Object, []any{map[string]any{"name": restoredGate}}, "spec", "schedulingGates") // as for a Job
	return "it had finished, so it has the scheduling gate " + restoredGate
}
