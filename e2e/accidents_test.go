package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

func TestAProtectionThatFollowsItsRightAtOnceIsSeenBeforeTheDelete(t *testing.T) {
	s := parallelScene(t, "configmaps")
	owner := s.configMap("owner")
	s.start("--discovery-interval=1h", "--kyverno-config=0")
	s.grant(reading, "secrets")
	secret := s.secret("precious", protected, ownedBy(owner))
	s.patch(owner, expired)
	s.requireKept(owner, "ProtectedDependent")
	s.patch(secret, unprotected)
	s.requireDeleted(owner)
}

func TestACopiedTTLCountsFromTheEndOfItsWorkloadAcrossARestart(t *testing.T) {
	s := sceneWithChartRights(t, "{presets: {podsAndJobs: true, configMaps: true}, "+expiringClaims+"}")
	home := s.withHome()
	s.start("--relabel-grace=1h")
	set, pod, claim := s.statefulSetWithClaim("db", decide.TTLLabel+": 1s", protected)
	s.requireKept(pod, "Inherited")
	s.requireKept(claim, "Inherited")
	require.NoError(t, cluster.Client.Delete(t.Context(), set, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	s.awaitGone(set)
	s.passTime(2)
	s.requirePresent(pod, claim)

	require.NoError(t, s.lapse.Stop())
	s.requirePresent(s.configMap(decide.StateConfigMap, "namespace: "+home))
	s.remove(pod)
	s.start("--relabel-grace=1h")
	assert.Contains(t, s.requireKept(claim, "Inherited").Detail, "counts from the end of that")
	require.NoError(t, s.lapse.Stop())
	s.start("--relabel-grace=0")
	s.requireDeleted(claim)
}

func TestAClaimStaysBetweenTwoPodsOfItsDeployment(t *testing.T) {
	s := sceneWithChartRights(t, expiringClaims)
	deployment := s.apply(manifest("apps/v1", "Deployment", "web", `spec: {replicas: 0, selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {`+containers+`, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}}`))
	claim := s.unboundClaim("data", expired)
	s.start()
	assert.Contains(t, s.requireKept(claim, "InUse").Detail, "deployments.apps")
	s.remove(deployment)
	s.requireDeleted(claim)
}

func TestAnyLabelThatBringsAnOldObjectUnderAPolicyStartsItsDuration(t *testing.T) {
	s := policyScene(t, "configmaps")
	excluded, conditional := s.yesterdaysConfigMap("excluded", `labels: {keep: "true"}`), s.yesterdaysConfigMap("conditional", "labels: {stage: live}")
	policies := []object{
		s.policy("exclusion", `match: {resources: [cm], names: [excluded]}, exclude: [{selector: {matchLabels: {keep: "true"}}}]`, "expire: {after: 2h}"),
		s.policy("condition", "match: {resources: [cm], names: [conditional]}", condition("object.metadata.labels.stage == 'preview'"), "expire: {after: 2h}"),
	}
	s.start()
	s.awaitReason(policies[0], "Active")
	s.awaitCount(policies[1], "ConditionFalse", 1)
	s.passTime(2) // a change counts only if it is newer than the policy
	s.patch(excluded, "labels: {keep: null}")
	s.patch(conditional, "labels: {stage: preview}")
	for _, policy := range policies {
		assert.WithinDuration(t, time.Now().Add(2*time.Hour), s.awaitCount(policy, "NotYetDue", 1).NextDeadline.Time, 2*harness.Patience)
	}
	s.requirePresent(excluded, conditional)
}

func TestARenewalThatVanishesWhileItsPolicyIsSuspendedStillCountsAsAChange(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.withHome()
	o := s.yesterdaysConfigMap("both", "labels: {class: doomed, cleanup.kyverno.io/ttl: 30d}", annotation(decide.RenewedAtAnnotation, ago(0)))
	s.policy("doomed", doomedConfigMaps, "expire: {after: 2h}", "suspend: true")
	s.start()
	s.passTime(2)
	s.patch(o, "annotations: {"+decide.RenewedAtAnnotation+": null}")
	s.passTime(2)
	require.NoError(t, s.lapse.Stop())
	s.start()
	s.awaitCount(s.policy("doomed", doomedConfigMaps, "expire: {after: 2h}"), "NotYetDue", 1)
	s.requirePresent(o)
}

func TestExtendingStartsFromTheDeadlineThatAChangeHasSet(t *testing.T) {
	s := parallelScene(t)
	o := s.yesterdaysConfigMap("old", "labels: {app: web}")
	s.patch(o, ttl("6h"))
	s.terminal().must("lapse ttl cm/old --extend 1h")
	renewed, err := time.Parse(time.RFC3339, s.current(o).GetAnnotations()[decide.RenewedAtAnnotation])
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(time.Hour), renewed, 2*harness.Patience)
}
