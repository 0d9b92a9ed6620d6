package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
)

func field(o object, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	return value
}

// samples makes one object of each kind that comes back in its own way.
func (s *scene) samples(group string, metadata ...string) []object {
	s.Helper()
	deployment, _, _ := s.deployment("web", "", metadata...)
	return []object{
		s.withData("settings", `text: "a <b> \n é", large: "9007199254740993"`, metadata...),
		s.apply(manifest("batch/v1", "Job", "build", "spec: {activeDeadlineSeconds: 9007199254740993, template: {spec: {restartPolicy: Never, "+containers+"}}}", metadata...)),
		deployment,
		s.apply(manifest("v1", "Service", "web", "spec: {type: NodePort, selector: {app: web}, ports: [{port: 80}]}", metadata...)),
		s.apply(manifest(group+"/v1", "Widget", "gadget", "", append(metadata, annotation("size", "9"))...)),
	}
}

func (s *scene) requireSamplesBack(samples []object) (back []object) {
	s.Helper()
	for _, o := range samples {
		now := s.reborn(o)
		if back = append(back, now); o.GetKind() == "Job" {
			assert.Equal(s, field(o, "spec", "activeDeadlineSeconds"), field(now, "spec", "activeDeadlineSeconds"))
			s.awaitDependent(now, "v1", "Pod")
			continue
		}
		assert.Equal(s, []any{o.Object["spec"], o.Object["data"]}, []any{now.Object["spec"], now.Object["data"]}, o.GetKind())
		assert.Subset(s, now.GetAnnotations(), o.GetAnnotations())
	}
	s.awaitDependent(s.awaitDependent(back[2], "apps/v1", "ReplicaSet"), "v1", "Pod")
	return back
}

func TestEachKindComesBackFromAFolderAndFromABucket(t *testing.T) {
	const group = "restore.example.com"
	newBareScene(t).definition(group, "Namespaced")
	t.Parallel()
	for _, place := range []string{"folder", "bucket"} {
		t.Run(place, func(t *testing.T) {
			s := parallelScene(t, "configmaps", "jobs.batch", "deployments.apps", "services", "widgets."+group, "namespaces")
			s.grant(reading, "pods", "replicasets.apps", "endpoints", "endpointslices.discovery.k8s.io", "secrets", "events", "persistentvolumeclaims")
			where := s.folderStore()
			if place == "bucket" {
				var serve func()
				where, serve = s.bucketStore()
				serve()
			}
			preview := s.otherNamespace()
			alone, contents := s.samples(group), s.samples(group, in(preview))
			owned, secret := s.configMap("owned", in(preview), ownedBy(contents[4])), s.secret("token", in(preview))
			user := s.archiving(where)
			for _, o := range append(alone, preview) {
				s.patch(o, expired)
			}
			s.requireDeleted(append(alone, preview)...)

			output := user.must(`lapse restore "$A" cm/settings job/build deploy/web svc/web widgets.` + group + "/gadget")
			assert.Contains(t, output, "deployments.apps/web restored\n")
			for _, o := range s.requireSamplesBack(alone) {
				s.requireKept(o, "Protected")
			}
			e := decode[explanation](user, `lapse explain "$A" -o json cm/owned -n `+preview.GetName())
			assert.Equal(t, []any{true, "Expired", string(owned.GetUID())}, []any{e.Gone, e.Reason, e.UID})
			assert.Contains(t, e.Detail, "with its Namespace")
			assert.Contains(t, user.refused(`lapse restore "$A" cm/owned -n `+preview.GetName()), "its Namespace is gone")

			output = user.must(`lapse restore "$A" namespace ` + preview.GetName())
			assert.NotRegexp(t, "(pods|replicasets|endpoint|events)[a-z0-9.]*/", output, "those come back by themselves")
			assert.Contains(t, output, "without --archive-secrets: secrets/token\n")
			assert.Regexp(t, "which lapse could not list: .*statefulsets.apps", output)
			assert.NotRegexp(t, "could not list: .*(configmaps|secrets)", output)
			back := s.requireSamplesBack(contents)
			s.requireKept(s.reborn(preview), "Protected")
			assert.True(t, metav1.IsControlledBy(s.reborn(owned), back[4]))
			assert.Empty(t, back[0].GetLabels(), "the Namespace's protection covers it")
			assert.Contains(t, user.refused(`lapse restore "$A" secret/`+secret.GetName()+" -n "+preview.GetName()), "the archive has no secrets/token")
		})
	}
}

