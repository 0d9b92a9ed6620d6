package informers

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

var due, protected = fakeapi.TTL("0"), fakeapi.Protect("true")

// hold is one way in which something else keeps an object that is due.
type hold struct {
	object string
	reason decide.Reason
	// begin returns the end.
	begin func(*fakeapi.Server) func()
	// passes is set for what a survey leaves out, and slow for what only the next look at the rights shows.
	passes, slow bool
}

func until(api *fakeapi.Server, object string, patches ...string) func() {
	api.Apply(object, patches...)
	return func() { api.Remove(object) }
}

var holds = map[string]hold{
	"a protected Namespace": {object: "ConfigMap ci/due", reason: decide.Protected, begin: func(api *fakeapi.Server) func() {
		api.Apply("Namespace ci", protected)
		return func() { api.Apply("Namespace ci", fakeapi.Protect("")) }
	}},
	"a protected object two links below": {object: "Deployment ci/due", reason: decide.ProtectedDependent, begin: func(api *fakeapi.Server) func() {
		api.Apply("ReplicaSet ci/link", api.OwnedBy("Deployment ci/due"))
		return until(api, "Pod ci/precious", api.OwnedBy("ReplicaSet ci/link"), fakeapi.TTL("never"))
	}},
	"a protected object in it": {object: "Namespace ci", reason: decide.ProtectedDependent, begin: func(api *fakeapi.Server) func() {
		return until(api, "Widget ci/precious", protected)
	}},
	"a dependent in a protected Namespace": {object: "ClusterRole due", reason: decide.ProtectedDependent, begin: func(api *fakeapi.Server) func() {
		api.Apply("Secret ci/precious", api.OwnedBy("ClusterRole due"))
		api.Apply("Namespace ci", protected)
		return func() { api.Apply("Namespace ci", fakeapi.Protect("")) }
	}},
	"a Pod that mounts it": {object: "PersistentVolumeClaim ci/due", reason: decide.InUse, begin: func(api *fakeapi.Server) func() {
		return until(api, "Pod ci/user", "spec: {volumes: [{persistentVolumeClaim: {claimName: due}}]}")
	}},
	"Kyverno's filters": {object: "ConfigMap ci/due", reason: decide.ProtectedNamespace, begin: func(api *fakeapi.Server) func() {
		api.Apply("Namespace elsewhere")
		api.Apply("ClusterRole kyverno", fakeapi.Label("app.kubernetes.io/part-of", "kyverno"), "metadata: {annotations: {meta.helm.sh/release-namespace: elsewhere}}")
		return until(api, "ConfigMap elsewhere/kyverno", "data: {resourceFilters: '[*,ci,*]'}")
	}},
	"a resource that cannot be listed": {object: "ConfigMap ci/due", reason: decide.Unknown, slow: true, begin: func(api *fakeapi.Server) func() {
		return api.Fail(fakeapi.Request{Verb: "list", Resource: "secrets"}, http.StatusInternalServerError)
	}},
	"an owner that cannot be read": {object: "ConfigMap ci/due", reason: decide.Unknown, begin: func(api *fakeapi.Server) func() {
		api.Apply("Job ci/link")
		api.Apply("Pod ci/precious", api.OwnedBy("Job ci/link"), protected)
		api.Deny("jobs.batch", decide.List|decide.Watch)
		return api.Fail(fakeapi.Request{Verb: "get", Resource: "jobs.batch"}, http.StatusInternalServerError)
	}},
	"a CRD that discovery lacks": {object: "Namespace ci", reason: decide.Unknown, begin: func(api *fakeapi.Server) func() {
		api.Apply("CustomResourceDefinition idle.example.com")
		return until(api, "CustomResourceDefinition ingresses.example.com", "spec: {versions: [{served: true}]}, status: {conditions: [{type: Established, status: 'True'}]}")
	}},
	"a missing right": {object: "ConfigMap ci/due", reason: decide.Forbidden, slow: true, begin: func(api *fakeapi.Server) func() {
		api.Deny("configmaps", decide.Delete)
		return func() { api.Deny("configmaps", 0) }
	}},
	"the stop": {object: "ConfigMap ci/due", reason: decide.Paused, passes: true, begin: func(api *fakeapi.Server) func() {
		api.Apply("ConfigMap default/lapse", "metadata: {annotations: {lapse.dev/paused: 'true'}}")
		return func() { api.Apply("ConfigMap default/lapse", "metadata: {annotations: null}") }
	}},
}

