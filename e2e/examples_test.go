package e2e

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// examples makes, for each file of policies, objects that must go and objects that must stay.
func examples() map[string]func(*scene) (going, staying []object) {
	const day = 24 * time.Hour
	data := func(s *scene, name, data string) object { return s.backdate(s.withData(name, data)) }
	annotated := func(s *scene, key, value string) object {
		return s.yesterdaysConfigMap(unique("annotated"), annotation(key, value))
	}
	return map[string]func(*scene) (going, staying []object){
		"classes.yaml": func(s *scene) (going, staying []object) {
			const suite, transient = "labels: {suite: qualification}", `labels: {generated: "true", lifetime: transient}`
			return []object{s.succeed(s.job("old", suite), ago(3*time.Hour)), s.yesterdaysConfigMap("old", transient)}, []object{
				s.succeed(s.job("recent", suite), ago(time.Hour)), s.fail(s.job("failed", suite), ago(day)),
				s.succeed(s.job("baseline-1", suite), ago(day)), s.succeed(s.job("other-suite"), ago(day)), s.configMap("recent", transient),
				s.yesterdaysConfigMap("shielded", `labels: {generated: "true", lifetime: transient, lapse.dev/protect: "true"}`),
				s.yesterdaysConfigMap("customers", transient, ownedBy(s.secret("customer-data"))),
			}
		},
		"fixed-ttl.yaml": func(s *scene) (going, staying []object) {
			return []object{s.yesterdaysConfigMap("tmp-old")}, []object{s.configMap("tmp-new"), s.yesterdaysConfigMap("settings")}
		},
		"ttl-from-field.yaml": func(s *scene) (going, staying []object) {
			return []object{data(s, "short", "keepFor: 30m")},
				[]object{data(s, "long", "keepFor: 2d"), data(s, "never", "keepFor: never"), s.yesterdaysConfigMap("none")}
		},
		"ttl-mapped.yaml": func(s *scene) (going, staying []object) {
			return []object{data(s, "low", "severity: low")}, []object{data(s, "high", "severity: high"), data(s, "other", "severity: critical")}
		},
		"ttl-after-timestamp.yaml": func(s *scene) (going, staying []object) {
			return []object{s.withData("unused", fmt.Sprintf("lastUsed: %q", ago(4*day)))},
				[]object{s.withData("used", fmt.Sprintf("lastUsed: %q", ago(2*day))), s.configMap("none")}
		},
		"jobs-by-outcome.yaml": func(s *scene) (going, staying []object) {
			return []object{s.succeed(s.job("succeeded"), ago(day)), s.fail(s.job("failed-long-ago"), ago(8*day))},
				[]object{s.succeed(s.job("just-succeeded"), ago(0)), s.fail(s.job("failed"), ago(day)), s.job("running")}
		},
		"preview-namespaces.yaml": func(s *scene) (going, staying []object) {
			const preview = "labels: {environment: preview}"
			holder := s.backdate(s.otherNamespace(preview))
			return []object{s.backdate(s.otherNamespace(preview))},
				[]object{s.otherNamespace(preview), s.backdate(s.otherNamespace()), holder, s.configMap("precious", in(holder), protected)}
		},
		"idle-previews.yaml": func(s *scene) (going, staying []object) {
			const preview = "labels: {lifetime: until-idle}"
			busy := s.backdate(s.otherNamespace(preview))
			return []object{s.backdate(s.otherNamespace(preview))}, []object{busy, s.job("migration", in(busy)), s.otherNamespace(preview)}
		},
		"newest-runs.yaml": func(s *scene) (going, staying []object) {
			run := func(name, pipeline string, age time.Duration) object {
				return s.succeed(s.job(name, "labels: {pipeline: "+pipeline+"}"), ago(age))
			}
			return []object{run("build-1", "build", day)}, []object{run("build-2", "build", 0), run("build-3", "build", day), run("build-4", "build", day), run("test-1", "test", day)}
		},
		"preview-releases.yaml": func(s *scene) (going, staying []object) {
			release := func(name string) object { return s.record(name, map[string]any{}, "") }
			return []object{s.backdate(release("pr-1"))}, []object{release("pr-2"), release("pr-3"), release("pr-4"), s.backdate(release("database"))}
		},
		"unused-config.yaml": func(s *scene) (going, staying []object) {
			return []object{}, []object{s.yesterdaysConfigMap("unused-from-now"), s.secret("unused-from-now")}
		},
		"evicted-pods.yaml": func(s *scene) (going, staying []object) {
			pod := func(name, reason string, age time.Duration) object {
				return s.setStatus(s.apply(manifest("v1", "Pod", name, "spec: {"+containers+"}", ownedBy(s.secret("owner")))),
					fmt.Sprintf(`phase: Failed, reason: %s, conditions: [{type: Ready, status: "False", lastTransitionTime: %q}]`, reason, ago(age)))
			}
			disrupted := func(name, phase string) object {
				return s.setStatus(s.pod(name), fmt.Sprintf(`phase: %s, conditions: [{type: Ready, status: "False", lastTransitionTime: %q}, {type: DisruptionTarget, status: "True", lastTransitionTime: %[2]q}]`, phase, ago(time.Hour)))
			}
			return []object{pod("evicted", "Evicted", time.Hour), disrupted("drained", "Failed")}, []object{pod("just-evicted", "Evicted", 0), pod("crashed", "Error", day), disrupted("draining", "Running")}
		},
		"kube-janitor.yaml": func(s *scene) (going, staying []object) {
			going = []object{annotated(s, "janitor/ttl", "5h")}
			staying = []object{annotated(s, "janitor/ttl", "2w"), annotated(s, "janitor/ttl", "forever"), s.yesterdaysConfigMap("none")}
			for _, rest := range []string{"-01-02", "-01-02T03:04", "-01-02T03:04:05Z"} {
				going, staying = append(going, annotated(s, "janitor/expires", "2020"+rest)), append(staying, annotated(s, "janitor/expires", "2120"+rest))
			}
			return going, staying
		},
		"k8s-ttl-controller.yaml": func(s *scene) (going, staying []object) {
			const key = "k8s-ttl-controller.twin.sh/"
			return []object{annotated(s, key+"ttl", "1h")}, []object{
				annotated(s, key+"ttl", "3d"), s.yesterdaysConfigMap("refreshed", fmt.Sprintf("annotations: {%sttl: 1h, %[1]srefreshed-at: %q}", key, ago(0))),
			}
		},
	}
}

