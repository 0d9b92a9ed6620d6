package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// readsByName picks the GET of one object, and the lists and watches that ask for it alone.
func readsByName(namespace, resource, name string) filter {
	return func(r request) bool {
		collection := "/" + namespace + "/" + resource
		return sent(http.MethodGet, collection+"/"+name)(r) ||
			readsOf(namespace+"/"+resource)(r) && r.query.Get("fieldSelector") == "metadata.name="+name
	}
}

func TestOnlyAStatusThatNamesAnOwnerSaysThatItIsGone(t *testing.T) {
	t.Parallel()
	notFound := func(details metav1.StatusDetails) fault {
		return answerStatus(metav1.Status{Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Details: &details})
	}
	for name, test := range map[string]struct {
		fault    fault
		listsToo bool
	}{
		"plain text for the GET":    {lostRoute, false},
		"plain text for every read": {lostRoute, true},
		"a Status with no name":     {notFound(metav1.StatusDetails{}), true},
		"a Status of another name":  {notFound(metav1.StatusDetails{Kind: "services", Name: "gateway"}), true},
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "deployments.apps")
			s.grant(reading, "replicasets.apps", "pods")
			deployment, replicaSet, pod := s.deployment("web", "", expired)
			s.patch(pod, protected)
			reads := sent(http.MethodGet, "/replicasets/"+replicaSet.GetName())
			if test.listsToo {
				reads = readsByName(s.namespace, "replicasets", replicaSet.GetName())
			}
			heal := s.throughProxy().inject(reads, test.fault)
			s.start()
			s.requireKeptForAnyReason(deployment)
			require.NotEmpty(t, s.proxy.seen(reads))

			heal()
			s.requireKept(deployment, "ProtectedDependent")
			s.patch(pod, unprotected)
			s.requireDeleted(deployment)
		})
	}
}

// awaitDiscoveries returns once lapse has begun so many more rounds of discovery.
func (s *scene) awaitDiscoveries(count int) {
	s.Helper()
	rounds := sent(http.MethodGet, "/api")
	s.awaitRequests(len(s.proxy.seen(rounds))+count, rounds)
}

func TestAGroupThatLeavesDiscoveryHoldsUntilItsDefinitionIsGone(t *testing.T) {
	t.Parallel()
	for name, unrouted := range map[string]bool{"discovery alone": false, "its paths too": true} {
		t.Run(name, func(t *testing.T) {
			s := sceneWithChartRights(t, "presets: {namespaces: true, configMaps: true}")
			proxy, custom := s.throughProxy(), s.ownGadgets("Namespaced")
			holder, latecomer, owner := s.otherNamespace(expired), s.otherNamespace(), s.configMap("owner", expired)
			custom.create("precious", protected, in(holder))
			custom.create("owned", protected, ownedBy(owner))
			s.start("--discovery-interval=1s")
			s.requireKept(holder, "ProtectedDependent")
			s.requireKept(owner, "ProtectedDependent")

			proxy.hideGroup(custom.group)
			if unrouted {
				proxy.breakReads(custom.requests, lostRoute)
			}
			s.awaitDiscoveries(3)
			custom.create("late", protected, in(latecomer))
			s.patch(latecomer, ttl(instant(time.Now().Add(3*time.Second))))
			s.requireKeptForAnyReason(latecomer)
			s.passTime(5)
			s.requirePresent(holder, latecomer, owner)

			s.remove(custom.definition)
			s.requireDeleteAccepted(holder, latecomer, owner)
		})
	}
}

func TestAGroupThatIsMissingFromDiscoveryAtTheStartHoldsNamespaces(t *testing.T) {
	s := sceneWithChartRights(t, "presets: {namespaces: true, configMaps: true}")
	custom, holder := s.ownGadgets("Namespaced"), s.otherNamespace(expired)
	precious := custom.create("precious", protected, in(holder))
	heal := s.throughProxy().hideGroup(custom.group)
	s.start("--discovery-interval=1s")
	s.requireKept(holder, "Unknown")
	s.passTime(2)
	s.requirePresent(holder)

	heal()
	s.requireKept(holder, "ProtectedDependent")
	s.patch(precious, unprotected)
	s.requireDeleteAccepted(holder)
}