func TestEachHoldIsKnownToControllerAndSurveyAlikeAndItsEndIsAnnounced(t *testing.T) {
	for name, test := range holds {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.api.Apply(test.object, due)
				end := test.begin(r.api)
				r.start()
				verdict := r.judge(test.object)
				require.Equal(r, test.reason, verdict.Reason, verdict.Detail)
				if !test.passes {
					assert.Equal(r, test.reason, r.explain(r.survey(""), test.object).Reason)
				}
				r.requireWoken(verdict, map[bool]time.Duration{false: 4 * time.Second, true: time.Minute}[test.slow], end)
				assert.Equal(r, decide.Expired, r.judge(test.object).Reason)
				assert.Equal(r, decide.Expired, r.explain(r.survey(""), test.object).Reason)
			})
		})
	}
}

func TestOneTenantsChangeWakesNothingThatANeighbourWaitsOn(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("Deployment ci/due", due)
		holds["a protected object two links below"].begin(r.api)
		r.start()
		held := r.judge("Deployment ci/due")
		r.takeWoken()
		r.api.Apply("Namespace other")
		end := until(r.api, "Secret other/precious", protected)
		r.api.Apply("ExpiryPolicy other/own", "spec: {edit: 1}")
		fakeapi.Pass(5 * time.Second)
		end()
		r.api.Apply("ExpiryPolicy other/own", "spec: {edit: 2}")
		fakeapi.Pass(5 * time.Second)
		woken := r.takeWoken()
		assert.Contains(r, woken, decide.OnDependents(decide.NamespaceID("other")))
		for _, on := range append(held.WaitsOn, decide.OnWatches) {
			assert.NotContains(r, woken, on)
		}
	})
}

func TestAnEditedPolicyStopsAtOnceAndItsNewRuleWaitsForNoDiscovery(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ConfigMap ci/subject")
		r.api.Apply("ExpiryPolicy ci/own", "spec: {edit: 1}")
		r.start()
		first := r.judge("ConfigMap ci/subject")
		require.True(r, first.Deletes())
		looks := r.api.Count(fakeapi.Request{Verb: "discover"})
		r.api.Apply("ExpiryPolicy ci/own", "spec: {edit: 2}")
		assert.Equal(r, decide.NotMatched, r.judge("ConfigMap ci/subject").Reason)
		fakeapi.Pass(time.Second)
		assert.Equal(r, int64(2), r.judge("ConfigMap ci/subject").Rule.Policy.Generation())
		assert.Equal(r, looks, r.api.Count(fakeapi.Request{Verb: "discover"}))

		r.api.Apply("PolicyException ci/new")
		unsure := r.judge("ConfigMap ci/subject")
		assert.Contains(r, unsure.Detail, "the PolicyExceptions have changed")
		r.requireWoken(unsure, time.Second, func() {})
		assert.True(r, r.judge("ConfigMap ci/subject").Deletes())
	})
}

func TestACopiedTTLIsInheritedUntilItsGraceAfterTheWorkloadsEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("Deployment ci/web", fakeapi.TTL("1d"))
		r.api.Apply("ReplicaSet ci/web", r.api.OwnedBy("Deployment ci/web"))
		r.api.Apply("Pod ci/web", r.api.OwnedBy("ReplicaSet ci/web"), fakeapi.TTL("1s"))
		r.start()
		verdict := r.judge("Pod ci/web")
		require.Equal(r, decide.Inherited, verdict.Reason)
		r.requireWoken(verdict, time.Second, func() { r.api.Apply("Deployment ci/web", fakeapi.TTL("")) })
		r.Recheck(r.Context(), verdict)
		fakeapi.Pass(59 * time.Second)
		assert.Equal(r, decide.Inherited, r.judge("Pod ci/web").Reason)
		fakeapi.Pass(time.Second)
		assert.Equal(r, decide.Expired, r.judge("Pod ci/web").Reason)
	})
}