func TestRestoreTakesTheLastVersionAndNeverOverwrites(t *testing.T) {
	s := parallelScene(t, "configmaps")
	user := s.archiving(s.folderStore(), "--loop-rounds=0")
	s.requireDeleted(s.withData("settings", "version: first", expired))
	last := s.withData("settings", "version: second", expired)
	s.requireDeleted(last)
	assert.Equal(t, []string{"settings", "settings"}, user.archived(""))
	e := decode[explanation](user, `lapse explain "$A" cm/settings -o json`)
	assert.Equal(t, verdict{
		Resource: "configmaps", Namespace: s.namespace, Name: "settings", UID: string(last.GetUID()), Reason: "Expired", Rule: "ttl-label",
		Deadline: last.GetCreationTimestamp().UTC(), Detail: e.Detail,
	}, e.verdict)

	standing := s.withData("settings", "version: third")
	assert.Contains(t, user.refused(`lapse restore "$A" cm/settings`), "configmaps/settings exists: it is left as it is")
	assert.Equal(t, standing.GetResourceVersion(), s.current(standing).GetResourceVersion())
	s.remove(standing)
	user.must(`lapse restore "$A" cm/settings`)
	assert.Equal(t, "second", field(s.reborn(last), "data", "version"))
	for arguments, want := range map[string]string{
		`"$A"`: "say what to restore", `"$A" cm`: "say what to restore", `"$A" --rule=`: "--rule is empty", `"$A" --since=then`: "or a duration", `"$A" cm/none`: "the archive has no configmaps/none",
		`"$A" --since=1h -n default`: "add -A", "cm/settings": "give --archive", "--archive=$HOME/none --list": "cannot be opened", "--archive=gs://bucket --list": "give a folder, or",
	} {
		assert.Contains(t, user.refused("lapse restore "+arguments), want)
	}
}

func TestWhatARuleDeletedComesBackWithItsLivingOwnersAlone(t *testing.T) {
	s := policyScene(t, "configmaps")
	living, dead, parent := s.configMap("living"), s.configMap("dead"), s.configMap("parent", doomed, annotation(decide.PropagationAnnotation, "Orphan"))
	kept, orphan := s.configMap("kept", doomed, ownedBy(living)), s.configMap("orphan", doomed, ownedBy(dead))
	labelled := s.configMap("labelled", expired)
	s.policy("sweep", doomedConfigMaps, atOnce, `allowedOwners: ["*"]`)
	user := s.archiving(s.folderStore())
	s.requireDeleted(parent, kept, orphan, labelled)
	s.remove(dead)
	s.configMap("dead") // its name is no proof of life
	assert.ElementsMatch(t, []string{"parent", "kept", "orphan"}, user.archived("--rule sweep -A"))
	assert.Equal(t, []string{"labelled"}, user.archived("-l '!class'"))
	assert.Empty(t, user.archived("--since 2130-01-02"))
	assert.Nil(t, s.current(kept), "a list restores nothing")

	user.must(fmt.Sprintf(`lapse restore "$A" --rule ExpiryPolicy/%s/sweep --since 1h`, s.namespace))
	assert.Equal(t, kept.GetOwnerReferences(), s.reborn(kept).GetOwnerReferences())
	assert.Empty(t, s.reborn(orphan).GetOwnerReferences())
	s.requireKept(s.reborn(parent), "Protected")
	assert.Len(t, s.configMapsLeft(), 5)
}

func TestWhatHadFinishedDoesNotRunAgainAndTakenAddressesAreGivenUp(t *testing.T) {
	s := parallelScene(t, "jobs.batch", "pods", "services", "persistentvolumeclaims")
	job := s.succeed(s.job("migration", expired), ago(0))
	pod := s.setStatus(s.pod("once", expired), "phase: Succeeded")
	service := s.apply(manifest("v1", "Service", "web", "spec: {ports: [{port: 80}]}", expired))
	claim := s.apply(manifest("v1", "PersistentVolumeClaim", "data", "spec: {volumeName: gone, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}", expired, "finalizers: [example.com/hold]"))
	user := s.archiving(s.folderStore())
	s.requireDeleted(job, pod, service)
	s.awaitAudit(claim, "deleted", "Expired")
	assert.Contains(t, user.refused(`lapse restore "$A" pvc/data`), "it is still being deleted")
	s.patch(claim, "finalizers: null")
	s.apply(manifest("v1", "Service", "other", fmt.Sprintf("spec: {clusterIP: %s, ports: [{port: 80}]}", field(service, "spec", "clusterIP"))))

	assert.Contains(t, user.must(`lapse restore "$A" --since 1h`), "it names its volume gone, which is gone")
	assert.Equal(t, true, field(s.reborn(job), "spec", "suspend"))
	assert.Len(t, field(s.reborn(pod), "spec", "schedulingGates"), 1)
	assert.NotEqual(t, field(service, "spec", "clusterIP"), field(s.reborn(service), "spec", "clusterIP"))
	assert.Equal(t, "gone", field(s.reborn(claim), "spec", "volumeName"))
}

