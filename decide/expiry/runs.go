package expiry

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// runKind says how the status of a custom resource shows that a run has ended.
type runKind struct {
	// succeeded and failed are values of the field phase or, without one, types of conditions that are True.
	phase             string
	succeeded, failed []string
	// endedAt is the field with the time. A condition's own serves where that is missing.
	endedAt string
	// falseFails is set if the condition Succeeded is False only for a run that has failed.
	falseFails bool
}

var (
	usualRun = runKind{succeeded: []string{"Succeeded", "Complete", "Completed"}, failed: []string{"Failed"}, endedAt: "completionTime"}
	tekton   = runKind{succeeded: []string{"Succeeded"}, endedAt: "completionTime", falseFails: true}
	velero   = runKind{phase: "phase", succeeded: []string{"Completed"}, failed: []string{"PartiallyFailed", "Failed", "FailedValidation"}, endedAt: "completionTimestamp"}
	argo     = runKind{phase: "phase", succeeded: []string{"Succeeded"}, failed: []string{"Failed", "Error"}, endedAt: "finishedAt"}
)

// runKinds has the custom resources that are known to be runs, by kind and group.
var runKinds = map[string]runKind{
	"PipelineRun.tekton.dev": tekton, "TaskRun.tekton.dev": tekton, "CustomRun.tekton.dev": tekton,
	"Workflow.argoproj.io": argo, "Backup.velero.io": velero, "Restore.velero.io": velero,
	"SparkApplication.sparkoperator.k8s.io": {phase: "applicationState.state", succeeded: []string{"COMPLETED"}, failed: []string{"FAILED"}, endedAt: "terminationTime"},
	"RayJob.ray.io":                         {phase: "jobDeploymentStatus", succeeded: []string{"Complete"}, failed: []string{"Failed"}, endedAt: "endTime"},
	"TrainJob.trainer.kubeflow.org":         usualRun, "JobSet.jobset.x-k8s.io": usualRun,
}

// runKindOf reports false for a resource of which only the usual conditions can be read.
func runKindOf(resource *decide.Resource) (kind runKind, known bool) {
	if kind, known = runKinds[resource.Kind+"."+resource.Group]; known {
		return kind, true
	}
	return usualRun, resource.Group == "kubeflow.org" && strings.HasSuffix(resource.Kind, "Job")
}

func customFinished(object *decide.Object) (end ending, err error) {
	kind, known := runKindOf(object.Resource)
	status, _ := object.Body["status"].(map[string]any)
	text := func(content map[string]any, path string) string {
		value, _, _ := unstructured.NestedString(content, strings.Split(path, ".")...)
		return value
	}
	// A failure wins, whichever comes first.
	note := func(state, at string) {
		switch {
		case slices.Contains(kind.failed, state):
			end.outcome = v1alpha1.Failed
		case slices.Contains(kind.succeeded, state):
			end.outcome = cmp.Or(end.outcome, v1alpha1.Succeeded)
		default:
			return
		}
		when, _ := time.Parse(time.RFC3339, cmp.Or(text(status, kind.endedAt), at)) // it is zero then
		end.at = decide.Latest(end.at, when)
	}
	end.isRun = known || slices.Contains([]string{"Pending", "Running"}, text(status, "phase"))
	conditions, _ := status["conditions"].([]any)
	if kind.phase != "" {
		conditions = nil
		note(text(status, kind.phase), "")
	}
	for _, entry := range conditions {
		condition, _ := entry.(map[string]any)
		state, holds, at := text(condition, "type"), text(condition, "status"), text(condition, "lastTransitionTime")
		generation, dated, _ := unstructured.NestedNumberAsFloat64(condition, "observedGeneration")
		end.isRun = end.isRun || slices.Contains(kind.succeeded, state) || slices.Contains(kind.failed, state)
		switch {
		case !known && (state == "Running" && holds == "True" || slices.Contains(slices.Concat(kind.succeeded, kind.failed), state) && dated && generation < float64(object.Meta.Generation)):
			return ending{isRun: true}, nil // it has been started again
		case holds == "True":
			note(state, at)
		case holds == "False" && kind.falseFails && state == "Succeeded":
			note(state, at)
			end.outcome = v1alpha1.Failed
		}
	}
	if object.Resource.Group == "ray.io" && end.outcome != "" && text(status, "jobStatus") == "FAILED" { // the run itself has the last word
		end.outcome = v1alpha1.Failed
	}
	if object.Resource.Group == "argoproj.io" && known && !workflowSettled(object.Meta.Labels) {
		return ending{isRun: true}, nil
	}
	return end, nil
}

// workflowSettled reports whether Argo has done with a Workflow. Deleting it sooner would lose it from Argo's archive.
func workflowSettled(labels map[string]string) bool {
	return labels["workflows.argoproj.io/completed"] == "true" && labels["workflows.argoproj.io/workflow-archiving-status"] != "Pending"
}
