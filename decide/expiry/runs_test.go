package expiry

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// runOutcome evaluates a custom object, whose kind is written as in Workflow.argoproj.io. END in its status is a time.
func runOutcome(t *testing.T, kind, metadata, status string, spec ...string) decide.Outcome {
	t.Helper()
	name, group, _ := strings.Cut(kind, ".")
	policy, err := Compile(new(budget.Budget), "ci", map[string]any{"spec": parse(t, append(spec, "match: {resources: [runs]}")...)})
	require.NoError(t, err)
	rule, err := policy.Rule([]*decide.Resource{resource(group, "runs", name, true)})
	require.NoError(t, err)
	return rule.Evaluate(newObject(t, rule, metadata, "status: {"+strings.ReplaceAll(status, "END", `"2030-01-02T04:00:00Z"`)+"}"))
}

func conditionIs(state, status string) string {
	return fmt.Sprintf("conditions: [{type: %s, status: %q, lastTransitionTime: END}]", state, status)
}

func TestEachKindOfRunFinishesByItsOwnStatus(t *testing.T) {
	const (
		succeeded, failed, running = "Succeeded", "Failed", ""
		completed                  = `labels: {workflows.argoproj.io/completed: "true"}`
	)
	for _, test := range []struct{ kind, metadata, status, want string }{
		{"PipelineRun.tekton.dev", "", conditionIs("Succeeded", "True"), succeeded},
		{"TaskRun.tekton.dev", "", `completionTime: END, conditions: [{type: Succeeded, status: "False", lastTransitionTime: "2030-01-02T03:00:00Z"}]`, failed},
		{"PipelineRun.tekton.dev", "", conditionIs("Succeeded", "Unknown"), running},
		{"PipelineRun.tekton.dev", "", "", running},
		{"Workflow.argoproj.io", completed, "phase: Succeeded, finishedAt: END", succeeded},
		{"Workflow.argoproj.io", completed, "phase: Error, finishedAt: END, " + conditionIs("Completed", "True"), failed},
		{"Workflow.argoproj.io", "", "phase: Failed, finishedAt: END", running},
		{"Workflow.argoproj.io", completed, "phase: Running, finishedAt: END, " + conditionIs("Completed", "True"), running},
		{"Workflow.argoproj.io", `labels: {workflows.argoproj.io/completed: "true", workflows.argoproj.io/workflow-archiving-status: Pending}`, "phase: Failed, finishedAt: END", running},
		{"SparkApplication.sparkoperator.k8s.io", "", "applicationState: {state: COMPLETED}, terminationTime: END", succeeded},
		{"SparkApplication.sparkoperator.k8s.io", "", "applicationState: {state: FAILED}, terminationTime: END", failed},
		{"SparkApplication.sparkoperator.k8s.io", "", "applicationState: {state: FAILING}, terminationTime: END", running},
		{"SparkApplication.sparkoperator.k8s.io", "", "applicationState: {state: SUBMISSION_FAILED}", running},
		{"RayJob.ray.io", "", "jobDeploymentStatus: Complete, endTime: END", succeeded},
		{"RayJob.ray.io", "", "jobDeploymentStatus: Complete, jobStatus: FAILED, endTime: END", failed},
		{"RayJob.ray.io", "", "jobDeploymentStatus: Failed, endTime: END", failed},
		{"RayJob.ray.io", "", "jobDeploymentStatus: Retrying, jobStatus: FAILED, endTime: END", running},
		{"RayJob.ray.io", "", "jobDeploymentStatus: ValidationFailed", running},
		{"PyTorchJob.kubeflow.org", "", `completionTime: END, conditions: [{type: Running, status: "True"}, {type: Succeeded, status: "True"}]`, succeeded},
		{"TFJob.kubeflow.org", "", conditionIs("Failed", "True"), failed},
		{"TFJob.kubeflow.org", "", conditionIs("Succeeded", "False"), running},
		{"TrainJob.trainer.kubeflow.org", "", conditionIs("Complete", "True"), succeeded},
		{"JobSet.jobset.x-k8s.io", "", conditionIs("Completed", "True"), succeeded},
		{"JobSet.jobset.x-k8s.io", "", conditionIs("Suspended", "True"), running},
		{"Backup.velero.io", "", "phase: Completed, completionTimestamp: END", succeeded},
		{"Backup.velero.io", "", "phase: PartiallyFailed, completionTimestamp: END", failed},
		{"Backup.velero.io", "", "phase: InProgress", running},
		{"Scan.example.com", "", conditionIs("Complete", "True"), succeeded},
		{"Scan.example.com", "", `conditions: [{type: Failed, status: "True", lastTransitionTime: END}, {type: Complete, status: "True"}]`, failed},
		{"Scan.example.com", "", conditionIs("Succeeded", "False"), running},
		{"Scan.example.com", "", "phase: Running", running},
		{"Scan.example.com", "", `conditions: [{type: Failed, status: "True", lastTransitionTime: END}, {type: Running, status: "True"}]`, running},
		{"Scan.example.com", "", "phase: Queued", running},
		{"Scan.example.com", "", `conditions: [{type: Ready, status: "True"}, {type: Complete, status: "False"}]`, running},
		{"Scan.example.com", "", "phase: Running, " + conditionIs("Failed", "True"), running},
		{"Scan.example.com", "generation: 2", "observedGeneration: 1, " + conditionIs("Failed", "True"), running},
		{"Scan.example.com", "generation: 2", `conditions: [{type: Failed, status: "True", lastTransitionTime: END, observedGeneration: 1}]`, running},
	} {
		for _, wanted := range []string{succeeded, failed} {
			outcome := runOutcome(t, test.kind, test.metadata, test.status, "expire: {after: 1h, from: Finished, outcome: "+wanted+"}")
			switch test.want {
			case running:
				assert.Equal(t, decide.NotFinished, outcome.Reason, test)
				assert.Equal(t, decide.NotFinished, runOutcome(t, test.kind, test.metadata, test.status, "keep: {newest: 1}").Reason, test)
			case wanted:
				assert.Equal(t, decide.Outcome{Reason: decide.NotYetDue, Expiry: created.Add(2 * time.Hour)}, outcome, test)
			default:
				assert.Equal(t, decide.ConditionFalse, outcome.Reason, test)
			}
		}
	}
}

