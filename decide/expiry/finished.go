package expiry

import (
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// ending says whether an object has finished for good, and when.
type ending struct {
	// isRun is set unless the object is known to be none, or has no status to tell. mayBeRun is set in the last case.
	isRun, mayBeRun bool
	// outcome is empty unless it has. at may be zero even then.
	outcome v1alpha1.Outcome
	at      time.Time
}

type finisher func(*decide.Object) (ending, error)

func finisherOf(resource *decide.Resource) finisher {
	switch {
	case resource.Custom:
		return customFinished
	case resource.Group == batchv1.GroupName && resource.Resource == "jobs":
		return jobFinished
	case resource.IsPods():
		return podFinished
	default:
		return nil
	}
}

// finishPaths is all that the finishers read of Jobs and Pods. Custom resources come whole.
func finishPaths() []string {
	return []string{
		"status.phase", "status.startTime", "status.conditions.type", "status.conditions.status", "status.conditions.lastTransitionTime",
		"status.initContainerStatuses.state.terminated.finishedAt", "status.containerStatuses.state.terminated.finishedAt",
		"status.ephemeralContainerStatuses.state.terminated.finishedAt",
	}
}

// jobFinished reads the conditions. The counts of failed Pods rise while a Job is still retrying, and one that has
// failed for good has no completionTime.
func jobFinished(object *decide.Object) (ending, error) {
	status, err := statusOf[batchv1.JobStatus](object)
	outcomes := map[batchv1.JobConditionType]v1alpha1.Outcome{batchv1.JobComplete: v1alpha1.Succeeded, batchv1.JobFailed: v1alpha1.Failed}
	for _, condition := range status.Conditions {
		if outcome := outcomes[condition.Type]; outcome != "" && condition.Status == corev1.ConditionTrue {
			return ending{isRun: true, outcome: outcome, at: condition.LastTransitionTime.Time}, err
		}
	}
	return ending{isRun: true}, err
}

// podFinished takes the last time that the status mentions: an evicted Pod may have no container that ended.
func podFinished(object *decide.Object) (ending, error) {
	status, err := statusOf[corev1.PodStatus](object)
	times := []time.Time{{}}
	if status.StartTime != nil {
		times = append(times, status.StartTime.Time)
	}
	for _, condition := range status.Conditions {
		times = append(times, condition.LastTransitionTime.Time)
	}
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses) {
		if ended := container.State.Terminated; ended != nil {
			times = append(times, ended.FinishedAt.Time)
		}
	}
	last := slices.MaxFunc(times, time.Time.Compare)
	if last.Unix() <= 0 {
		last = object.Meta.CreationTimestamp.Time
	}
	outcomes := map[corev1.PodPhase]v1alpha1.Outcome{corev1.PodSucceeded: v1alpha1.Succeeded, corev1.PodFailed: v1alpha1.Failed}
	return ending{isRun: true, outcome: outcomes[status.Phase], at: last}, err
}

func statusOf[T any](object *decide.Object) (status T, err error) {
	content, _ := object.Body["status"].(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &status) != nil {
		err = errors.New("its status cannot be read") // the converter's own words may quote the body
	}
	return status, err
}
