package e2e

import (
	"fmt"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/expiry"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// Specs are written as fields of a YAML flow mapping.
const (
	policyVersion = "lapse.dev/v1alpha1"
	// doomedConfigMaps leaves out the markers of passTime.
	doomedConfigMaps = "match: {resources: [configmaps], selector: {matchLabels: {class: doomed}}}"
	doomed           = "labels: {class: doomed}"
	atOnce           = `expire: {after: "0"}`
)

// policyScene is parallelScene with ExpiryPolicies. Each lapse sees only those of its own namespaces.
func policyScene(t *testing.T, resources ...string) *scene {
	t.Helper()
	return parallelScene(t, resources...).withPolicies(v1alpha1.ExpiryPolicies)
}

// clusterPolicyScene runs alone, as every lapse that may read a ClusterExpiryPolicy would run it.
func clusterPolicyScene(tb testing.TB, resources ...string) *scene {
	tb.Helper()
	return newScene(tb, resources...).withPolicies(v1alpha1.ExpiryPolicies, v1alpha1.ClusterExpiryPolicies)
}

func (s *scene) withPolicies(resources ...string) *scene {
	s.Helper()
	s.applyFiles("../deploy/crds/*.yaml")
	return s.mayRun(policyVersion, resources...)
}

// mayRun gives lapse the rights on kinds of policy, and waits until they are served.
func (s *scene) mayRun(apiVersion string, resources ...string) *scene {
	s.Helper()
	for _, resource := range resources {
		s.grant("list,watch", resource+"."+path.Dir(apiVersion))
		s.grant("patch", resource+"/status."+path.Dir(apiVersion))
		s.awaitServed(apiVersion, resource)
	}
	return s
}

func (s *scene) awaitServed(apiVersion, resource string) {
	s.Helper()
	s.until(resource+" are served", func() bool {
		return cluster.Clientset.RESTClient().Get().AbsPath("/apis", apiVersion, resource).Do(s.Context()).Error() == nil
	})
}

func (s *scene) applyFiles(pattern string) []object {
	s.Helper()
	objects, err := cluster.ApplyFiles(s.Context(), s.namespace, pattern)
	require.NoError(s, err)
	return objects
}

func asDoomed(configMap *corev1.ConfigMap) { configMap.Labels = map[string]string{"class": "doomed"} }

func spec(fields ...string) string {
	text := "spec: {"
	for _, field := range fields {
		text += field + ", "
	}
	return text + "}"
}

func condition(expression string) string {
	return fmt.Sprintf("conditions: [{name: test, expression: %q}]", expression)
}

// policy creates an ExpiryPolicy, or edits the one of that name.
func (s *scene) policy(name string, fields ...string) object {
	s.Helper()
	return s.apply(manifest(policyVersion, "ExpiryPolicy", name, spec(fields...)))
}

func (s *scene) clusterPolicy(name string, fields ...string) object {
	s.Helper()
	return s.removeAtEnd(s.apply(manifest(policyVersion, "ClusterExpiryPolicy", name, spec(fields...))))
}

// awaitStatus waits for a status of the policy's generation for which the condition holds.
func (s *scene) awaitStatus(policy object, what string, holds func(v1alpha1.PolicyStatus) bool) (status v1alpha1.PolicyStatus) {
	s.Helper()
	defer func() {
		if s.Failed() {
			s.Logf("status of %s: %+v", policy.GetName(), status)
		}
	}()
	s.until(policy.GetName()+" "+what, func() bool {
		status = s.statusOf(policy)
		return status.ObservedGeneration == policy.GetGeneration() && holds(status)
	})
	return status
}

func (s *scene) statusOf(policy object) v1alpha1.PolicyStatus {
	s.Helper()
	read := kyverno.Status
	if policy.GetAPIVersion() == policyVersion {
		read = expiry.Status
	}
	status, err := read(s.current(policy).Object)
	require.NoError(s, err)
	return status
}

func readiness(status v1alpha1.PolicyStatus) metav1.Condition {
	return *meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
}

// awaitReason waits for the reason of the Ready condition, and returns its message.
func (s *scene) awaitReason(policy object, reason string) string {
	s.Helper()
	ready := readiness(s.awaitStatus(policy, "is "+reason, func(status v1alpha1.PolicyStatus) bool { return readiness(status).Reason == reason }))
	require.Equal(s, reason == "Active" || reason == "DryRun", ready.Status == metav1.ConditionTrue)
	return ready.Message
}

func (s *scene) awaitCount(policy object, reason string, count int64) v1alpha1.PolicyStatus {
	s.Helper()
	return s.awaitStatus(policy, fmt.Sprint("counts ", count, " as ", reason), func(status v1alpha1.PolicyStatus) bool { return status.Reasons[reason] == count })
}

// awaitRun waits until the policy has run a tick that is still to come.
func (s *scene) awaitRun(policy object) v1alpha1.PolicyStatus {
	s.Helper()
	now := time.Now()
	return s.awaitStatus(policy, "has run", func(status v1alpha1.PolicyStatus) bool { return status.LastRun != nil && status.LastRun.After(now) })
}

// setStatus stands in for the kubelet and the controllers.
func (s *scene) setStatus(o object, status string) object {
	s.Helper()
	patch, err := yaml.YAMLToJSON([]byte("status: {" + status + "}"))
	require.NoError(s, err)
	require.NoError(s, cluster.Client.Status().Patch(s.Context(), o, client.RawPatch(types.MergePatchType, patch)))
	return o
}

// job makes a Job that no controller touches.
func (s *scene) job(name string, metadata ...string) object {
	s.Helper()
	return s.apply(manifest("batch/v1", "Job", name, "spec: {managedBy: example.com/test, template: {spec: {restartPolicy: Never, "+containers+"}}}", metadata...))
}

func ago(duration time.Duration) string { return time.Now().Add(-duration).UTC().Format(time.RFC3339) }

func (s *scene) succeed(job object, at string) object {
	s.Helper()
	conditions := `{type: Complete, status: "True", lastTransitionTime: %[1]q}`
	if since(s, 31) {
		conditions = `{type: SuccessCriteriaMet, status: "True", lastTransitionTime: %[1]q}, ` + conditions
	}
	return s.setStatus(job, fmt.Sprintf(`startTime: %q, completionTime: %[1]q, succeeded: 1, conditions: [`+conditions+`]`, at))
}

func (s *scene) fail(job object, at string) object {
	s.Helper()
	return s.setStatus(job, fmt.Sprintf(`startTime: %q, failed: 7,
    conditions: [{type: FailureTarget, status: "True", lastTransitionTime: %[1]q}, {type: Failed, status: "True", lastTransitionTime: %[1]q}]`, at))
}

func (s *scene) withData(name, data string, metadata ...string) object {
	s.Helper()
	return s.apply(manifest("v1", "ConfigMap", name, "data: {"+data+"}", metadata...))
}