func TestARunWithNoTimeOfItsEndIsKeptAndWhatIsNoRunCanStillBeCounted(t *testing.T) {
	for _, status := range []string{"phase: Completed", "phase: Completed, completionTimestamp: yesterday", `phase: Completed, completionTimestamp: "0001-01-01T00:00:00Z"`} {
		assert.Equal(t, decide.EvaluationError, runOutcome(t, "Backup.velero.io", "", status, "expire: {after: 1h, from: Finished}").Reason, status)
	}
	assert.Equal(t, decide.NotFinished, runOutcome(t, "Snapshot.example.com", "", conditionIs("Ready", "True"), "expire: {after: 1h, from: Finished}").Reason)
	assert.Equal(t, decide.NotYetDue, runOutcome(t, "Snapshot.example.com", "", conditionIs("Ready", "True"), "keep: {newest: 1}").Reason)
}

func TestAnObjectThatLacksWhatItsPolicyGroupsByIsRetained(t *testing.T) {
	const owned = "ownerReferences: [{apiVersion: v1, kind: Secret, name: first, uid: a}, {apiVersion: v1, kind: Secret, name: main, uid: b, controller: true}]"
	rule := mustBind(t, anyConfigMap, "keep: {newest: 1, groupBy: {labels: [a, b], owner: true}}", "allowedOwners: [Secret]")
	assert.Equal(t, "a=1, b=, the owner Secret main (b)", rule.Evaluate(newObject(t, rule, `labels: {a: "1", b: ""}, `+owned)).Group)
	for _, metadata := range []string{`labels: {a: "1"}, ` + owned, `labels: {a: "1", b: "2"}`} {
		assert.Equal(t, decide.Retained, rule.Evaluate(newObject(t, rule, metadata)).Reason)
	}
}
