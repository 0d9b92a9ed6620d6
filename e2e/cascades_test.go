package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func propagating(policy string) string { return annotation(decide.PropagationAnnotation, policy) }

// clusterWideScene is parallelScene in which a cluster-scoped resource of the test's own expires.
// lapse must be started with --resources, or it would report on the objects of other tests.
func clusterWideScene(t *testing.T) (*scene, gadgets) {
	t.Helper()
	s := parallelScene(t)
	s.scope = nil
	custom := s.ownGadgets("Cluster")
	s.grant(deleting, custom.resource)
	return s, custom
}

func (s *scene) tokenOf(account object, metadata ...string) object {
	s.Helper()
	return s.apply(manifest("v1", "Secret", account.GetName()+"-token", "type: kubernetes.io/service-account-token",
		append(metadata, annotation("kubernetes.io/service-account.name", account.GetName()))...))
}

func TestAServiceAccountStaysWhileItsTokenIsProtected(t *testing.T) {
	s := parallelScene(t, "serviceaccounts")
	s.grant(reading, "secrets")
	elsewhere := s.otherNamespace()
	account := func(name string, metadata ...string) object {
		return s.apply(manifest("v1", "ServiceAccount", name, "", append(metadata, expired)...))
	}
	// Orphan binds the garbage collector, and not the token controller.
	robot, orphaning, namesake := account("robot"), account("orphaning", propagating("Orphan")), account("robot", in(elsewhere))
	token := s.tokenOf(robot, protected)
	s.tokenOf(orphaning, protected)
	s.start()
	assert.Contains(t, s.requireKept(robot, "ProtectedDependent").Detail, token.GetName())
	s.requireKept(orphaning, "ProtectedDependent")
	s.requireDeleted(namesake)

	s.patch(token, unprotected)
	s.requireDeleted(robot)
	s.awaitGone(token)
}

func TestAServiceStaysWhileItsEndpointsOrItsAddressAreProtected(t *testing.T) {
	if !since(t, 33) {
		t.Skip("needs IPAddresses")
	}
	s := parallelScene(t, "services")
	s.grant(reading, "endpoints", "ipaddresses.networking.k8s.io")
	service := func(name string) object {
		return s.apply(manifest("v1", "Service", name, "spec: {ports: [{port: 80}]}", expired))
	}
	external, fixed, plain := service("external"), service("fixed"), service("plain")
	endpoints := s.apply(manifest("v1", "Endpoints", "external", "", protected))
	address := s.apply(manifest("networking.k8s.io/v1", "IPAddress", fixed.Object["spec"].(map[string]any)["clusterIP"].(string), "", protected))
	s.start()
	s.requireKept(external, "ProtectedDependent")
	s.requireKept(fixed, "ProtectedDependent")
	s.requireDeleted(plain)

	s.patch(endpoints, unprotected)
	s.patch(address, unprotected)
	s.requireDeleted(external, fixed)
	s.awaitGone(endpoints, address)
}

func TestANodeStaysWhileOneOfItsPodsIsProtected(t *testing.T) {
	s := newScene(t, "nodes")
	s.scope = nil
	s.grant(reading, "pods")
	busy, idle := s.apply(manifest("v1", "Node", unique("busy"), "", expired)), s.apply(manifest("v1", "Node", unique("idle"), "", expired))
	s.removeAllAtEnd(busy, idle)
	pod := s.apply(manifest("v1", "Pod", "precious", spec("nodeName: "+busy.GetName(), containers), protected))
	s.start("--resources=nodes", "--protect-resources=crd")
	s.requireKept(busy, "ProtectedDependent")
	s.requireDeleted(idle)
	s.patch(pod, unprotected)
	s.requireDeleted(busy)
}