func TestEachExampleDoesWhatItSaysOnTheManifestsInstall(t *testing.T) {
	ownCluster(t) // a custom resource that another test has broken would hold up from: Unused
	s := newBareScene(t)
	files, err := filepath.Glob("../deploy/examples/policies/*.yaml")
	require.NoError(t, err)
	require.Len(t, files, len(examples()))
	// Each example has a namespace of its own, in which to apply it and to make its objects.
	scenes, going, staying := map[string]*scene{}, []object{}, []object{}
	for _, file := range files {
		own := newBareScene(t)
		goes, stays := examples()[filepath.Base(file)](own)
		scenes[file], s.scope = own, append(s.scope, own.scope...)
		going, staying = append(going, goes...), append(staying, stays...)
	}
	s.removeAllAtEnd(s.applyFiles("../deploy/chart/presets/*.yaml")...)
	s.removeAtEnd(s.apply(s.terminal().must("lapse rbac secrets")))
	s.startInstalled()
	for _, resource := range []string{"configmaps", "namespaces", "pods", "secrets"} {
		s.awaitInstalledRight("delete", resource)
	}
	var policies []object
	for file, own := range scenes {
		for _, policy := range own.applyFiles(file) {
			policies = append(policies, s.removeAtEnd(policy))
		}
	}
	for _, o := range going {
		s.awaitAudit(o, "deleted", "Expired")
	}
	for _, policy := range policies {
		s.awaitStatus(policy, "is ready", func(status v1alpha1.PolicyStatus) bool { return readiness(status).Status == metav1.ConditionTrue })
		require.Empty(t, s.awaitCount(policy, "Expired", 0).EvaluationError, policy.GetName())
	}
	s.passTime(2)
	s.requirePresent(staying...)
}
