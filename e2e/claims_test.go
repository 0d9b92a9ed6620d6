package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
)

// claimFields name a class that no volume of another test has.
const claimFields = "storageClassName: by-hand, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"

func (s *scene) unboundClaim(name string, metadata ...string) object {
	s.Helper()
	return s.apply(manifest("v1", "PersistentVolumeClaim", name, spec(claimFields), metadata...))
}

// bindVolume makes a volume for the claim, and waits until the two are bound.
func (s *scene) bindVolume(claim object, reclaim string, metadata ...string) object {
	s.Helper()
	name := unique("volume")
	volume := s.apply(manifest("v1", "PersistentVolume", name, fmt.Sprintf(`spec: {storageClassName: by-hand, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
		persistentVolumeReclaimPolicy: %s, csi: {driver: none.example.com, volumeHandle: %s}, claimRef: {namespace: %s, name: %s}}`,
		reclaim, name, claim.GetNamespace(), claim.GetName()), metadata...))
	s.patch(claim, annotation("touched", name)) // or the binder waits for its next round
	s.until(name+" is bound", func() bool {
		phase, _, _ := unstructured.NestedString(s.current(claim).Object, "status", "phase")
		return phase == "Bound"
	})
	return volume
}

func (s *scene) patchSpec(o object, fields string) {
	s.Helper()
	require.NoError(s, cluster.Client.Patch(s.Context(), o.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec": {`+fields+`}}`))))
}

func (s *scene) podMounting(name string, claim object) object {
	s.Helper()
	return s.apply(manifest("v1", "Pod", name, spec(containers, "volumes: [{name: data, persistentVolumeClaim: {claimName: "+claim.GetName()+"}}]"),
		"namespace: "+claim.GetNamespace()))
}

// statefulSetWithClaim has the extra labels in its selector and template, and waits for its Pod and claim.
func (s *scene) statefulSetWithClaim(name, labels string, metadata ...string) (set, pod, claim object) {
	s.Helper()
	set = s.apply(manifest("apps/v1", "StatefulSet", name, fmt.Sprintf(`spec: {selector: {matchLabels: {app: %s, %s}},
		template: {metadata: {labels: {app: %[1]s, %[2]s}}, spec: {%s}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {%s}}]}`,
		name, labels, containers, claimFields), metadata...))
	pod = s.awaitDependent(set, "v1", "Pod")
	claim = &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "PersistentVolumeClaim"}}
	require.NoError(s, cluster.Client.Get(s.Context(), client.ObjectKey{Namespace: s.namespace, Name: "data-" + name + "-0"}, claim))
	return set, pod, claim
}

func TestAClaimStaysWhileItsDeletionWouldDestroyAProtectedVolume(t *testing.T) {
	s := sceneWithChartRights(t, "{presets: {configMaps: true}, "+expiringClaims+"}")
	owner := s.configMap("owner", expired)
	claim, orphaning, owned := s.unboundClaim("data", expired), s.unboundClaim("orphaning", expired, propagating("Orphan")), s.unboundClaim("owned", ownedBy(owner))
	retained, ordinary := s.unboundClaim("retained", expired), s.unboundClaim("ordinary", expired)
	volume, second, third := s.bindVolume(claim, "Delete", protected), s.bindVolume(orphaning, "Recycle", protected), s.bindVolume(owned, "Delete", ttl("never"))
	kept := s.bindVolume(retained, "Retain", protected)
	s.bindVolume(ordinary, "Delete")
	s.start()
	assert.Contains(t, s.requireKept(claim, "ProtectedDependent").Detail, volume.GetName())
	s.requireKept(orphaning, "ProtectedDependent")
	s.requireKept(owner, "ProtectedDependent")
	s.requireDeleted(retained, ordinary)
	s.requirePresent(kept)

	s.patch(volume, unprotected)
	s.patchSpec(second, `"persistentVolumeReclaimPolicy": "Retain"`)
	s.patch(third, unlabelled)
	s.requireDeleted(claim, orphaning, owner)
}

func TestANamespaceStaysWhileItsDeletionWouldDestroyAProtectedVolume(t *testing.T) {
	s := sceneWithChartRights(t, "presets: {namespaces: true}")
	holder, retaining, ordinary := s.otherNamespace(expired), s.otherNamespace(expired), s.otherNamespace(expired)
	volume := s.bindVolume(s.unboundClaim("data", in(holder)), "Delete", protected)
	s.bindVolume(s.unboundClaim("data", in(retaining)), "Retain", protected)
	s.bindVolume(s.unboundClaim("data", in(ordinary)), "Delete")
	s.start()
	s.requireKept(holder, "ProtectedDependent")
	s.requireDeleteAccepted(retaining, ordinary)
	s.patch(volume, unprotected)
	s.requireDeleteAccepted(holder)
}

func TestAClaimStaysUntilVolumesHaveBeenListed(t *testing.T) {
	s := parallelScene(t, "persistentvolumeclaims")
	s.grant(reading, "persistentvolumes")
	claim := s.unboundClaim("data", expired)
	volume := s.bindVolume(claim, "Delete", protected)
	heal := s.throughProxy().breakReads(readsOf("persistentvolumes"), lostRoute)
	s.launch()
	s.requireKept(claim, "Unknown")
	heal()
	s.requireKept(claim, "ProtectedDependent")
	s.patch(volume, unprotected)
	s.requireDeleted(claim)
}