func TestAnOwnerOfADefinitionStaysWhileOneOfItsObjectsIsProtected(t *testing.T) {
	s, operators := clusterWideScene(t)
	operator, bystander := operators.create("operator", expired), operators.create("bystander", expired)
	owned := s.ownGadgets("Namespaced", ownedBy(operator))
	s.grant(reading, owned.resource, "customresourcedefinitions.apiextensions.k8s.io")
	precious := owned.create("precious", protected)
	s.start("--resources=" + operators.resource)
	s.requireKept(operator, "ProtectedDependent")
	s.requireDeleted(bystander)
	s.patch(precious, unprotected)
	s.requireDeleted(operator) // --protect-resources has CRDs, and holds no owner
}

func TestADefinitionStaysWhileOneOfItsObjectsOwnsAProtectedOne(t *testing.T) {
	s := newScene(t, "customresourcedefinitions.apiextensions.k8s.io")
	s.scope = nil
	custom := s.ownGadgets("Namespaced", expired)
	s.grant(reading, custom.resource, "secrets")
	precious := s.secret("precious", protected, ownedBy(custom.create("database")))
	s.start("--resources=crd", "--protect-resources=nodes")
	s.requireKept(custom.definition, "ProtectedDependent")
	s.patch(precious, unprotected)
	s.requireDeleted(custom.definition)
}

func TestANamespaceStaysWhileItsDeletionWouldReachOutOfIt(t *testing.T) {
	s := parallelScene(t, "namespaces")
	s.grant(reading, "secrets")
	owner, orphaning := s.otherNamespace(expired), s.otherNamespace(expired, propagating("Orphan"))
	outside := s.secret("outside", protected, ownedBy(owner))
	inside := s.secret("inside", protected, in(orphaning)) // Orphan does not spare a Namespace's contents
	s.start()
	s.requireKept(owner, "ProtectedDependent")
	s.requireKept(orphaning, "ProtectedDependent")
	s.remove(outside)
	s.remove(inside)
	s.requireDeleteAccepted(owner, orphaning)
}

func TestAClusterScopedOwnerStaysForWhatAProtectedNamespaceCovers(t *testing.T) {
	s, owners := clusterWideScene(t)
	s.grant(reading, "configmaps")
	labelled, listed := s.apply(namespaceManifest(unique("labelled"), protected)), s.apply(namespaceManifest(unique("listed")))
	ofLabelled, ofListed, ofNamespace := owners.create("of-labelled", expired), owners.create("of-listed", expired), owners.create("of-namespace", expired)
	ofChain, ofPlain := owners.create("of-chain", expired), owners.create("of-plain", expired)
	s.configMap("owned", in(labelled), ownedBy(ofLabelled))
	s.configMap("chained", in(labelled), ownedBy(owners.create("middle", ownedBy(ofChain))))
	inListed := s.configMap("owned", in(listed), ownedBy(ofListed))
	s.configMap("owned", ownedBy(ofPlain))
	owned := s.apply(namespaceManifest(unique("owned"), ownedBy(ofNamespace)))
	s.start("--resources="+owners.resource, "--protect-namespaces="+listed.GetName()+","+owned.GetName(), "--discovery-interval=1s")
	for _, owner := range []object{ofLabelled, ofChain, ofListed, ofNamespace} {
		s.requireKept(owner, "ProtectedDependent")
	}
	s.requireDeleted(ofPlain)

	s.patch(labelled, unprotected)
	s.remove(inListed)
	s.patch(owned, "ownerReferences: null")
	s.requireDeleted(ofLabelled, ofChain, ofListed, ofNamespace)
}

// A custom resource stands in for OpenShift's API server.
func TestAProjectStaysWhileItsNamespaceIsHeld(t *testing.T) {
	const group = "project.openshift.io"
	s := parallelScene(t, "projects."+group)
	s.scope = nil
	s.grant(reading, "secrets")
	s.customKind(group, "Project", "Cluster")
	project := func(metadata ...string) (project, namespace object) {
		namespace = s.apply(namespaceManifest(unique("project"), metadata...))
		return s.apply(manifest(group+"/v1", "Project", namespace.GetName(), "", expired)), namespace
	}
	holding, holder := project()
	covered, cover := project(protected)
	listed, _ := project()
	empty, _ := project()
	precious := s.secret("precious", protected, in(holder))
	s.start("--resources=projects."+group, "--protect-namespaces="+listed.GetName())
	s.requireKept(holding, "ProtectedDependent")
	s.requireKeptForAnyReason(covered)
	s.requireKeptForAnyReason(listed)
	s.requireDeleted(empty)

	s.patch(precious, unprotected)
	s.patch(cover, unprotected)
	s.requireDeleted(holding, covered)
	s.requirePresent(listed)
}

