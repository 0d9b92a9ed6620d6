package engine

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

func TestAPolicyThatComesWithItsCRDTakesNoObjectOfAnotherResourceOfThatName(t *testing.T) {
	const namesake = "another.example.com/v1 Widget"
	for name, begin := range map[string]func(*rig) (end func()){
		"discovery has it at once": func(r *rig) func() {
			r.api.Serve(namesake)
			return func() {}
		},
		"discovery fails": func(r *rig) func() {
			r.api.Serve(namesake)
			return r.api.Fail(fakeapi.Request{Verb: "discover"}, http.StatusInternalServerError)
		},
		"it is not established yet": func(r *rig) func() {
			r.api.Apply("CustomResourceDefinition widgets.another.example.com")
			return func() { r.api.Serve(namesake) }
		},
	} {
		withRig(t, func(r *rig) {
			r.api.Apply("Widget ci/other")
			r.api.Apply("Widget ci/named")
			r.api.Apply("ExpiryPolicy ci/edited", "spec: {match: {resources: [widgets.example.com]}, expire: {after: 100h}}")
			r.takeLead()
			fakeapi.Pass(time.Minute + 700*time.Millisecond)
			end := begin(r)
			r.api.Apply("ExpiryPolicy ci/own", "spec: {match: {resources: [widgets]}, expire: {after: 10s}}")
			r.api.Apply("ExpiryPolicy ci/edited", "spec: {match: {resources: [Widget]}, expire: {after: 10s}}")
			r.api.Apply("CleanupPolicy ci/theirs", "spec: {schedule: '@every 1m', match: {any: [{resources: {kinds: [Widget]}}]}}")
			r.api.Apply("ExpiryPolicy ci/exact", "spec: {match: {resources: [widgets.example.com], names: [named]}, expire: {after: 10s}}")
			fakeapi.Pass(20 * time.Second)
			assert.Nil(r, r.api.Get("Widget ci/named"), name)
			end()
			fakeapi.Pass(time.Minute)
			assert.NotNil(r, r.api.Get("Widget ci/other"), name)
			assert.Contains(r, r.output.String(), "is ambiguous", name)
		})
	}
}

func TestACRDThatIsNotServedHoldsAPolicyUpBrieflyOrSaysWhy(t *testing.T) {
	const established = "spec: {versions: [{served: true}]}, status: {conditions: [{type: Established, status: 'True'}]}"
	for _, test := range []struct {
		name, body string
		lasts      bool
	}{{"gadgets.another.example.com", "", false}, {"widgets.another.example.com", "", false}, {"widgets.another.example.com", established, true}} {
		withRig(t, func(r *rig) {
			r.api.Apply("Widget ci/other")
			r.takeLead()
			r.api.Apply("CustomResourceDefinition "+test.name, test.body)
			r.api.Apply("ExpiryPolicy ci/own", "spec: {match: {resources: [Widget]}, expire: {after: 1s}}")
			fakeapi.Pass(50 * time.Second)
			require.NotNil(r, r.api.Get("Widget ci/other"), test)
			fakeapi.Pass(time.Minute)
			assert.Equal(r, test.lasts, r.api.Get("Widget ci/other") != nil, test)
			assert.Equal(r, test.lasts, strings.Contains(r.output.String(), "write widgets.example.com"), test)
		})
	}
}