func TestSecretsAreArchivedOnlyWhenAskedFor(t *testing.T) {
	s := parallelScene(t, "secrets")
	folder := s.folderStore()
	user := s.archiving(folder)
	s.requireDeleted(s.apply(manifest("v1", "Secret", "first", "data: {key: c2VjcmV0}", expired, annotation("copy", "c2VjcmV0"))))
	require.NotContains(t, user.must("find "+folder.location+" -type f -exec cat {} +"), "c2VjcmV0")
	assert.Contains(t, user.refused(`lapse restore "$A" secret/first`), "without --archive-secrets")
	assert.Equal(t, "Expired", decode[explanation](user, `lapse explain "$A" secret/first -o json`).Reason)

	require.NoError(t, s.lapse.Stop())
	s.archiving(folder, "--archive-secrets")
	second := s.apply(manifest("v1", "Secret", "second", "data: {key: c2VjcmV0}", expired))
	s.requireDeleted(second)
	user.must(`lapse restore "$A" secret/second`)
	assert.Equal(t, second.Object["data"], s.reborn(second).Object["data"])
	assert.Empty(t, user.must("find "+folder.location+" -type d -perm -001"), "nobody else may enter it")
}

func TestARestoredClaimNamesItsOwnVolumeUnlessThatWasProvisionedAndIsGone(t *testing.T) {
	needs(t, "kubectl")
	s := parallelScene(t, "persistentvolumeclaims")
	s.grantIn(s.namespace, "create", "persistentvolumeclaims")
	common := "storageClassName: " + s.namespace + ", accessModes: [ReadWriteOnce], "
	volume := func(name string) object {
		return s.apply(manifest("v1", "PersistentVolume", s.namespace+"-"+name,
			"spec: {"+common+"capacity: {storage: 1Gi}, persistentVolumeReclaimPolicy: Retain, hostPath: {path: /none}}"))
	}
	claim := func(name string) object {
		return s.apply(manifest("v1", "PersistentVolumeClaim", name, "spec: {"+common+"resources: {requests: {storage: 1Gi}}, volumeName: "+s.namespace+"-"+name+"}",
			annotation("volume.kubernetes.io/storage-provisioner", "example.com/disks")))
	}
	awaitPhase := func(o object, phase string) {
		s.until(o.GetName()+" is "+phase, func() bool { return field(s.current(o), "status", "phase") == phase })
	}
	disk, orders, scratch, unseen := volume("orders"), claim("orders"), claim("scratch"), claim("unseen")
	awaitPhase(orders, "Bound")
	folder := s.folderStore()
	user := s.archiving(folder)
	for _, o := range []object{orders, scratch, unseen} {
		s.patch(o, expired)
	}
	s.requireDeleted(orders, scratch, unseen)
	awaitPhase(disk, "Released")
	spare := volume("spare")
	awaitPhase(spare, "Available")

	output := user.must(`lapse restore "$A" pvc/orders`)
	orders = s.reborn(orders)
	require.Equal(t, disk.GetName(), field(orders, "spec", "volumeName"))
	user.must(regexp.MustCompile(`kubectl patch .*`).FindString(output))
	awaitPhase(orders, "Bound")
	assert.Nil(t, field(s.current(spare), "spec", "claimRef"))
	s.remove(spare)

	assert.Contains(t, user.must(`lapse restore "$A" pvc/scratch`), "is gone, so it gets a new one")
	assert.Nil(t, field(s.reborn(scratch), "spec", "volumeName"))
	// A volume that cannot be read is not known to be gone.
	assert.Contains(t, s.terminalAs(s.credentials).must("lapse restore pvc/unseen --archive "+folder.location), "which cannot be read")
	assert.NotNil(t, field(s.reborn(unseen), "spec", "volumeName"))
}

// restoreStored restores an entry in the first released format, and returns the output.
func (s *scene) restoreStored(resource, document string) string {
	s.Helper()
	folder := s.folderStore()
	header, _, _ := strings.Cut(storedEntry, "}")
	s.storeEntry(folder, 0, strings.Replace(header, "configmaps", resource, 1)+"}"+document)
	return s.terminal().must("lapse restore --since 1w --archive " + folder.location)
}

func TestARestoredVolumeWaitsForItsClaimAndIsNotReclaimed(t *testing.T) {
	s := parallelScene(t)
	s.restoreStored("persistentvolumes", `{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "NAMESPACE"}, "spec": {"accessModes": ["ReadWriteOnce"],
		"capacity": {"storage": "1Gi"}, "csi": {"driver": "example.com", "volumeHandle": "none"}, "persistentVolumeReclaimPolicy": "Delete",
		"claimRef": {"namespace": "NAMESPACE", "name": "data", "uid": "old"}}}`)
	volume, err := cluster.Clientset.CoreV1().PersistentVolumes().Get(t.Context(), s.namespace, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, &corev1.ObjectReference{Namespace: s.namespace, Name: "data"}, volume.Spec.ClaimRef)
	require.NoError(t, cluster.Client.Delete(t.Context(), volume))
}

func TestAnEntryThatDoesNotSayWhatItsNamespaceLacksIsRestoredWithANote(t *testing.T) {
	s := parallelScene(t)
	output := s.restoreStored("namespaces", `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "NAMESPACE-old"}}`)
	assert.Contains(t, output, "namespaces/"+s.namespace+"-old restored\n")
	assert.Contains(t, output, "does not say what it lacks")
}
