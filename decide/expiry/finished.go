package expiry

import (
	"errors"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kube-lapse/lapse/decide"
)

// finisher tells whether an object has finished for good, and when.
type finisher func(*decide.Object) (at time.Time, finished bool, err error)

func finisherOf(resource *decide.Resource) finisher {
	switch resource.String() {
	case "jobs.batch":
		return jobFinished
	case "pods":
		return podFinished
	default:
		return nil
	}
}

// finishPaths is all that the finishers read.
func finishPaths() []string {
	return []string{
		"status.phase", "status.startTime", "status.conditions.type", "status.conditions.status", "status.conditions.lastTransitionTime",
		"status.initContainerStatuses.state.terminated.finishedAt", "status.containerStatuses.state.terminated.finishedAt",
		"status.ephemeralContainerStatuses.state.terminated.finishedAt",
	}
}

// jobFinished reads the conditions. The counts of failed Pods rise while a Job is still retrying, and one that has
// failed for good has no completionTime.
func jobFinished(object *decide.Object) (time.Time, bool, error) {
	status, err := statusOf[batchv1.JobStatus](object)
	for _, condition := range status.Conditions {
		if (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed) && condition.Status == corev1.ConditionTrue {
			if condition.LastTransitionTime.Unix() <= 0 {
				return time.Time{}, false, errors.New("the Job's last condition has no time")
			}
			return condition.LastTransitionTime.Time, true, err
		}
	}
	return time.Time{}, false, err
}

// podFinished takes the last time that the status mentions: an evicted Pod may have no container that ended.
func podFinished(object *decide.Object) (time.Time, bool, error) {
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
	return last, status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed, err
}

func statusOf[T any](object *decide.Object) (status T, err error) {
	content, _ := object.Body["status"].(map[string]any)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &status) != nil {
		err = errors.New("its status cannot be read") // the converter's own words may quote the body
	}
	return status, err
}
