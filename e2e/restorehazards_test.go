package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheArchiveHasWhatGoesAlongInAnyWay(t *testing.T) {
	t.Parallel()
	for name, make := range map[string]func(*scene) (owner, along object){
		"a ServiceAccount's token": func(s *scene) (object, object) {
			account := s.apply(manifest("v1", "ServiceAccount", "ci", ""))
			return account, s.tokenOf(account)
		},
		"a Service's own Endpoints": func(s *scene) (object, object) {
			return s.apply(manifest("v1", "Service", "db", "spec: {ports: [{port: 5432}]}")),
				s.apply(manifest("v1", "Endpoints", "db", "subsets: [{addresses: [{ip: 192.0.2.7}], ports: [{port: 5432}]}]"))
		},
		"what a Namespace owns elsewhere": func(s *scene) (object, object) {
			namespace := s.otherNamespace()
			return namespace, s.configMap("record", ownedBy(namespace))
		},
		"a ReplicaSet that no Deployment makes": func(s *scene) (object, object) {
			anchor := s.configMap("anchor")
			return anchor, s.apply(manifest("apps/v1", "ReplicaSet", "workers", "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {"+containers+"}}}", ownedBy(anchor)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "serviceaccounts", "services", "namespaces", "configmaps")
			s.grant(reading, "secrets", "endpoints", "replicasets.apps")
			owner, along := make(s)
			user := s.archiving(s.folderStore(), "--archive-secrets")
			s.patch(owner, expired)
			s.requireDeleted(owner)
			s.awaitGone(along)
			user.must(`lapse restore "$A" ` + owner.GetKind() + "/" + owner.GetName())
			s.reborn(along)
		})
	}
}

func TestTheDependentsOfASecretThatIsNotArchivedAre(t *testing.T) {
	s := parallelScene(t, "secrets", "configmaps")
	owner := s.secret("anchor")
	settings := s.withData("settings", "a: b", ownedBy(owner))
	user := s.archiving(s.folderStore())
	s.patch(owner, expired)
	s.requireDeleted(owner)
	s.awaitGone(settings)
	assert.Contains(t, user.refused(`lapse restore "$A" secret/anchor`), "without its owner, the Secret anchor")
	assert.Equal(t, settings.Object["data"], s.reborn(settings).Object["data"])
}

func TestADefinitionComesBackWithItsObjects(t *testing.T) {
	s := newScene(t, "customresourcedefinitions.apiextensions.k8s.io")
	custom := s.ownGadgets("Namespaced")
	s.grant(reading, custom.resource)
	s.scope = nil
	precious := custom.create("precious")
	user := s.archiving(s.folderStore(), "--protect-resources=nodes")
	s.patch(custom.definition, expired)
	s.requireDeleted(custom.definition)
	user.must(`lapse restore "$A" customresourcedefinitions/` + custom.resource)
	s.reborn(precious)
}

func TestWhatAWorkloadWouldDeleteAgainComesBackDetached(t *testing.T) {
	s := parallelScene(t, "pods", "jobs.batch")
	s.grant(reading, "replicasets.apps", "deployments.apps", "cronjobs.batch")
	_, _, pod := s.deployment("web", "tier: a")
	cron := s.apply(manifest("batch/v1", "CronJob", "nightly", "spec: {"+nightly()+", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, "+containers+"}}}}}"))
	job := s.succeed(s.job("old", ownedBy(cron)), ago(48*time.Hour))
	s.setStatus(pod, "phase: Failed, reason: Evicted")
	user := s.archiving(s.folderStore())
	s.patch(pod, expired)
	s.patch(job, expired)
	s.requireDeleted(pod, job)
	assert.Contains(t, user.must(`lapse restore "$A" job/old pod/`+pod.GetName()), "detached from the ReplicaSet")
	assert.Empty(t, s.reborn(job).GetOwnerReferences())
	assert.Empty(t, s.reborn(pod).GetOwnerReferences())
	assert.NotContains(t, s.reborn(pod).GetLabels(), "pod-template-hash")
}

func TestADeploymentThatExistsGetsNoOldRevisions(t *testing.T) {
	needs(t, "kubectl")
	s := parallelScene(t, "deployments.apps", "replicasets.apps")
	user := s.archiving(s.folderStore())
	deploy := func(image string) (deployment, revision object) {
		deployment = s.apply(manifest("apps/v1", "Deployment", "web", "spec: {replicas: 0, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: "+image+"}]}}}"))
		return deployment, s.awaitDependent(deployment, "apps/v1", "ReplicaSet")
	}
	old, revision := deploy("old")
	s.patch(old, expired)
	s.requireDeleted(old)
	s.awaitGone(revision)
	deploy("live")
	user.refused(`lapse restore "$A" deploy/web`)
	assert.Equal(t, "live", user.must("kubectl get rs -o jsonpath={..image}"))
}

func TestARestoredPolicyMakesUpForNoTick(t *testing.T) {
	s := policyScene(t, "configmaps")
	waiting := s.yesterdaysConfigMap("waiting", doomed)
	s.restoreStored("expirypolicies.lapse.dev", fmt.Sprintf(`{"apiVersion": "lapse.dev/v1alpha1", "kind": "ExpiryPolicy", "metadata": {"name": "stored", "namespace": "NAMESPACE", "generation": 1},
		"spec": {"match": {"resources": ["configmaps"], "selector": {"matchLabels": {"class": "doomed"}}}, "schedule": "0 %d * * *"},
		"status": {"observedGeneration": 1, "nextRun": %q}}`, (time.Now().UTC().Hour()+12)%24, ago(36*time.Hour)))
	s.start()
	s.passTime(3)
	s.requirePresent(waiting)
}

func TestARestoresUnprotectLeavesTheProtectionsOfOthers(t *testing.T) {
	s := parallelScene(t, "configmaps")
	held, annotated, plain := s.configMap("held", expired), s.configMap("annotated", expired), s.configMap("plain", expired)
	user := s.archiving(s.folderStore())
	s.requireDeleted(held, annotated, plain)
	result := decode[restored](user, `lapse restore "$A" --since 1h -o json`)
	require.Len(t, result.Items, 3)
	held, annotated, plain = s.reborn(held), s.reborn(annotated), s.reborn(plain)
	s.patch(held, "labels: {lapse.dev/protect: legal-hold}")
	s.patch(annotated, annotation("lapse.dev/protect", "true"))
	user.must(result.Unprotect)
	s.awaitGone(plain)
	s.passTime(1)
	s.requirePresent(held, annotated)
}