func TestWhatTheClusterCannotTellOutlastsARestart(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ConfigMap ci/owner", due)
		r.api.Apply("Widget ci/precious", r.api.OwnedBy("ConfigMap ci/owner"), protected)
		r.api.Apply("ConfigMap ci/relabelled")
		r.start()
		fakeapi.Pass(time.Hour)
		r.api.Apply("ConfigMap ci/relabelled", fakeapi.TTL("30m"))
		deadline := r.judge("ConfigMap ci/relabelled").Deadline
		require.Equal(r, 30*time.Minute, time.Until(deadline))
		r.api.Fail(fakeapi.Request{Verb: "list", Resource: "widgets.example.com"}, http.StatusInternalServerError)
		next := r.restart()
		fakeapi.Pass(time.Minute)
		assert.Equal(r, deadline, next.judge("ConfigMap ci/relabelled").Deadline)
		assert.Equal(r, decide.ProtectedDependent, next.judge("ConfigMap ci/owner").Reason)
		assert.Contains(r, r.log.String(), "its last known protections hold")
	})
}

func TestAProtectionOnAResourceThatMayOnlyBeListedIsReadBeforeADelete(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Deny("secrets", decide.Watch)
		r.api.Apply("ConfigMap ci/owner", due)
		r.start()
		r.api.Apply("Secret ci/precious", r.api.OwnedBy("ConfigMap ci/owner"), protected)
		verdict := r.judge("ConfigMap ci/owner")
		assert.Equal(r, decide.ProtectedDependent, verdict.Reason)
		assert.Contains(r, r.log.String(), "cannot watch secrets: grant watch")
		r.api.Remove("Secret ci/precious")
		r.requireWoken(verdict, 3*time.Second, func() {
			fakeapi.Pass(2 * time.Second)
			r.Recheck(r.Context(), verdict)
		})
	})
}

func TestRunEndsForAMistakenNameAndForAnInstallThatItIsNoPartOf(t *testing.T) {
	withRig(t, func(r *rig) {
		name, _ := decide.ParseResourceName("confgimaps")
		r.start(func(config *Config) { config.Guards.Resources = decide.ResourceNames{name} })
		require.ErrorContains(r, <-r.ended, `--protect-resources: the cluster serves no "confgimaps"`)

		r.api.Apply("ConfigMap default/lapse", fakeapi.Label(decide.InstallLabel, decide.OwnConfigMap))
		r.start(func(config *Config) { config.Home = "" })
		require.ErrorContains(r, <-r.ended, "no part of that install")
		assert.True(r, r.Refused())
	})
}

func TestTheClusterIsReadyOnceTheServerAnswersAndNamespacesCanBeWatched(t *testing.T) {
	withRig(t, func(r *rig) {
		heal := r.api.Fail(fakeapi.Request{Verb: "discover"}, http.StatusInternalServerError)
		r.api.Deny("namespaces", decide.AllVerbs)
		r.start()
		require.ErrorContains(r, r.Ready(), "cannot learn the cluster's resources")
		heal()
		fakeapi.Pass(10 * time.Second)
		require.ErrorContains(r, r.Ready(), "cannot list and watch namespaces")
		r.api.Deny("namespaces", 0)
		fakeapi.Pass(time.Minute)
		require.NoError(r, r.Ready())
		assert.True(r, r.Member())
	})
}

func TestOnlyTheVersionOfARecordIsReadWhole(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ConfigMap ci/a", due, "data: {key: value}")
		r.api.Deny("secrets", decide.List)
		r.start()
		record := r.judge("ConfigMap ci/a").Record
		body, err := r.Body(r.Context(), record)
		require.NoError(r, err)
		assert.Contains(r, body, "data")
		r.api.Apply("ConfigMap ci/a", protected)
		_, err = r.Body(r.Context(), record)
		assert.True(r, apierrors.IsConflict(err))
		fresh, err := r.Refetch(r.Context(), record)
		require.NoError(r, err)
		assert.True(r, fresh[0].Protected())

		unlistable, names, err := r.Inventory(r.Context(), "ci", func(*decide.Resource) bool { return true })
		require.NoError(r, err)
		assert.Equal(r, "[secrets] [a]", fmt.Sprint(unlistable, names))
		require.ErrorIs(r, r.Contents(r.Context(), "ci", func(*decide.Resource) bool { return true }, func(map[string]any) error { return io.ErrShortWrite }), io.ErrShortWrite)
	})
}