func TestALinkThatLapseMayNotReadKeepsWhatCouldBeAboveIt(t *testing.T) {
	s := sceneWithChartRights(t, "presets: {configMaps: true}")
	elsewhere, top := s.otherNamespace(), s.configMap("top", expired)
	unread := s.apply(manifest("rbac.authorization.k8s.io/v1", "Role", "middle", "", ownedBy(top)))
	other := s.configMap("top", expired, in(elsewhere))
	first := s.configMap("precious", protected, ownedBy(unread))
	second := s.configMap("precious", protected, in(elsewhere), ownedBy(s.secret("middle", in(elsewhere), ownedBy(other))))
	s.start("--discovery-interval=1s")
	s.requireKeptForAnyReason(top)
	assert.Contains(t, s.requireKept(other, "Unknown").Detail, "secrets")

	s.patch(first, unprotected)
	s.requireDeleted(top)
	s.grant("get", "secrets")
	s.requireKept(other, "ProtectedDependent")
	s.patch(second, unprotected)
	s.requireDeleted(other)
}

// The garbage collector follows such a reference.
func TestALinkWhoseKindIsInLowerCaseHolds(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.grant(reading, "secrets")
	lowered := func(owner object) string {
		return strings.Replace(ownedBy(owner), owner.GetKind(), strings.ToLower(owner.GetKind()), 1)
	}
	top, direct := s.configMap("top", expired), s.configMap("direct", expired)
	chained, owned := s.configMap("chained", protected, lowered(s.secret("middle", ownedBy(top)))), s.configMap("owned", protected, lowered(direct))
	s.start()
	s.requireKept(top, "ProtectedDependent")
	s.requireKept(direct, "ProtectedDependent")
	s.patch(chained, unprotected)
	s.patch(owned, unprotected)
	s.requireDeleted(top, direct)
	s.awaitGone(chained, owned)
}

func TestAChainIsReadWithListAndWatchAlone(t *testing.T) {
	s := parallelScene(t, "deployments.apps")
	s.grant("list,watch", "replicasets.apps", "pods")
	guarded, _, pod := s.deployment("guarded", "", expired)
	unrelated, _, _ := s.deployment("unrelated", "", expired)
	s.patch(pod, protected)
	s.start()
	s.requireKept(guarded, "ProtectedDependent")
	s.requireDeleted(unrelated)
	s.patch(pod, unprotected)
	s.requireDeleted(guarded)
}

func TestWhereNothingNamesAPropagationTheFinalizerDoes(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.grant(reading, "secrets")
	family := func(name string, metadata ...string) (owner, dependent object) {
		owner = s.configMap(name, append(metadata, expired)...)
		return owner, s.secret(name, ownedBy(owner))
	}
	orphaning, orphan := family("orphaning", "finalizers: [orphan]")
	waiting, awaited := family("waiting", "finalizers: [foregroundDeletion]")
	twice, second := family("twice", "finalizers: [orphan, example.com/backup]")
	overruled, taken := family("overruled", "finalizers: [orphan]", propagating("Background"))
	s.start()
	s.requireDeleted(orphaning, waiting, overruled)
	s.awaitGone(awaited, taken)
	s.requireDeleteAccepted(twice)
	s.until("only the second finalizer is left", func() bool { return len(s.current(twice).GetFinalizers()) == 1 })
	for _, dependent := range []object{orphan, second} {
		s.requirePresent(dependent)
		assert.Empty(t, s.current(dependent).GetOwnerReferences(), dependent.GetName())
	}
}

