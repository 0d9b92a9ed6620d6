package e2e

import (
	"fmt"
	"time"
)

// Runs are the Jobs, Pods and Widgets of which the newest stay. Their names are drawn at random and have two lengths,
// so that ties within a second do not fall in the order of creation.
const (
	modelNewestPolicy = "newest"
	modelRunClass     = "run"
	modelGroupLabel   = "pipeline"
	modelRunNames     = 14 // for each kind and namespace
	// modelRunFinalizer keeps a deleted run terminating until the model next meets it.
	modelRunFinalizer = "example.com/results"
)

// addNewestPolicy gives the ith lasting namespace its policy.
func (m *model) addNewestPolicy(i int, namespace string) {
	rule := []struct {
		newest int
		expire string
	}{
		{1, ""},
		{2, ""},
		{1, "expire: {from: Finished, outcome: Succeeded, after: 1s}"},
		{2, "expire: {after: 3s}"},
	}[i%4]
	m.create(modelPolicies, namespace, modelNewestPolicy, fmt.Sprintf(
		"spec: {match: {resources: [%s, %s, %s], selector: {matchLabels: {class: %s}}}, keep: {newest: %d, groupBy: {labels: [%s]}}, %s}",
		modelJobs, modelPods, modelWidgets, modelRunClass, rule.newest, modelGroupLabel, rule.expire))
}

func (m *model) anyGroup() string {
	return modelGroupLabel + ": " + pick(m.random, "build", "build", "build", "test")
}

func (m *model) changeRun(namespace string) {
	kind, name := pick(m.random, modelRunKinds...), fmt.Sprint("run-", m.random.IntN(modelRunNames))
	switch run, roll := m.oracle.find(kind, namespace, name), m.random.IntN(100); {
	case run == nil:
		m.startRun(kind, namespace, name)
	case run.going:
		m.change(run, "finalizers: null")
	case run.outcome == "" && roll < 70:
		m.finishRun(run)
	case roll < 25 && kind == modelWidgets: // it is retried, as no Job or Pod can be
		m.patch(kind, namespace, name, m.unfinishedStatus())
	case roll < 50:
		m.change(run, "labels: {"+pick(m.random, m.anyGroup(), m.anyGroup(), m.anyGroup(), modelGroupLabel+": null")+"}")
	case roll < 70:
		m.change(run, pick(m.random, protected, unprotected))
	default:
		m.remove(run)
	}
}

// startRun finishes most runs at once. Some use stock, so that one of lapse's deletions leads to another.
func (m *model) startRun(kind *modelKind, namespace, name string) {
	body := kind.body
	if m.oneIn(10) {
		body = m.useOf(m.anyStock(namespace), kind, namespace)
	}
	if kind == modelWidgets {
		if body != "" {
			body += ", "
		}
		body += m.unfinishedStatus()
	}
	run := m.create(kind, namespace, name, body, "labels: {class: "+modelRunClass+", "+m.anyGroup()+"}", m.sometimes(8, "finalizers: ["+modelRunFinalizer+"]"))
	if run != nil && !m.oneIn(4) {
		m.finishRun(run)
	}
}

func (m *model) unfinishedStatus() string {
	return "status: {conditions: [" + pick(m.random, "{type: Succeeded, status: Unknown}", `{type: Complete, status: "False"}`) + "]}"
}

// finishRun pins the version, since the API server refuses a second end to a Job.
func (m *model) finishRun(run *oracleVersion) {
	now, failed := time.Now().UTC().Format(time.RFC3339), m.oneIn(4)
	holds := func(name string) string {
		return fmt.Sprintf(`{type: %s, status: "True", lastTransitionTime: %q}`, name, now)
	}
	var status string
	switch {
	case run.kind == modelWidgets && failed:
		status = "conditions: [" + holds("Failed") + "]"
	case run.kind == modelWidgets:
		status = "conditions: [" + holds(pick(m.random, "Succeeded", "Complete", "Completed")) + "]"
	case run.kind == modelPods:
		phase := "Succeeded"
		if failed {
			phase = "Failed"
		}
		status = fmt.Sprintf(`phase: %s, conditions: [{type: Ready, status: "False", lastTransitionTime: %q}]`, phase, now)
	case failed:
		status = fmt.Sprintf("startTime: %q, failed: 7, conditions: [%s, %s]", now, holds("FailureTarget"), holds("Failed"))
	default:
		conditions := holds("Complete")
		if m.successCriteria {
			conditions = holds("SuccessCriteriaMet") + ", " + conditions
		}
		status = fmt.Sprintf("startTime: %q, completionTime: %[1]q, succeeded: 1, conditions: [%s]", now, conditions)
	}
	var subresource []string
	if run.kind != modelWidgets {
		subresource = []string{"status"}
	}
	m.patch(run.kind, run.namespace, run.name, fmt.Sprintf(`{metadata: {resourceVersion: "%d"}, status: {%s}}`, run.revision, status), subresource...)
}
