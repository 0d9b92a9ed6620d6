package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const (
	cleanupVersion  = "kyverno.io/v2"
	deletingVersion = "policies.kyverno.io/v1"
	// everySecond has seven fields, which Kyverno runs, and which only a webhook refuses in a cleanup policy.
	everySecond   = `schedule: "* * * * * * *"`
	cleanupDoomed = "match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {class: doomed}}}}]}"
	deleteDoomed  = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}], objectSelector: {matchLabels: {class: doomed}}}`
)

// kyvernoScene is parallelScene with the namespaced kinds of Kyverno's policies.
func kyvernoScene(t *testing.T, resources ...string) *scene {
	t.Helper()
	return parallelScene(t, resources...).withKyverno()
}

func (s *scene) withKyverno() *scene {
	s.Helper()
	s.applyFiles("../deploy/crds/kyverno/*.yaml")
	return s.mayRun(cleanupVersion, "cleanuppolicies").mayRun(deletingVersion, "namespaceddeletingpolicies")
}

// withClusterKyverno is for a test that runs alone.
func (s *scene) withClusterKyverno() *scene {
	s.Helper()
	return s.withKyverno().mayRun(cleanupVersion, "clustercleanuppolicies").mayRun(deletingVersion, "deletingpolicies")
}

func versionOf(kind string) string {
	switch {
	case strings.Contains(kind, "Cleanup"):
		return cleanupVersion
	case strings.Contains(kind, "Deleting"):
		return deletingVersion
	default:
		return policyVersion
	}
}

func (s *scene) cleanupPolicy(name string, fields ...string) object {
	s.Helper()
	return s.apply(manifest(cleanupVersion, "CleanupPolicy", name, spec(fields...)))
}

func (s *scene) deletingPolicy(name string, fields ...string) object {
	s.Helper()
	return s.apply(manifest(deletingVersion, "NamespacedDeletingPolicy", name, spec(fields...)))
}

func all(conditions ...string) string {
	return "conditions: {all: [" + strings.Join(conditions, ", ") + "]}"
}

// missedItsTick makes lapse run the policy as soon as it starts.
func (s *scene) missedItsTick(policy object) object {
	s.Helper()
	return s.setStatus(policy, fmt.Sprintf("lastExecutionTime: %q", ago(36*time.Hour)))
}

// awaitCatchUp waits until every DELETE of that run has been sent.
func (s *scene) awaitCatchUp(policy object) v1alpha1.PolicyStatus {
	s.Helper()
	return s.awaitStatus(policy, "has caught up", func(status v1alpha1.PolicyStatus) bool {
		return status.LastRun != nil && time.Since(status.LastRun.Time) < time.Hour
	})
}
