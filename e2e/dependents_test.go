package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kube-lapse/lapse/decide"
)

func TestADeploymentStaysWhileOneOfItsPodsIsProtected(t *testing.T) {
	s := parallelScene(t, "deployments.apps")
	s.grant(reading, "replicasets.apps", "pods")
	deployment, replicaSet, pod := s.deployment("web", "", expired)
	s.patch(pod, protected)
	s.start("--resources=deployments") // which must not narrow the guard
	assert.Contains(t, s.requireKept(deployment, "ProtectedDependent").Detail, pod.GetName())
	s.requirePresent(replicaSet, pod)

	s.patch(pod, unprotected)
	s.requireDeleted(deployment)
	s.awaitGone(replicaSet, pod)
}

func TestANamespaceStaysWhileItHoldsAProtectedObject(t *testing.T) {
	t.Parallel()
	for name, labels := range map[string]string{"label": protected, "never": ttl("Never"), "selector": `labels: {keep: "true"}`} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "namespaces")
			s.grant(reading, "secrets")
			namespace := s.otherNamespace(expired)
			secret := s.secret("precious", in(namespace), labels)
			s.start("--protect-selector=keep=true", "--exclude-resources=secrets")
			s.requireKept(namespace, "ProtectedDependent")
			s.remove(secret)
			s.awaitAudit(namespace, "deleted", "Expired")
		})
	}
}

func TestAnOwnerOfANamespaceThatHoldsAProtectedObjectStays(t *testing.T) {
	s := parallelScene(t, "namespaces", "secrets")
	parent := s.otherNamespace(expired)
	child := s.apply(namespaceManifest(unique("out-of-scope"), ownedBy(parent)))
	secret := s.secret("precious", in(child), ttl("never"))
	s.start()
	s.requireKept(parent, "ProtectedDependent")
	s.remove(secret)
	s.awaitAudit(parent, "deleted", "Expired")
}

func TestADefinitionStaysWhileOneOfItsObjectsIsProtected(t *testing.T) {
	s := newScene(t, "customresourcedefinitions.apiextensions.k8s.io", "widgets.holder.example.com")
	s.scope = nil
	definition := s.removeAtEnd(s.definition("holder.example.com", "Cluster", expired))
	widget := s.apply(manifest("holder.example.com/v1", "Widget", "precious", "", protected))
	s.start("--protect-resources=nodes")
	s.requireKept(definition, "ProtectedDependent")
	s.patch(widget, unprotected)
	s.requireDeleted(definition)
}