func TestAnEditThatLeavesTheMatchAloneMovesTheDeadlinesAndListsNothing(t *testing.T) {
	const policy, older, newer = "ExpiryPolicy ci/own", "Secret ci/older", "Secret ci/newer"
	for edit, left := range map[string][2]bool{
		"expire: {after: 90s}":                                 {false, true},
		"expire: {after: 0s}":                                  {false, false},
		"expire: {after: 3m}":                                  {true, true},
		"expire: {after: 0s}, limits: {maxDeletes: 1}":         {true, true},
		"expire: {after: 0s}, limits: {maxDeletes: 2}":         {false, false},
		"expire: {after: 0s}, dryRun: true":                    {true, true},
		"expire: {after: 0s}, schedule: '0 0 * * *'":           {true, true},
		"expire: {after: 90s}, schedule: '@every 20s'":         {false, true},
		"limits: {deletesPerSecond: 1}, gracePeriodSeconds: 5": {true, true},
	} {
		withRig(t, func(r *rig) {
			r.api.Apply(older)
			r.api.Apply("Secret ci/spared")
			r.api.Apply(policy, "spec: {match: {resources: [secrets]}, exclude: [{names: [spared]}], expire: {after: 2m}}")
			r.api.Apply("ExpiryPolicy ci/neighbour", "spec: {match: {resources: [secrets]}, expire: {after: 100h}}")
			r.takeLead()
			fakeapi.Pass(time.Minute)
			r.api.Apply(newer)
			fakeapi.Pass(time.Second)
			lists := r.api.Count(fakeapi.Request{Verb: "list", Resource: "secrets"})
			r.api.Apply(policy, "spec: {"+edit+"}")
			fakeapi.Pass(50 * time.Second)
			found := [2]bool{r.api.Get(older) != nil, r.api.Get(newer) != nil}
			assert.Equal(r, left, found, edit)
			assert.NotNil(r, r.api.Get("Secret ci/spared"), edit)
			assert.Equal(r, lists, r.api.Count(fakeapi.Request{Verb: "list", Resource: "secrets"}), edit)
		})
	}
}

func TestAnEditToWhatAPolicyMatchesInheritsNoResult(t *testing.T) {
	for _, edit := range []string{"exclude: [{names: [subject]}]", "conditions: [{name: never, expression: 'false'}]", "match: {names: [other]}"} {
		withRig(t, func(r *rig) {
			r.api.Apply("Secret ci/subject")
			r.api.Apply("ExpiryPolicy ci/own", "spec: {match: {resources: [secrets]}, expire: {after: 1h}}")
			r.takeLead()
			fakeapi.Pass(time.Minute)
			r.api.Apply("ExpiryPolicy ci/own", "spec: {expire: {after: 0s}, "+edit+"}")
			fakeapi.Pass(time.Minute)
			assert.NotNil(r, r.api.Get("Secret ci/subject"), edit)
		})
	}
}

func TestAnEditOfAfterKeepsTheWaitThatAChangeHasGiven(t *testing.T) {
	withRig(t, func(r *rig) {
		r.api.Apply("Secret ci/old")
		r.api.Apply("ExpiryPolicy ci/own", "spec: {match: {resources: [secrets], selector: {matchLabels: {class: doomed}}}, expire: {after: 2m}}")
		r.takeLead()
		fakeapi.Pass(3 * time.Minute)
		r.api.Apply("Secret ci/old", fakeapi.Label("class", "doomed"))
		fakeapi.Pass(5 * time.Second)
		r.api.Apply("ExpiryPolicy ci/own", "spec: {expire: {after: 1m}}")
		fakeapi.Pass(50 * time.Second)
		require.NotNil(r, r.api.Get("Secret ci/old"))
		fakeapi.Pass(10 * time.Second)
		assert.Nil(r, r.api.Get("Secret ci/old"))
	})
}

func TestAPolicyThatKeepsAnObjectDoesNotKeepItsLabelFromEverDeletingIt(t *testing.T) {
	const pod, claim = "Pod ci/db-0", "PersistentVolumeClaim ci/data-db-0"
	withRig(t, func(r *rig) {
		r.api.Apply("StatefulSet ci/db", fakeapi.TTL("1d"), "spec: {volumeClaimTemplates: [{metadata: {name: data}}]}")
		r.api.Apply(pod, fakeapi.TTL("10s"), r.api.OwnedBy("StatefulSet ci/db"))
		r.api.Apply(claim, fakeapi.TTL("10s"))
		r.api.Apply("ExpiryPolicy ci/own", "spec: {dryRun: true, match: {resources: [pods, persistentvolumeclaims]}, expire: {after: 5s}}")
		r.takeLead()
		fakeapi.Pass(30 * time.Second)
		require.Zero(r, r.api.Count(fakeapi.Request{Verb: "delete"}))
		r.api.Remove("StatefulSet ci/db")
		fakeapi.Pass(15 * time.Second)
		assert.Nil(r, r.api.Get(pod))
		assert.Nil(r, r.api.Get(claim))
	})
}
