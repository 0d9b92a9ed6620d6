package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// bothWays runs a test with the right to watch, and with only those that Kyverno needs.
func bothWays(t *testing.T, test func(*testing.T, *scene)) {
	t.Helper()
	t.Parallel()
	for _, verbs := range []string{deleting, "list,delete"} {
		t.Run(verbs, func(t *testing.T) {
			s := kyvernoScene(t)
			s.grant(verbs, "configmaps")
			test(t, s)
		})
	}
}

func TestKyvernosFormatsPassTheSameGuardsAndReportARefusalOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, s *scene) {
		proxy := s.throughProxy()
		shielded, owner := s.configMap("shielded", `labels: {class: doomed, lapse.dev/protect: "true"}`), s.configMap("owner", doomed)
		s.start()
		s.configMap("precious", protected, ownedBy(owner)) // without a watch, only a new list shows it
		policy := s.cleanupPolicy("all", everySecond, cleanupDoomed)
		s.requireKept(shielded, "Protected")
		s.requireKept(owner, "ProtectedDependent")
		for annotated, want := range map[string]metav1.DeletionPropagation{"Foreground": "Background", "Orphan": "Orphan"} {
			o := s.configMap(strings.ToLower(annotated), doomed, annotation(decide.PropagationAnnotation, annotated))
			s.awaitAudit(o, "deleted", "Expired")
			options := s.deleteOptions(proxy.seen(deleteOf(o))[0])
			assert.Equal(t, want, *options.PropagationPolicy)
			assert.Equal(t, o.GetResourceVersion(), *options.Preconditions.ResourceVersion)
		}
		s.awaitRun(policy)
		assert.Len(t, s.auditOf(shielded), 1)
		s.requirePresent(shielded, owner)
	})
}

func TestAnObjectThatChangesAfterItsTickIsJudgedAfresh(t *testing.T) {
	bothWays(t, func(_ *testing.T, s *scene) {
		release := s.throughProxy().holdUp(func(r request) bool { return r.verb == http.MethodDelete })
		revived, touched := s.withData("revived", "state: done", doomed), s.withData("touched", "state: done", doomed)
		policy := s.missedItsTick(s.deletingPolicy("done", nightly(), deleteDoomed, condition("object.data.state == 'done'")))
		s.start()
		s.awaitRequests(1, deleteOf(revived))
		s.awaitRequests(1, deleteOf(touched))
		s.withData("revived", "state: needed", doomed)
		s.patch(touched, annotation("note", "new"))
		release()
		s.requireDeleted(touched)
		s.awaitCatchUp(policy)
		require.NoError(s, s.lapse.Stop())
		s.requirePresent(revived)
	})
}

func TestLastExecutionTimeNeitherRepeatsNorMissesARun(t *testing.T) {
	bothWays(t, func(t *testing.T, s *scene) {
		s.configMaps(4, asDoomed)
		policy := s.missedItsTick(s.cleanupPolicy("missed", nightly(), cleanupDoomed))
		const others = "match: {any: [{resources: {kinds: [ConfigMap], names: [spared]}}]}"
		spared, ran := s.configMap("spared"), s.setStatus(s.cleanupPolicy("ran", nightly(), others), fmt.Sprintf("lastExecutionTime: %q", ago(time.Hour)))
		s.cleanupPolicy("new", nightly(), others)
		before := s.statusOf(ran).LastRun
		s.start("--delete-rate=0.01", "--delete-burst=1")
		s.awaitLine("the first deletion", func(line harness.Line) bool { return line.Outcome == "deleted" })
		s.awaitReason(policy, "Active")
		s.lapse.Kill()

		s.start() // the run was cut off, so it is made again
		s.awaitCatchUp(policy)
		s.until("all are gone", func() bool { return len(s.configMapsLeft()) == 1 })
		s.lapse.Kill()

		late := s.configMap("late", doomed)
		marker := s.missedItsTick(s.cleanupPolicy("marker", nightly(), "match: {any: [{resources: {kinds: [ConfigMap], names: [none]}}]}"))
		s.start()
		s.awaitCatchUp(marker)
		s.requirePresent(spared, late)
		assert.Equal(t, before, s.statusOf(ran).LastRun)
	})
}