func TestAProtectedDependentHoldsOnlyTheOwnersWhoseDeletionWouldReachIt(t *testing.T) {
	const orphans, waits = "finalizers: [orphan]", "finalizers: [foregroundDeletion]"
	cases := map[string]struct {
		top, middle []string
		held        bool
	}{
		"annotated-orphan":            {top: []string{propagating("Orphan")}},
		"orphan-finalizer":            {top: []string{orphans}},
		"orphan-over-a-finalizer":     {top: []string{waits, propagating("Orphan")}},
		"background-over-a-finalizer": {top: []string{orphans, propagating("Background")}, held: true},
		"foreground-finalizer":        {top: []string{waits}, held: true},
		"orphan-above-a-link":         {top: []string{propagating("Orphan")}, middle: []string{}},
		// The garbage collector heeds a link's finalizer, unless an owner waits for the link. It never reads the annotation.
		"link-orphans":                  {middle: []string{orphans}},
		"link-orphans-under-foreground": {top: []string{propagating("Foreground")}, middle: []string{orphans}, held: true},
		"link-orphans-under-finalizer":  {top: []string{waits}, middle: []string{orphans}, held: true},
		"link-annotated-orphan":         {middle: []string{propagating("Orphan")}, held: true},
	}
	s := parallelScene(t, "configmaps")
	s.grant(reading, "secrets")
	tops, dependents := map[string]object{}, map[string]object{}
	for name, test := range cases {
		tops[name] = s.configMap(name, append(test.top, expired)...)
		owner := tops[name]
		if test.middle != nil {
			owner = s.secret(name+"-link", append(test.middle, ownedBy(owner))...)
		}
		dependents[name] = s.secret(name, protected, ownedBy(owner))
	}
	s.start()
	for name, test := range cases {
		if test.held {
			s.requireKept(tops[name], "ProtectedDependent")
		} else {
			s.requireDeleted(tops[name])
		}
	}
	s.passTime(2)
	for name, test := range cases {
		s.requirePresent(dependents[name])
		if test.held {
			s.patch(dependents[name], unprotected)
		}
	}
	for name, test := range cases {
		if test.held {
			s.requireDeleted(tops[name])
			s.awaitGone(dependents[name]) // so it was right to hold
		}
	}
}

func TestAProtectionWrittenAsAnAnnotationKeepsTheNamespace(t *testing.T) {
	s := sceneWithChartRights(t, "presets: {namespaces: true}")
	holder := s.otherNamespace(expired)
	precious := s.secret("precious", in(holder), annotation(decide.ProtectLabel, "true"))
	heal := s.throughProxy().inject(sent(http.MethodGet, holder.GetName()+"/secrets"), lostRoute)
	s.start("--discovery-interval=1s")
	s.requireKept(holder, "Unknown")
	heal()
	assert.Contains(t, s.requireKept(holder, "ProtectedDependent").Detail, precious.GetName())
	s.patch(precious, annotation(decide.ProtectLabel, "false"))
	s.requireDeleteAccepted(holder)
}

func TestAProtectedResourceOrAnotherToolsAnnotationHoldsNoOwnerOrNamespace(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces", "secrets")
	namespace, owner := s.otherNamespace(expired), s.configMap("owner", expired)
	alone := s.secret("alone", expired)
	s.secret("inside", in(namespace), expired)
	s.secret("owned", ownedBy(owner), expired)
	s.configMap("inside", in(namespace), annotation("helm.sh/resource-policy", "keep"))
	s.configMap("owned", ownedBy(owner), annotation("helm.sh/resource-policy", "keep"))
	s.start("--protect-resources=secrets")
	s.requireKept(alone, "ProtectedResource")
	s.requireDeleteAccepted(owner, namespace)
}