func TestAnOwnerWhoseGroupIsMissingFromDiscoveryStillLinksItsChain(t *testing.T) {
	s := sceneWithChartRights(t, "presets: {namespaces: true, configMaps: true}")
	custom, top := s.ownGadgets("Namespaced"), s.configMap("top", expired)
	precious := s.configMap("precious", protected, ownedBy(custom.create("middle", ownedBy(top))))
	heal := s.throughProxy().hideGroup(custom.group)
	s.start("--discovery-interval=1s")
	s.requireKeptForAnyReason(top)
	s.awaitDiscoveries(4)
	s.requirePresent(top)

	heal()
	s.requireKept(top, "ProtectedDependent")
	s.patch(precious, unprotected)
	s.requireDeleted(top)
}

func TestAJobStaysUntilPodsHaveBeenListed(t *testing.T) {
	t.Parallel()
	faults := failedReads()
	faults["429"] = answer(http.StatusTooManyRequests, "1")
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			s := sceneWithChartRights(t, "presets: {podsAndJobs: true}")
			job, childless := s.job("owner", expired), s.job("childless", expired)
			pod := s.pod("precious", protected, ownedBy(job))
			heal := s.throughProxy().breakReads(readsOf("pods"), fault)
			s.launch()
			assert.Contains(t, s.requireKept(job, "Unknown").Detail, "pods")
			s.requireKept(childless, "Unknown")

			heal()
			s.requireDeleted(childless)
			s.requireKept(job, "ProtectedDependent")
			s.patch(pod, unprotected)
			s.requireDeleted(job)
		})
	}
}

func TestABuiltInWatchThatFailsLaterHoldsEveryPossibleOwner(t *testing.T) {
	t.Parallel()
	for name, fault := range failedReads() {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps")
			s.grant(reading, "secrets")
			proxy, owner := s.throughProxy(), s.configMap("owner")
			s.start()
			s.passTime(0)
			heal := proxy.breakReads(readsOf("secrets"), fault)
			s.awaitMetric(0, "lapse_watch_healthy", `resource="secrets"`)
			precious := s.secret("precious", protected, ownedBy(owner))
			s.patch(owner, expired)
			childless := s.configMap("childless", expired)
			s.requireKept(owner, "Unknown")
			s.requireKept(childless, "Unknown")

			heal()
			s.requireDeleted(childless)
			s.requireKept(owner, "ProtectedDependent")
			s.remove(precious)
			s.requireDeleted(owner)
		})
	}
}

func TestAFailingClusterScopedResourceHoldsOnlyClusterScopedObjects(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces")
	s.grant(reading, "priorityclasses.scheduling.k8s.io")
	namespace := s.otherNamespace(expired)
	heal := s.throughProxy().breakReads(readsOf("priorityclasses"), answer(http.StatusInternalServerError, ""))
	s.launch()
	s.requireKept(namespace, "Unknown")
	s.passTime(0)
	heal()
	s.requireDeleteAccepted(namespace)
}

func TestFailingEventsHoldNoOwner(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.grant(reading, "events")
	s.throughProxy().inject(readsOf("events"), answer(http.StatusInternalServerError, ""))
	s.start()
	s.awaitRequests(1, readsOf("events"))
	s.passTime(1)
}

// awaitStateSaved returns once lapse has had the few seconds that it takes to store what it knows.
func (s *scene) awaitStateSaved(home string) {
	s.Helper()
	s.until("lapse has stored its state", func() bool {
		_, err := cluster.Clientset.CoreV1().ConfigMaps(home).Get(s.Context(), "lapse-state", metav1.GetOptions{})
		return err == nil
	})
	s.passTime(6)
}