func TestTheAnnotationsSuspendAPolicyAndMakeItADryRun(t *testing.T) {
	bothWays(t, func(t *testing.T, s *scene) {
		o := s.configMap("subject", doomed)
		policy := s.apply(manifest(deletingVersion, "NamespacedDeletingPolicy", "switched", spec(everySecond, deleteDoomed), annotation(decide.SuspendAnnotation, "True")))
		s.start()
		s.awaitReason(policy, "Suspended")
		s.patch(policy, "annotations: {lapse.dev/suspend: null, lapse.dev/dry-run: yes-please}")
		s.awaitAudit(o, "dry-run", "DryRun")
		s.awaitAudit(s.configMap("later", doomed), "dry-run", "DryRun")
		s.awaitReason(policy, "DryRun")
		assert.Nil(t, s.statusOf(policy).LastRun)
		assert.Len(t, s.auditOf(o), 1)
		s.requirePresent(o)
		s.patch(policy, annotation(decide.DryRunAnnotation, "false"))
		s.requireDeleted(o)
	})
}

func TestTheBreakerOfAKyvernoPolicyOutlastsACrash(t *testing.T) {
	bothWays(t, func(t *testing.T, s *scene) {
		policy := s.deletingPolicy("limited", everySecond, deleteDoomed)
		s.start("--max-deletes=3")
		s.requireDeleted(s.configMap("a", doomed), s.configMap("b", doomed))
		s.lapse.Kill()
		more := []object{s.configMap("c", doomed), s.configMap("d", doomed)}
		s.start("--max-deletes=3")
		assert.Contains(t, s.awaitReason(policy, "LimitReached"), "2 objects are due")
		s.requirePresent(more...)
	})
}

func TestWithoutTheWebhookStatusNamesWhatIsNotSupported(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	o := s.configMap("subject", doomed)
	entry := func(fields string) string { return "context: [{name: x, " + fields + "}]" }
	policies := map[string]object{
		"method POST":            s.cleanupPolicy("post", everySecond, cleanupDoomed, entry("apiCall: {urlPath: /api/v1/pods, method: POST}")),
		"globalReference":        s.cleanupPolicy("global", everySecond, cleanupDoomed, entry("globalReference: {name: pods}")),
		"the function random":    s.cleanupPolicy("random", everySecond, cleanupDoomed, all(`{key: "{{ random('a') }}", operator: Equals, value: a}`)),
		`unknown field "exclud"`: s.cleanupPolicy("typo", everySecond, cleanupDoomed, "exclud: {any: [{resources: {names: [subject]}}]}"),
		`"@every 1s"`:            s.cleanupPolicy("every", `schedule: "@every 1s"`, cleanupDoomed),
		"GetMetadata":            s.deletingPolicy("registry", everySecond, deleteDoomed, condition("image.GetMetadata('nginx').size > 0")),
		"does not expand *":      s.deletingPolicy("wildcard", everySecond, strings.Replace(deleteDoomed, "configmaps", `"*"`, 1)),
	}
	s.start()
	for message, policy := range policies {
		assert.Contains(t, s.awaitReason(policy, "InvalidPolicy"), message)
	}
	s.passTime(2)
	s.requirePresent(o)
}

func TestAWatchedKyvernoPolicyListsNothingAtItsTicksAndTakesAnObjectsBracesAsNoExpression(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	proxy := s.throughProxy()
	policy := s.cleanupPolicy("done", everySecond, cleanupDoomed, all(`{key: "{{ target.data.state }}", operator: AnyIn, value: [done]}`))
	s.start()
	s.awaitRun(policy)
	reads := len(proxy.seen(readsOf("configmaps")))
	braces, star := s.withData("braces", `state: "{{ 'done' }}"`, doomed), s.withData("star", `state: "*"`, doomed)
	s.requireDeleted(s.withData("done", "state: done", doomed))
	assert.Contains(t, s.awaitReason(policy, "EvaluationError"), "never evaluates")
	s.awaitRun(policy)
	s.requirePresent(braces, star)
	assert.Len(t, proxy.seen(readsOf("configmaps")), reads)
}

