package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func TestEachKindOfProtectionKeepsAnObjectUntilItEnds(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start("--protect-selector=tier=data,keep", "--protect-selector=team in (audit)")
	for name, test := range map[string]struct{ labels, annotations, end string }{
		"label":       {labels: `lapse.dev/protect: "true"`, end: `labels: {lapse.dev/protect: "false"}`},
		"empty-value": {labels: `lapse.dev/protect: ""`, end: unprotected},
		"other-value": {labels: `lapse.dev/protect: "no"`, end: unprotected},
		"selector":    {labels: `tier: data, keep: "1"`, end: "labels: {keep: null}"},
		"selector-2":  {labels: `team: audit`, end: "labels: {team: web}"},
		"annotation":  {annotations: `lapse.dev/protect: "true"`, end: "annotations: null"},
	} {
		o := s.configMap(name, `labels: {cleanup.kyverno.io/ttl: "0", `+test.labels+"}", "annotations: {"+test.annotations+"}")
		s.requireKept(o, "Protected")
		s.awaitMetric(1, "lapse_objects_protected", `reason="Protected"`)
		if test.annotations != "" {
			assert.Contains(t, s.awaitEvent(o, "MisplacedProtection").Message, "needs the label")
		}
		s.patch(o, test.end)
		s.requireDeleted(o)
		s.awaitMetric(0, "lapse_objects_protected")
	}
}

func TestAProtectedNamespaceCoversItsContentsButNeverDoesNot(t *testing.T) {
	s := parallelScene(t, "configmaps")
	covered, lasting := s.otherNamespace(protected), s.otherNamespace(ttl("never"))
	s.start()
	o := s.configMap("inside", in(covered), expired)
	assert.Contains(t, s.requireKept(o, "Protected").Detail, "its Namespace")
	s.requireDeleted(s.configMap("inside", in(lasting), expired))
	s.patch(covered, unprotected)
	s.requireDeleted(o)
}

func TestAProtectionThatComesDuringTheWaitForATokenBinds(t *testing.T) {
	s := parallelScene(t, "configmaps")
	other := s.otherNamespace()
	s.start("--delete-rate=0.2", "--delete-burst=1")
	s.passTime(0)
	o := s.configMap("waiting", in(other), expired)
	s.awaitMetric(2, "lapse_timer_lateness_seconds_count")
	s.patch(other, protected)
	s.requireKept(o, "Protected")
}

func TestSystemAndChosenNamespacesAreProtected(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces")
	own, chosen := s.otherNamespace(expired), s.otherNamespace(expired)
	s.scope = append(s.scope, "kube-system", "kube-public", "kube-node-lease", "default")
	s.environment = []string{"POD_NAMESPACE=" + own.GetName()}
	s.start("--protect-namespaces=" + chosen.GetName())
	for _, name := range []string{"kube-system", "kube-public", "kube-node-lease", own.GetName(), chosen.GetName()} {
		s.requireKept(s.configMap("inside", "namespace: "+name, expired), "ProtectedNamespace")
		s.requireKept(s.apply(namespaceManifest(name, expired)), "ProtectedNamespace")
	}
	s.requireKept(s.apply(namespaceManifest("default", expired)), "ProtectedNamespace")
	s.requireDeleted(s.configMap("inside", "namespace: default", expired))
}

func TestProtectedResourcesStay(t *testing.T) {
	s := newScene(t, "nodes", "persistentvolumes", "customresourcedefinitions.apiextensions.k8s.io", "apiservices.apiregistration.k8s.io",
		"priorityclasses.scheduling.k8s.io")
	s.scope = nil
	s.start()
	node := s.apply(manifest("v1", "Node", "node", "", expired))
	volume := s.apply(manifest("v1", "PersistentVolume", "volume", "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}}", expired))
	definition := s.removeAtEnd(s.definition("kept.example.com", "Namespaced", expired))
	service := s.removeAtEnd(s.apply(manifest("apiregistration.k8s.io/v1", "APIService", "v1.kept.example.com",
		"spec: {group: kept.example.com, version: v1, groupPriorityMinimum: 1000, versionPriority: 100}", expired)))
	for _, o := range []object{node, volume, definition, service} {
		s.requireKept(o, "ProtectedResource")
	}
	s.requireDeleted(s.apply(manifest("scheduling.k8s.io/v1", "PriorityClass", "cluster-scoped", "value: 1", expired)))

	require.NoError(t, s.lapse.Stop())
	s.start("--protect-resources=PV,crd,APIService")
	s.requireDeleted(node)
	s.requireKept(volume, "ProtectedResource")
}

func TestAnObjectWithAProtectedKindOfOwnerStays(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start("--protect-owners=Secret")
	o := s.configMap("foreign", expired, ownedBy(s.secret("owner")))
	s.requireKept(o, "ForeignOwner")
	s.requireDeleted(s.configMap("ordinary", expired, ownedBy(s.configMap("owner"))))
	s.patch(o, "ownerReferences: null")
	s.requireDeleted(o)
}

func TestAnObjectThatIsAlreadyTerminatingGetsNoDelete(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy := s.throughProxy()
	o := s.configMap("terminating", expired, "finalizers: [example.com/backup]")
	require.NoError(t, cluster.Client.Delete(t.Context(), o))
	s.start()
	s.awaitAudit(o, "kept", "Terminating")
	assert.Empty(t, proxy.seen(deleteOf(o)))
}

