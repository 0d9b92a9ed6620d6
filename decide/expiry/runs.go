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

func customFinished(object *decide.Object) (ending, error) {
	kind, known := runKindOf(object.Resource)
	status, _ := object.Body["status"].(map[string]any)
	end := kind.read(status)
	switch group := object.Resource.Group; {
	case !known && runsAgain(status, object.Meta.Generation), known && group == "argoproj.io" && !workflowSettled(object.Meta.Labels):
		return ending{isRun: true}, nil
	case known && group == "ray.io" && end.outcome != "" && textAt(status, "jobStatus") == "FAILED": // the run itself has the last word
		end.outcome = v1alpha1.Failed
	}
	// One that may be a run is taken for one, unless its status says that it is at rest.
	end.mayBeRun = !known && len(status) == 0 && !object.Resource.HasStatus
	end.isRun = known || !end.mayBeRun && !atRest(status)
	return end, nil
}

func textAt(content map[string]any, path string) string {
	text, _, _ := unstructured.NestedString(content, strings.Split(path, ".")...)
	return text
}

func conditionsOf(status map[string]any) (conditions []map[string]any) {
	entries, _ := status["conditions"].([]any)
	for _, entry := range entries {
		if condition, ok := entry.(map[string]any); ok {
			conditions = append(conditions, condition)
		}
	}
	return conditions
}

func (k runKind) read(status map[string]any) (end ending) {
	// A failure wins, whichever comes first.
	note := func(state, at string, fails bool) {
		switch {
		case fails || slices.Contains(k.failed, state):
			end.outcome = v1alpha1.Failed
		case slices.Contains(k.succeeded, state):
			end.outcome = cmp.Or(end.outcome, v1alpha1.Succeeded)
		default:
			return
		}
		when, _ := time.Parse(time.RFC3339, cmp.Or(textAt(status, k.endedAt), at)) // it is zero then
		end.at = decide.Latest(end.at, when)
	}
	if k.phase != "" {
		note(textAt(status, k.phase), "", false)
		return end
	}
	for _, condition := range conditionsOf(status) {
		state, holds := textAt(condition, "type"), textAt(condition, "status")
		if fails := k.falseFails && state == "Succeeded" && holds == "False"; fails || holds == "True" {
			note(state, textAt(condition, "lastTransitionTime"), fails)
		}
	}
	return end
}

func saysEnd(condition map[string]any) bool {
	return slices.Contains(slices.Concat(usualRun.succeeded, usualRun.failed), textAt(condition, "type"))
}

// runsAgain reports whether an end that the usual conditions show may be that of an earlier try.
func runsAgain(status map[string]any, generation int64) bool {
	outdated := func(content map[string]any) bool {
		observed, dated, _ := unstructured.NestedNumberAsFloat64(content, "observedGeneration")
		return dated && observed < float64(generation)
	}
	return outdated(status) || slices.Contains([]string{"Pending", "Running"}, textAt(status, "phase")) ||
		slices.ContainsFunc(conditionsOf(status), func(condition map[string]any) bool {
			return textAt(condition, "type") == "Running" && textAt(condition, "status") == "True" || saysEnd(condition) && outdated(condition)
		})
}

// atRest reports whether a status says that its object is ready for use, or done with, and nothing of an end to come.
func atRest(status map[string]any) bool {
	conditions := conditionsOf(status)
	return !slices.ContainsFunc(conditions, saysEnd) && (status["readyToUse"] == true || status["ready"] == true ||
		slices.Contains([]string{"Ready", "Available", "Active", "Bound", "Succeeded", "Complete", "Completed", "Failed"}, textAt(status, "phase")) ||
		slices.ContainsFunc(conditions, func(condition map[string]any) bool {
			return slices.Contains([]string{"Ready", "Available"}, textAt(condition, "type")) && textAt(condition, "status") == "True"
		}))
}

// workflowSettled reports whether Argo has done with a Workflow. Deleting it sooner would lose it from Argo's archive.
func workflowSettled(labels map[string]string) bool {
	return labels["workflows.argoproj.io/completed"] == "true" && labels["workflows.argoproj.io/workflow-archiving-status"] != "Pending"
}