func TestTheOwnersLastKnownInAFailingCustomResourceStayAcrossARestart(t *testing.T) {
	t.Parallel()
	failing := answer(http.StatusInternalServerError, "")
	for name, disturb := range map[string]func(*proxy, gadgets) (heal func()){
		"its reads fail":        func(p *proxy, custom gadgets) func() { return p.breakReads(custom.requests, failing) },
		"its reads get a 404":   func(p *proxy, custom gadgets) func() { return p.breakReads(custom.requests, lostRoute) },
		"it has left discovery": func(p *proxy, custom gadgets) func() { return p.hideGroup(custom.group) },
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps", "namespaces")
			home, proxy, custom := s.withHome(), s.throughProxy(), s.ownGadgets("Namespaced")
			s.grant(reading, custom.resource, "customresourcedefinitions.apiextensions.k8s.io")
			apart := s.otherNamespace() // as a link that cannot be read keeps all of its namespace
			namespace, direct, top := s.otherNamespace(), s.configMap("direct", expired), s.configMap("top", expired, in(apart))
			first := custom.create("first", protected, ownedBy(direct))
			second := custom.create("second", protected, in(apart), ownedBy(custom.create("middle", in(apart), ownedBy(top))))
			s.start()
			s.requireKept(direct, "ProtectedDependent")
			s.requireKept(top, "ProtectedDependent")
			s.awaitStateSaved(home)

			s.lapse.Kill()
			heal := disturb(proxy, custom)
			s.patch(namespace, expired)
			// The second start shows that a process which never saw them hands them on.
			for range 2 {
				s.lapse.Kill()
				s.start("--discovery-interval=1s")
				s.requireKeptForAnyReason(direct)
				s.requireKeptForAnyReason(top)
				s.requireKept(namespace, "Unknown")
				s.awaitStateSaved(home)
				s.requirePresent(direct, top, namespace)
			}

			s.patch(first, unprotected)
			heal()
			s.requireDeleteAccepted(direct, namespace)
			s.passTime(3)
			s.requirePresent(top)
			s.patch(second, unprotected)
			s.requireDeleted(top)
		})
	}
}

func TestAStoredStateThatCannotBeReadIsNotAnEmptyOne(t *testing.T) {
	s := parallelScene(t, "configmaps")
	home, proxy, custom := s.withHome(), s.throughProxy(), s.ownGadgets("Namespaced")
	s.grant(reading, custom.resource)
	owner := s.configMap("owner", expired)
	precious := custom.create("precious", protected, ownedBy(owner))
	s.start()
	s.requireKept(owner, "ProtectedDependent")
	s.awaitStateSaved(home)
	s.lapse.Kill()

	healGroup := proxy.breakReads(custom.requests, answer(http.StatusInternalServerError, ""))
	state := readsByName(home, "configmaps", "lapse-state")
	healState, earlier := proxy.breakReads(state, lostRoute), len(proxy.seen(state))
	s.launch()
	s.awaitRequests(earlier+4, state)
	s.requirePresent(owner)
	healState()
	s.passTime(2)
	s.requirePresent(owner)
	healGroup()
	s.patch(precious, unprotected)
	s.requireDeleted(owner)
}

func TestLabelledObjectsStayUntilKyvernosFiltersHaveBeenRead(t *testing.T) {
	t.Parallel()
	for name, fault := range failedReads() {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps")
			home := s.apply(namespaceManifest(unique("kyverno")))
			s.withData("filters", `resourceFilters: "[*/*,`+s.namespace+`,*]"`, in(home))
			o := s.configMap("covered", expired)
			heal := s.throughProxy().breakReads(readsByName(home.GetName(), "configmaps", "filters"), fault)
			s.launch("--kyverno-config=" + home.GetName() + "/filters")
			s.requireKept(o, "Unknown")

			heal()
			s.requireKept(o, "ProtectedNamespace")
			s.withData("filters", `resourceFilters: ""`, in(home))
			s.requireDeleted(o)
		})
	}
}

func TestNothingGoesUntilTheStopHasBeenRead(t *testing.T) {
	t.Parallel()
	for name, fault := range failedReads() {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps")
			home := s.withHome()
			own, o := s.ownConfigMap(home, annotation(decide.PausedAnnotation, "true")), s.configMap("due", expired)
			heal := s.throughProxy().breakReads(readsByName(home, "configmaps", "lapse"), fault)
			s.launch()
			s.requireKept(o, "Unknown")

			heal()
			s.requireKept(o, "Paused")
			s.awaitStopCoOwned(home)
			s.patch(own, released)
			s.requireDeleted(o)
		})
	}
}