func TestAnUnreadableRenewalKeepsTheObjectAndItsTextStaysText(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.start("--log-format=json")
	o := s.configMap("renewed", expired, annotation(decide.RenewedAtAnnotation, "today\n\x1b[2J%s"))
	detail := s.requireKept(o, "Unknown").Detail
	assert.Contains(t, detail, `"today\n\x1b[2J%s"`)
	assert.Equal(t, detail, s.awaitEvent(o, "Unknown").Message)
}

func TestNothingGoesWithoutTheRightToReadNamespaces(t *testing.T) {
	t.Parallel()
	s := newBareScene(t)
	s.grant(deleting, "configmaps")
	s.grant("create", "events")
	s.start("--discovery-interval=1s")
	o := s.configMap("due", expired)
	s.requireKept(o, "Unknown")
	require.Len(t, s.complaints(), 1)
	assert.Contains(t, s.complaints()[0].Msg, "cannot list and watch namespaces")
	status, body := s.fetch("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.Contains(t, body, "namespaces")

	s.grant(reading, "namespaces")
	s.requireDeleted(o)
}

func TestDeletionPausesWhileTheWatchOnNamespacesIsDown(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fault{"refused": answer(http.StatusInternalServerError, ""), "silent": hang} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps")
			proxy, other := s.throughProxy(), s.otherNamespace()
			s.start()
			heal := proxy.inject(readsOf("namespaces"), fault)
			proxy.cut(readsOf("namespaces"))
			s.until("lapse is not ready", func() bool { status, _ := s.fetch("/readyz"); return status == http.StatusServiceUnavailable })
			s.patch(other, protected)
			covered, due := s.configMap("covered", in(other), expired), s.configMap("due", expired)
			s.requireKept(covered, "Unknown")
			s.requireKept(due, "Unknown")
			status, _ := s.fetch("/healthz")
			assert.Equal(t, http.StatusOK, status, "a restart would not help")

			heal()
			proxy.cut(readsOf("namespaces"))
			s.requireDeleted(due)
			s.requireKept(covered, "Protected")
		})
	}
}

func TestAResourceThatIsOnlyReadIsForbiddenUntilDeleteIsGranted(t *testing.T) {
	s := parallelScene(t, "secrets")
	s.grant(reading, "configmaps")
	proxy := s.throughProxy()
	s.start("--discovery-interval=1s")
	o := s.configMap("due", expired)
	assert.Contains(t, s.requireKept(o, "Forbidden").Detail, "cannot delete configmaps")
	assert.Empty(t, proxy.seen(deleteOf(o)))
	s.grant("delete", "configmaps")
	s.requireDeleted(o)
}

func TestScopeFlagsLeaveOtherObjectsAlone(t *testing.T) {
	s := parallelScene(t, "configmaps", "secrets", "serviceaccounts", "priorityclasses.scheduling.k8s.io", "namespaces")
	elsewhere := s.apply(namespaceManifest(unique("elsewhere"), expired))
	outside := []object{
		elsewhere,
		s.configMap("other-namespace", in(elsewhere), expired),
		s.secret("excluded", expired),
		s.apply(manifest("v1", "ServiceAccount", "not-included", "", expired)),
		s.apply(manifest("scheduling.k8s.io/v1", "PriorityClass", "outside-namespaces", "value: 1", expired)),
	}
	s.start("--resources=cm,Secret,ns,priorityclasses.v1.scheduling.k8s.io", "--exclude-resources=secrets")
	s.passTime(2)
	s.requirePresent(outside...)
	assert.Len(t, s.lapse.Audit(), 1)
	assert.Equal(t, "configmaps namespaces", strings.Join(s.awaitLog("expiring labelled objects").Resources, " "))
}

func TestOnRolesAloneANamespaceIsReadBeforeEachDeletion(t *testing.T) {
	t.Parallel()
	s := newBareScene(t)
	unseen := s.otherNamespace()
	for _, namespace := range s.scope {
		s.grantIn(namespace, deleting, "configmaps")
	}
	right := s.grantIn(s.namespace, "get", "namespaces")
	s.start("--discovery-interval=1h")
	assert.Contains(t, s.awaitLog("goes unseen").Msg, unseen.GetName())
	s.requireDeleted(s.configMap("due", expired), s.configMap("due", in(unseen), expired))
	own := s.apply(namespaceManifest(s.namespace, protected))
	s.requireKept(s.configMap("covered", ttl("2s")), "Protected")

	// To lose the right is not the same as never to have had it.
	s.patch(own, unprotected)
	require.NoError(t, s.lapse.Stop())
	s.start("--discovery-interval=1s")
	s.passTime(0)
	s.remove(right)
	s.requireKept(s.configMap("blind", ttl("3s")), "Unknown")
}

func TestLosingTheWatchOnNamespacesDoesNotTurnIntoRunningOnRolesAlone(t *testing.T) {
	t.Parallel()
	s := newBareScene(t)
	s.grantIn(s.namespace, deleting, "configmaps")
	right := s.grant(reading, "namespaces")
	s.start("--discovery-interval=1s")
	s.remove(right)
	s.awaitLog("cannot list and watch namespaces")
	s.requireKept(s.configMap("due", expired), "Unknown")
}