func TestASurveySaysWhatItsUserMayNotReadAndGoesOnWithout(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("Namespace ci", due)
		r.api.Apply("ExpiryPolicy ci/own")
		r.api.Apply("ExpiryPolicy default/other")
		r.start()
		r.api.Deny("secrets", decide.List)
		survey := r.survey("ci")
		assert.Equal(r, decide.Expired, r.explain(survey, "Namespace ci").Reason)
		assert.Equal(r, []string{"you may not read secrets, so what rests on them is left out"}, survey.Gaps())
		assert.Len(r, survey.View().Policies, 1)
		assert.Empty(r, survey.Uncovered())
	})
}

func TestASurveyHeedsANamespacesProtectionOnlyIfTheControllersRolesShowIt(t *testing.T) {
	for verbs, want := range map[string]decide.Reason{"get": decide.Protected, "": decide.Expired} {
		withRig(t, func(r *rig) {
			r.api.Apply("ConfigMap ci/due", due)
			r.api.Apply("Namespace ci", protected)
			r.start()
			survey, err := TakeSurvey(r.Context(), SurveyConfig{
				REST: r.api.REST(), Guards: r.config.Guards, Scope: decide.Scope{Namespaces: []string{"ci"}}, Now: time.Now(),
				Granted: Granted{"ci": {"configmaps": "list,watch,delete", "namespaces": verbs}}, Labelled: func(*decide.Object, *decide.Record) {},
			})
			require.NoError(r, err)
			assert.Equal(r, want, r.explain(survey, "ConfigMap ci/due").Reason)
		})
	}
}

func TestAProtectionThatOnlyAListShowedIsRememberedUntilAListShowsItsEnd(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("ClusterRole owner", due)
		r.api.Apply("Widget ci/covered", r.api.OwnedBy("ClusterRole owner"))
		r.api.Apply("Namespace ci", protected)
		r.start()
		require.Equal(r, decide.ProtectedDependent, r.judge("ClusterRole owner").Reason)
		for range 2 { // neither process gets as far as the owner
			r = r.restart()
			fakeapi.Pass(10 * time.Second)
		}
		heal := r.api.Fail(fakeapi.Request{Verb: "list", Resource: "widgets.example.com"}, http.StatusInternalServerError)
		r = r.restart()
		verdict := r.judge("ClusterRole owner")
		require.Equal(r, decide.ProtectedDependent, verdict.Reason)
		heal()
		r.api.Remove("Widget ci/covered")
		r.requireWoken(verdict, 15*time.Second, func() { r.Recheck(r.Context(), verdict) })
		assert.Equal(r, decide.Expired, r.judge("ClusterRole owner").Reason)
	})
}

func TestTheContentsOfAProtectedNamespaceHoldTheirOwnersThoughAResourceInTheChainIsAmiss(t *testing.T) {
	const widgets = "widgets.example.com"
	for name, test := range map[string]struct {
		trouble      func(*fakeapi.Server)
		hasDependent bool
		late         bool // no review has seen it
	}{
		"its rights are unknown": {func(api *fakeapi.Server) { api.Doubt(widgets) }, false, false},
		"its lists fail": {func(api *fakeapi.Server) {
			api.Fail(fakeapi.Request{Verb: "list", Resource: widgets}, http.StatusInternalServerError)
		}, true, false},
		"it may only be got":           {func(api *fakeapi.Server) { api.Deny(widgets, decide.List|decide.Watch) }, true, false},
		"list has just been withdrawn": {func(api *fakeapi.Server) { api.Deny(widgets, decide.List) }, true, true},
	} {
		withRig(t, func(r *rig) {
			r.api.Apply("ClusterRole owner", due)
			r.api.Apply("ClusterRole unrelated", due)
			if r.api.Apply("Widget ci/link", r.api.OwnedBy("ClusterRole owner")); test.hasDependent {
				r.api.Apply("ConfigMap ci/dependent", r.api.OwnedBy("Widget ci/link"))
			}
			r.api.Apply("Namespace ci", protected)
			if test.late {
				r.start()
				test.trouble(r.api)
			} else {
				test.trouble(r.api)
				r.start()
			}
			assert.False(r, r.judge("ClusterRole owner").Deletes(), name)
			fakeapi.Pass(time.Minute)
			assert.Equal(r, decide.ProtectedDependent, r.judge("ClusterRole owner").Reason, name)
			assert.Equal(r, decide.Expired, r.judge("ClusterRole unrelated").Reason, name)
		})
	}
}