func TestOnRolesAloneAPlain404ForTheNamespaceKeepsItsContents(t *testing.T) {
	t.Parallel()
	s := newBareScene(t)
	s.grantIn(s.namespace, deleting, "configmaps")
	s.grantIn(s.namespace, "get", "namespaces")
	namespace, o := s.apply(namespaceManifest(s.namespace, protected)), s.configMap("covered", expired)
	heal := s.throughProxy().inject(sent(http.MethodGet, "/namespaces/"+s.namespace), lostRoute)
	s.launch("--discovery-interval=1s")
	s.requireKept(o, "Unknown")
	heal()
	s.requireKept(o, "Protected")
	s.patch(namespace, unprotected)
	s.requireDeleted(o)
}

func TestAPlain404AfterAConflictDoesNotMakeLapseForgetTheObject(t *testing.T) {
	s := parallelScene(t, "configmaps")
	proxy, o := s.throughProxy(), s.configMap("contested", expired)
	healDelete := proxy.inject(deleteOf(o), answerStatus(metav1.Status{Code: http.StatusConflict, Reason: metav1.StatusReasonConflict}))
	reread := readsByName(s.namespace, "configmaps", o.GetName())
	healRead := proxy.inject(reread, lostRoute)
	s.start()
	s.awaitRequests(1, reread)
	healDelete()
	healRead()
	s.requireDeleted(o)
}

// downAuthorizer stands in for a webhook authorizer that grants the rights on a resource and does not answer.
func (p *proxy) downAuthorizer(resource string) (heal func()) {
	p.inject(sent(http.MethodPost, "/selfsubjectrulesreviews"), answerReview("SelfSubjectRulesReview", map[string]any{"incomplete": true}))
	healReviews := p.inject(func(r request) bool {
		return sent(http.MethodPost, "/selfsubjectaccessreviews")(r) && strings.Contains(r.body, resource)
	}, answerReview("SelfSubjectAccessReview", map[string]any{"allowed": false, "evaluationError": "the webhook: connection refused"}))
	healReads := p.breakReads(readsOf(resource), answer(http.StatusInternalServerError, ""))
	return func() {
		healReads()
		healReviews()
	}
}

func TestAReviewWithAnEvaluationErrorIsUnknownAndAskedAgainSoon(t *testing.T) {
	s := parallelScene(t, "configmaps", "namespaces", "secrets")
	holder, owner, due := s.otherNamespace(expired), s.configMap("owner", expired), s.secret("due", expired)
	inside, owned := s.secret("precious", protected, in(holder)), s.secret("precious", protected, ownedBy(owner))
	heal := s.throughProxy().downAuthorizer("secrets")
	s.launch("--discovery-interval=1h")
	s.requireKept(holder, "Unknown")
	s.requireKept(owner, "Unknown")

	heal()
	s.requireDeleted(due)
	s.requireKept(holder, "ProtectedDependent")
	s.requireKept(owner, "ProtectedDependent")
	s.remove(inside)
	s.remove(owned)
	s.requireDeleteAccepted(holder, owner)
}

func TestAnAuthorizerThatFailsLaterWithdrawsNoRight(t *testing.T) {
	s := parallelScene(t, "namespaces")
	s.grant(reading, "secrets")
	proxy, holder := s.throughProxy(), s.otherNamespace()
	s.start("--discovery-interval=1s")
	heal := proxy.downAuthorizer("secrets")
	s.awaitDiscoveries(3)
	precious := s.secret("precious", protected, in(holder))
	s.patch(holder, expired)
	s.requireKept(holder, "Unknown")

	heal()
	s.requireKept(holder, "ProtectedDependent")
	s.remove(precious)
	s.requireDeleteAccepted(holder)
}