func TestASnapshotStaysWhileItsDeletionWouldDestroyProtectedContent(t *testing.T) {
	const group = "snapshot.storage.k8s.io"
	s := parallelScene(t, "volumesnapshots."+group)
	s.grant(reading, "volumesnapshotcontents."+group)
	s.customKind(group, "VolumeSnapshot", "Namespaced")
	s.customKind(group, "VolumeSnapshotContent", "Cluster")
	pair := func(name, policy string) (snapshot, content object) {
		snapshot = s.apply(manifest(group+"/v1", "VolumeSnapshot", name, "status: {boundVolumeSnapshotContentName: "+name+"}", expired))
		return snapshot, s.apply(manifest(group+"/v1", "VolumeSnapshotContent", name, fmt.Sprintf(
			"spec: {deletionPolicy: %s, volumeSnapshotRef: {namespace: %s, name: %s, uid: %q}}", policy, s.namespace, name, snapshot.GetUID()), protected))
	}
	snapshot, content := pair("backup", "Delete")
	retaining, _ := pair("retaining", "Retain")
	s.start()
	s.requireKept(snapshot, "ProtectedDependent")
	s.requireDeleted(retaining)
	s.patch(content, unprotected)
	s.requireDeleted(snapshot)
}

func TestAClaimIsInUseUntilNoPodOrStatefulSetNeedsIt(t *testing.T) {
	s := sceneWithChartRights(t, expiringClaims)
	elsewhere := s.otherNamespace()
	shared, scratch := s.unboundClaim("shared", expired), s.unboundClaim("worker-scratch", expired)
	finishing, leaving := s.podMounting("finishing", shared), s.podMounting("leaving", shared)
	worker := s.apply(manifest("v1", "Pod", "worker", spec(containers, "volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {"+claimFields+"}}}}]")))
	s.patch(scratch, ownedBy(worker))
	set, pod, ofSet := s.statefulSetWithClaim("db", "")
	s.patch(ofSet, expired)
	s.patchSpec(set, `"replicas": 0`)
	s.awaitGone(pod)
	unused := []object{s.unboundClaim("shared", expired, in(elsewhere)), s.unboundClaim("data-db-backup", expired)}
	s.start()
	assert.Regexp(t, "finishing|leaving", s.requireKept(shared, "InUse").Detail)
	s.requireKept(scratch, "InUse")
	assert.Contains(t, s.requireKept(ofSet, "InUse").Detail, "db")
	s.requireDeleted(unused...)

	s.remove(leaving)
	s.requireDeleted(s.unboundClaim("marker", ttl("3s")))
	s.requirePresent(shared, scratch, ofSet)
	s.setStatus(finishing, "phase: Succeeded")
	s.setStatus(worker, "phase: Failed")
	s.remove(set)
	s.requireDeleteAccepted(shared, scratch, ofSet)
}

func TestAPodThatCameWhileItsClaimWasReadAgainKeepsIt(t *testing.T) {
	s := policyScene(t, "persistentvolumeclaims", "configmaps")
	s.grant(reading, "pods", "statefulsets.apps")
	claim, proxy := s.unboundClaim("data", doomed), s.throughProxy()
	s.policy("claims", "match: {resources: [persistentvolumeclaims]}", atOnce)
	releaseDelete, releaseGet := proxy.holdUp(deleteOf(claim)), proxy.holdUp(sent(http.MethodGet, "/data"))
	s.start()
	s.awaitRequests(1, deleteOf(claim))
	s.patch(claim, annotation("touched", "once"))
	releaseDelete()
	s.awaitRequests(1, sent(http.MethodGet, "/data"))
	s.podMounting("late", claim)
	s.passTime(2)
	releaseGet()
	s.requireKept(claim, "InUse")
}

func TestAPodThatCameJustBeforeTheDeadlineKeepsItsClaim(t *testing.T) {
	t.Parallel()
	for _, verbs := range []string{"list", "list,watch"} {
		t.Run(verbs, func(t *testing.T) {
			s := parallelScene(t, "persistentvolumeclaims")
			s.grant(verbs, "pods", "statefulsets.apps")
			claim := s.unboundClaim("data", ttl("1h"))
			s.start("--discovery-interval=1s")
			s.requireDeleted(s.unboundClaim("marker", expired))
			pod := s.podMounting("late", claim)
			s.patch(claim, expired)
			s.requireKept(claim, "InUse")
			s.remove(pod)
			s.requireDeleted(claim)
		})
	}
}