func TestNothingGoesAtTheStartUntilProtectionsAreKnown(t *testing.T) {
	s := parallelScene(t, "configmaps", "secrets")
	owner := s.configMap("owner", expired)
	s.secret("precious", protected, ownedBy(owner))
	release := s.throughProxy().holdUp(readsOf("secrets"))
	s.launch()
	s.awaitMetric(1, "lapse_watch_healthy", `resource="configmaps"`)
	s.awaitMetric(1, "lapse_watch_healthy", `resource="namespaces"`)
	status, _ := s.fetch("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	release()
	s.requireKept(owner, "ProtectedDependent")
}

func TestRightsThatArriveTogetherWaitForEachOthersProtections(t *testing.T) {
	s := parallelScene(t, "serviceaccounts")
	owner := s.configMap("owner", expired)
	s.secret("precious", protected, ownedBy(owner))
	release := s.throughProxy().holdUp(readsOf("secrets"))
	s.start("--discovery-interval=1s")
	s.grant(deleting, "configmaps", "secrets")
	s.until("lapse has judged the owner", func() bool { return s.metric("lapse_objects_protected")+s.metric("lapse_objects_deleted_total") > 0 })
	account := s.apply(manifest("v1", "ServiceAccount", "granted-before", "", expired))
	s.requireKept(account, "Unknown") // it could own a Secret too
	release()
	s.requireKept(owner, "ProtectedDependent")
	s.requireDeleted(account)
}

func TestNothingInANamespaceGoesWhileItsOwnersAreBeingRead(t *testing.T) {
	s := parallelScene(t, "configmaps", "secrets")
	top := s.configMap("top", expired)
	s.secret("precious", protected, ownedBy(s.secret("middle", ownedBy(top))))
	release := s.throughProxy().holdUp(sent(http.MethodGet, "/secrets/middle"))
	s.start()
	s.until("lapse has judged the owner", func() bool { return s.metric("lapse_objects_protected")+s.metric("lapse_objects_deleted_total") > 0 })
	release()
	s.requireKept(top, "ProtectedDependent")
	assert.Len(t, s.auditOf(top), 1, "the wait is not worth a line")
}

func TestAnUnreadableOwnerKeepsAllOfItsNamespace(t *testing.T) {
	s := parallelScene(t, "configmaps", "deployments.apps", "pods")
	guarded, _, _ := s.deployment("guarded", `lapse.dev/protect: "true"`, expired)
	unrelated, _, _ := s.deployment("unrelated", "", expired)
	neighbour, elsewhere := s.configMap("neighbour", expired), s.configMap("elsewhere", expired, in(s.otherNamespace()))
	s.start("--discovery-interval=1s")
	assert.Contains(t, s.requireKept(guarded, "Unknown").Detail, "cannot get replicasets.apps")
	s.requireKept(unrelated, "Unknown")
	s.requireKept(neighbour, "Unknown")
	s.requireDeleted(elsewhere)

	s.grant("get", "replicasets.apps")
	s.requireDeleted(unrelated, neighbour)
	s.requireKept(guarded, "ProtectedDependent")
}

func TestAnAdoptionInTheMiddleOfAChainIsSeenBeforeTheDelete(t *testing.T) {
	s := parallelScene(t, "configmaps", "secrets", "deployments.apps")
	middle := s.secret("middle")
	s.secret("precious", protected, ownedBy(middle))
	adopter, _, _ := s.deployment("adopter", "")
	s.start()
	s.passTime(0) // by then the chain has been read
	s.patch(middle, ownedBy(adopter))
	s.patch(adopter, expired)
	s.requireKept(adopter, "ProtectedDependent")
}

func TestACycleOfOwnersIsReleasedWithItsProtection(t *testing.T) {
	s := parallelScene(t, "configmaps")
	first := s.configMap("first", expired)
	second := s.configMap("second", ownedBy(first))
	s.patch(first, ownedBy(second))
	precious := s.configMap("precious", protected, ownedBy(second))
	s.start()
	s.requireKept(first, "ProtectedDependent")
	s.patch(precious, unprotected)
	s.requireDeleted(first)
}

func TestAFailingCustomResourceKeepsItsLastKnownProtections(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces")
	proxy, namespace, custom := s.throughProxy(), s.otherNamespace(), s.ownGadgets("Namespaced")
	s.grant(deleting, custom.resource)
	owner := s.configMap("owner", expired)
	precious := custom.create("precious", ttl("never"), ownedBy(owner))
	s.start()
	s.requireKept(owner, "ProtectedDependent")

	protectionWatch := func(r request) bool {
		return custom.requests(r) && r.query.Get("labelSelector") == decide.ProtectLabel
	}
	heal := proxy.inject(protectionWatch, answer(http.StatusInternalServerError, ""))
	proxy.cut(protectionWatch)
	s.awaitMetric(1, "lapse_resource_uncovered", `resource="`+custom.resource+`"`, `reason="WatchFailing"`)
	// lapse sees the one protection end, and cannot see the other begin.
	s.patch(precious, `labels: {cleanup.kyverno.io/ttl: null, lapse.dev/protect: "true"}`)
	s.patch(namespace, expired)
	assert.Contains(t, s.requireKept(namespace, "Unknown").Detail, custom.resource)
	s.passTime(4)
	s.requirePresent(owner, namespace)

	heal()
	s.awaitAudit(namespace, "deleted", "Expired")
	s.passTime(3)
	s.requirePresent(owner)
	s.patch(precious, unprotected)
	s.requireDeleted(owner)
}

func TestAReplacedProtectedObjectLeavesNoGap(t *testing.T) {
	s := parallelScene(t, "configmaps", "secrets")
	owner := s.configMap("owner", expired)
	secret := s.secret("precious", protected, ownedBy(owner))
	s.start()
	s.requireKept(owner, "ProtectedDependent")
	s.remove(secret)
	s.secret("replacement", protected, ownedBy(owner))
	s.passTime(3)
	s.requirePresent(owner)
}

func TestWithdrawingTheRightToReadDoesNotEndAProtection(t *testing.T) {
	s := parallelScene(t, "configmaps")
	binding := s.grant(reading, "secrets")
	owner := s.configMap("owner", expired)
	s.secret("precious", protected, ownedBy(owner))
	s.start("--discovery-interval=1s")
	s.requireKept(owner, "ProtectedDependent")
	s.remove(binding)
	s.awaitMetric(0, "lapse_watch_healthy", `resource="secrets"`)
	s.passTime(4)
	s.requirePresent(owner)
}

func TestAResourceThatCanBeListedButNotWatchedStillGuards(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces")
	s.grant("get,list", "secrets")
	proxy := s.throughProxy()
	holding, empty, owner := s.otherNamespace(), s.otherNamespace(), s.configMap("owner", expired)
	s.secret("precious", protected, ownedBy(owner))
	s.start()
	s.requireKept(owner, "ProtectedDependent")

	s.secret("late", protected, in(holding))
	s.passTime(3)
	s.patch(holding, expired)
	s.requireKept(holding, "ProtectedDependent")

	heal := proxy.inject(readsOf("secrets"), hang)
	s.patch(empty, ttl(instant(time.Now().Add(3*time.Second))))
	assert.Contains(t, s.requireKept(empty, "Unknown").Detail, "no answer for 10s")
	heal()
	proxy.cut(readsOf("secrets"))
	s.requireDeleted(empty)
}