// In each case a backlog drains at one DELETE a second, and the change that should halt it is never forwarded.
func TestNoDeleteIsSentHalfAMinuteAfterAWatchFellSilent(t *testing.T) {
	t.Parallel()
	const limit = 30 * time.Second
	protect := func(s *scene, _ string) (undo func()) {
		namespace := s.apply(namespaceManifest(s.namespace, protected))
		return func() { s.patch(namespace, unprotected) }
	}
	stop := func(s *scene, home string) (undo func()) {
		own := s.ownConfigMap(home, annotation(decide.PausedAnnotation, "true"))
		return func() {
			s.awaitStopCoOwned(home)
			s.patch(own, released)
		}
	}
	for name, test := range map[string]struct {
		pathSuffix string // HOME is lapse's own namespace
		forbid     func(s *scene, home string) (undo func())
	}{
		"every watch": {"", func(s *scene, home string) func() {
			unprotect, release := protect(s, home), stop(s, home)
			return func() { unprotect(); release() }
		}},
		"Namespaces": {"/namespaces", protect},
		"the stop":   {"/HOME/configmaps", stop},
		"policies": {"/expirypolicies", func(s *scene, _ string) func() {
			s.policy("backlog", doomedConfigMaps, atOnce, "suspend: true")
			return func() { s.policy("backlog", doomedConfigMaps, atOnce) }
		}},
		"Secrets": {"/secrets", func(s *scene, _ string) func() {
			var owners []string
			for _, owner := range s.configMapsLeft() {
				owners = append(owners, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, name: %s, uid: %q}", owner.Name, owner.UID))
			}
			var secrets []object
			for some := range slices.Chunk(owners, 25) { // lapse holds only so many owners of one object
				secrets = append(secrets, s.secret(unique("precious"), protected, "ownerReferences: ["+strings.Join(some, ", ")+"]"))
			}
			return func() {
				for _, secret := range secrets {
					s.remove(secret)
				}
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := policyScene(t, "configmaps")
			s.grant(reading, "secrets")
			home, proxy := s.withHome(), s.throughProxy()
			s.configMaps(100, asDoomed)
			s.policy("backlog", doomedConfigMaps, atOnce)
			s.start("--delete-rate=1", "--delete-burst=1")
			s.awaitRequests(2, isDelete)

			heal := proxy.mute(sent("WATCH", strings.Replace(test.pathSuffix, "HOME", home, 1)))
			began := time.Now()
			undo := test.forbid(s, home)
			s.until("the limit is well past", func() bool { return time.Since(began) > limit+15*time.Second })
			deletes := proxy.seen(isDelete)
			require.LessOrEqual(t, deletes[len(deletes)-1].at.Sub(began), limit)

			heal()
			undo()
			healed := time.Now()
			s.awaitLine("a further deletion", func(line harness.Line) bool { return line.Outcome == "deleted" && line.Time.After(healed) })
		})
	}
}

func TestAQuietClusterIsNotTakenForASilentOne(t *testing.T) {
	s := parallelScene(t, "configmaps")
	s.grant(reading, "secrets")
	s.withHome()
	s.start()
	o := s.configMap("patient", ttl("45s"))
	s.requireDeleted(o)
	assert.Len(t, s.auditOf(o), 1)
	assert.Empty(t, s.complaints())
}

func TestARetryIsConfirmedLikeAFirstTry(t *testing.T) {
	t.Parallel()
	for name, outcome := range map[string]fault{
		"409": func(_ http.ResponseWriter, _ *http.Request, pass func()) { pass() },
		"429": answer(http.StatusTooManyRequests, "1"),
		"500": answer(http.StatusInternalServerError, ""),
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "namespaces")
			s.grant("list", "secrets")
			namespace, changed := s.otherNamespace(expired), make(chan struct{})
			heal := s.throughProxy().inject(deleteOf(namespace), func(response http.ResponseWriter, r *http.Request, pass func()) {
				select {
				case <-changed:
					outcome(response, r, pass)
				case <-r.Context().Done():
				}
			})
			s.start("--discovery-interval=1s")
			s.awaitRequests(1, deleteOf(namespace))
			precious := s.secret("precious", protected, in(namespace))
			s.patch(namespace, annotation("touched", "meanwhile"))
			heal()
			close(changed)
			s.requireKept(namespace, "ProtectedDependent")
			s.remove(precious)
			s.requireDeleteAccepted(namespace)
		})
	}
}