func TestAPolicyReadsBodiesInTheVersionThatItNames(t *testing.T) {
	s := kyvernoScene(t, "horizontalpodautoscalers.autoscaling")
	autoscaler := func(name string, percent int) object {
		return s.apply(manifest("autoscaling/v1", "HorizontalPodAutoscaler", name,
			fmt.Sprintf("spec: {maxReplicas: 2, targetCPUUtilizationPercentage: %d, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}", percent)))
	}
	low, high := autoscaler("low", 10), autoscaler("high", 90)
	policy := s.missedItsTick(s.cleanupPolicy("low", nightly(), "match: {any: [{resources: {kinds: [autoscaling/v1/HorizontalPodAutoscaler]}}]}",
		all("{key: '{{ target.spec.targetCPUUtilizationPercentage || `0` }}', operator: LessThan, value: 50}")))
	s.start()
	s.requireDeleted(low)
	s.awaitCatchUp(policy)
	s.requirePresent(high)
}

func TestResourceFiltersKeepObjectsUntilTheyAreGone(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	home, shielded := s.otherNamespace(), s.otherNamespace()
	filters := func(text string) { s.withData("settings", fmt.Sprintf("resourceFilters: %q", text), in(home)) }
	filters("[ConfigMap,*,filtered-*] [Pod/binding,*,*] [*/*," + shielded.GetName() + ",*]")
	filtered, plain, labelled := s.configMap("filtered-1", doomed), s.configMap("plain", doomed), s.configMap("labelled", expired, in(shielded))
	byLabel := s.configMap("filtered-2", expired)
	s.missedItsTick(s.cleanupPolicy("all", everySecond, cleanupDoomed))
	s.start("--kyverno-config=" + home.GetName() + "/settings")
	s.requireKept(filtered, "ProtectedResource")
	s.requireKept(labelled, "ProtectedNamespace")
	s.requireDeleted(plain, byLabel)
	filters("")
	s.requireDeleted(filtered, labelled)
}

func TestUnreadableFiltersHoldBackKyvernosPoliciesAndNotLabels(t *testing.T) {
	s := kyvernoScene(t)
	s.grantIn(s.namespace, deleting, "configmaps")
	home := s.apply(namespaceManifest(unique("kyverno"))).GetName()
	o := s.configMap("subject", doomed)
	policy := s.missedItsTick(s.cleanupPolicy("all", nightly(), cleanupDoomed))
	s.start("--kyverno-config=" + home + "/kyverno")
	assert.Contains(t, s.awaitReason(policy, "Unknown"), `grant list and watch on the ConfigMap "kyverno"`)
	s.passTime(1)
	s.requireKept(o, "Unknown")
	s.grantIn(home, "list,watch", "configmaps")
	s.requireDeleted(o)
}

func TestAPolicyExceptionSparesObjectsFromTheFirstRunOn(t *testing.T) {
	s := kyvernoScene(t, "configmaps")
	s.apply(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "policyexceptions.policies.kyverno.io", `spec: {group: policies.kyverno.io, scope: Namespaced,
		names: {kind: PolicyException, plural: policyexceptions},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`))
	s.mayRun(deletingVersion, "policyexceptions")
	exception := func(name, fields string) {
		s.apply(manifest(deletingVersion, "PolicyException", name, spec("policyRefs: [{kind: NamespacedDeletingPolicy, name: excepted}]", fields)))
	}
	exception("valid", `matchConditions: [{name: spared, expression: "object.metadata.name == 'spared'"}]`)
	exception("over", `expiresAt: "2020-01-01T00:00:00Z"`)
	release := s.throughProxy().holdUp(readsOf("policyexceptions"))
	spared, plain := s.configMap("spared", doomed), s.configMap("plain", doomed)
	policy := s.missedItsTick(s.deletingPolicy("excepted", nightly(), deleteDoomed))
	s.start()
	s.requireKept(spared, "Unknown")
	release()
	s.requireDeleted(plain)
	s.awaitCatchUp(policy)
	s.requirePresent(spared)

	exception("broken", `matchConditions: [{name: typo, expression: "objekt"}]`)
	assert.Contains(t, s.awaitReason(policy, "InvalidPolicy"), "the PolicyException "+s.namespace+"/broken")
}

func TestKyvernosFlagsAreAccepted(t *testing.T) {
	s := parallelScene(t, "configmaps")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	s.configMaps(3, withTTL("0"))
	s.start("--clientRateLimitQPS=0.01", "--clientRateLimitBurst=2", "--loggingFormat=json", "--metricsPort="+address[strings.LastIndex(address, ":")+1:])
	assert.Equal(t, address, s.awaitLog("starting").Metrics)
	s.awaitMetric(2, "lapse_objects_deleted_total")
	require.NoError(t, s.lapse.Stop())
	assert.Len(t, s.configMapsLeft(), 1)
}