func TestAClaimStaysWhileItsUsersCannotBeListed(t *testing.T) {
	t.Parallel()
	for resource, fault := range map[string]fault{"pods": lostRoute, "statefulsets": answer(http.StatusInternalServerError, "")} {
		t.Run(resource, func(t *testing.T) {
			s := parallelScene(t, "persistentvolumeclaims")
			s.grant(reading, "pods", "statefulsets.apps")
			claim := s.unboundClaim("data", expired)
			// The watches on labels stay healthy, so that nothing else holds it.
			heal := s.throughProxy().breakReads(func(r request) bool { return readsOf(resource)(r) && !r.query.Has("labelSelector") }, fault)
			s.start()
			s.requireKept(claim, "Unknown")
			heal()
			s.requireDeleted(claim)
		})
	}
}

func TestADeniedRightToListPodsIsReportedAndHoldsNoClaim(t *testing.T) {
	s := parallelScene(t, "persistentvolumeclaims")
	s.start()
	s.requireDeleted(s.unboundClaim("data", expired))
	assert.Regexp(t, `(?i)pods`, fmt.Sprint(s.complaints()))
}

func TestAClaimInUseHoldsNoOwnerOrNamespace(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces", "persistentvolumeclaims")
	s.grant(reading, "pods", "statefulsets.apps")
	namespace, owner := s.otherNamespace(), s.configMap("owner")
	claims := []object{s.unboundClaim("inside", expired, in(namespace)), s.unboundClaim("owned", expired, ownedBy(owner))}
	for _, claim := range claims {
		s.podMounting("user", claim)
	}
	s.start()
	for _, claim := range claims {
		s.requireKept(claim, "InUse")
	}
	s.patch(namespace, expired)
	s.patch(owner, expired)
	s.requireDeleteAccepted(owner, namespace)
}

func TestATTLThatAProtectedStatefulSetCopiesTakesNeitherItsPodNorItsClaim(t *testing.T) {
	s := sceneWithChartRights(t, "{presets: {podsAndJobs: true}, "+expiringClaims+"}")
	set, pod, claim := s.statefulSetWithClaim("db", decide.TTLLabel+": 1s", protected)
	s.start("--discovery-interval=1s", "--relabel-grace=1s")
	s.requireKept(pod, "Inherited")
	s.requireKeptForAnyReason(claim)
	s.requireDeleted(s.pod("marker", ttl("3s")))
	s.requirePresent(set, pod, claim)

	// The TTL is now in the template alone, which means the Pods.
	s.patch(set, unprotected)
	s.requireDeleted(pod)
	s.requireKept(claim, "InUse")
	s.remove(set)
	s.requireDeleteAccepted(claim)
}

func TestATTLThatKubernetesCopiedToPodsYieldsToTheWorkloadsOwn(t *testing.T) {
	const copied = decide.TTLLabel + ": 1s"
	s := sceneWithChartRights(t, "presets: {podsAndJobs: true}")
	lasting, _, ofLasting := s.deployment("lasting", copied, ttl("1h"))
	_, _, ofProtected := s.deployment("protected", copied, protected)
	_, _, ofNever := s.deployment("never", copied, ttl("never"))
	ofJob := s.awaitDependent(s.apply(manifest("batch/v1", "Job", "report",
		"spec: {template: {metadata: {labels: {"+copied+"}}, spec: {restartPolicy: Never, "+containers+"}}}", ttl("1h"))), "v1", "Pod")
	s.start("--discovery-interval=1s", "--relabel-grace=1s")
	for _, pod := range []object{ofLasting, ofProtected, ofNever, ofJob} {
		s.requireKept(pod, "Inherited")
	}
	s.patch(lasting, unlabelled)
	s.requireDeleted(ofLasting)
	s.requirePresent(ofProtected, ofNever, ofJob)
	s.remove(lasting)
}

func TestATTLThatIsMeantForThePodsOrJobsStillDeletesThem(t *testing.T) {
	s := sceneWithChartRights(t, "presets: {podsAndJobs: true}")
	templated, _, ofTemplate := s.deployment("templated", decide.TTLLabel+": 1s")
	s.removeAtEnd(templated)
	_, _, labelledLater := s.deployment("protected", "", protected)
	_, _, relabelled := s.deployment("lasting", decide.TTLLabel+": 1h", ttl("1h"))
	s.patch(labelledLater, expired)
	s.patch(relabelled, expired)
	cronJob := s.apply(manifest("batch/v1", "CronJob", "nightly", spec(nightly(),
		"jobTemplate: {metadata: {"+expired+"}, spec: {template: {spec: {restartPolicy: Never, "+containers+"}}}}"), protected))
	job := s.job("nightly-1", expired, ownedBy(cronJob))
	s.start()
	s.requireDeleted(ofTemplate, labelledLater, relabelled, job)
}

func TestAPodStaysWhileItsWorkloadCannotBeRead(t *testing.T) {
	s := parallelScene(t, "pods")
	s.grant(reading, "replicasets.apps", "deployments.apps")
	deployment, _, pod := s.deployment("web", decide.TTLLabel+": 1s", protected)
	s.removeAtEnd(deployment)
	heal := s.throughProxy().inject(readsByName(s.namespace, "deployments", "web"), lostRoute)
	s.start("--discovery-interval=1s", "--relabel-grace=1s")
	s.requireKept(pod, "Unknown")
	heal()
	s.requireKept(pod, "Inherited")
	s.patch(deployment, unprotected)
	s.requireDeleted(pod)
}