func TestHelmsRecordOfAReleaseIsNeverDeletedByItself(t *testing.T) {
	needs(t, "helm")
	s := policyScene(t, "configmaps", "secrets", "namespaces")
	namespace, sh := s.otherNamespace(), s.newShell()
	require.NoError(t, os.MkdirAll(filepath.Join(sh.home, "app", "templates"), 0o700))
	sh.write("app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
	sh.write("app/templates/account.yaml", "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: {{ .Release.Name }}\n")
	install := func(name, driver, kind, labels string) object {
		sh.must(fmt.Sprintf("cd; HELM_DRIVER=%s helm install %s ./app -n %s --labels %s", driver, name, namespace.GetName(), labels))
		return s.apply(manifest("v1", kind, "sh.helm.release.v1."+name+".v1", "", in(namespace)))
	}
	labelled := install("labelled", "secret", "Secret", decide.TTLLabel+"=0")
	records := []object{
		install("in-a-configmap", "configmap", "ConfigMap", decide.TTLLabel+"=0"),
		install("matched", "secret", "Secret", "class=doomed"),
	}
	s.apply(manifest(policyVersion, "ExpiryPolicy", "doomed",
		spec("match: {resources: [secrets], selector: {matchLabels: {class: doomed}}}", atOnce, `allowedOwners: ["*"]`), in(namespace)))
	s.start()
	for _, record := range records {
		s.requireKept(record, "ForeignOwner")
	}
	releases{scene: s}.awaitRelease("labelled", "kept", "Forbidden") // for its ServiceAccount
	s.requireDeleted(s.secret("ordinary", in(namespace), expired), s.secret("matched", in(namespace), doomed))
	s.requirePresent(labelled)
	s.patch(namespace, expired)
	s.requireDeleted(namespace)
}

func TestAForgedReferenceHoldsNothing(t *testing.T) {
	s := sceneWithChartRights(t, "presets: {podsAndJobs: true, configMaps: true, namespaces: true}")
	tenant := s.otherNamespace()
	var victims []object
	forge := func(victim object, apiVersion, kind, name string) {
		// The finalizer keeps it from the garbage collector, which finds no such owner.
		s.configMap(unique("forged"), protected, in(tenant), "finalizers: [example.com/keep]",
			fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %q}]", apiVersion, kind, name, victim.GetUID()))
		victims = append(victims, victim)
	}
	forge(s.job("true-name", expired), "batch/v1", "Job", "true-name")
	forge(s.job("unserved-kind", expired), "nothing.example.com/v1", "Job", "unserved-kind")
	forge(s.job("cluster-scoped-kind", expired), "v1", "Namespace", "cluster-scoped-kind")
	forge(s.otherNamespace(expired), "v1", "Namespace", "another-name")
	forge(s.otherNamespace(expired), "nothing.example.com/v1", "Namespace", "unserved-kind")
	s.start()
	s.requireDeleteAccepted(victims...)
}

func TestAnUnreadableOwnerHoldsNothingOutsideItsNamespace(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fault{"no right": nil, "500": answer(http.StatusInternalServerError, ""), "no answer": hang} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps", "namespaces", "jobs.batch")
			tenant := s.otherNamespace()
			s.configMap("precious", protected, in(tenant), ownedBy(s.secret("unread", in(tenant))))
			if fault != nil {
				s.grant(reading, "secrets")
				s.throughProxy().inject(readsByName(tenant.GetName(), "secrets", "unread"), fault)
			}
			neighbour, job, namespace := s.configMap("neighbour", expired, in(tenant)), s.job("unrelated", expired), s.otherNamespace(expired)
			s.start()
			s.requireDeleteAccepted(job, namespace)
			s.requireKept(neighbour, "Unknown")
		})
	}
}

func TestATenantsUnreadableOwnerHoldsNoClusterScopedCustomObject(t *testing.T) {
	s, custom := clusterWideScene(t)
	s.grant(reading, "configmaps")
	s.configMap("precious", protected, ownedBy(s.secret("unread")))
	unrelated := custom.create("unrelated", expired)
	s.start("--resources=" + custom.resource)
	s.requireDeleted(unrelated)
}
