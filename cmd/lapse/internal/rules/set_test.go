package rules

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/deleter/policystatus"
	"github.com/kube-lapse/lapse/informers"
)

// rig is a Set with a view of one resource.
type rig struct {
	*Set
	t        *testing.T
	view     informers.View
	granted  decide.Verbs
	asked    int
	warnings []decide.Reason
}

type noScheduler struct{}

func (noScheduler) Set(decide.Key, time.Time) {}
func (noScheduler) Wake(decide.Dependency)    {}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r, log := &rig{t: t, granted: decide.AllVerbs}, slog.New(slog.DiscardHandler)
		r.Set = NewSet(Config{
			Binder: Binder{MaxDeletes: 7, MaxDeletesPer: time.Hour}, Clock: clock.RealClock{}, Log: log,
			Status: policystatus.New(policystatus.Config{Scheduler: noScheduler{}, Clock: clock.RealClock{}, Log: log}),
			Warn:   func(_ decide.Subject, warning decide.Warning) { r.warnings = append(r.warnings, warning.Reason) },
		})
		r.view = informers.View{
			Resources: []*decide.Resource{{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Kind: "ConfigMap", Namespaced: true}},
			Granted:   func(decide.Target) decide.Verbs { return r.granted },
			Term:      func(*decide.Document) int64 { return 0 },
			Revoked:   func(*decide.Rule) bool { return false },
			AskForReview: func() int64 {
				r.asked++
				return r.view.Reviews + 1
			},
		}
		test(r)
	})
}

// write makes the next generation of the one policy, and returns the rules.
func (r *rig) write(fields string) []*decide.Rule {
	meta := &metav1.ObjectMeta{Namespace: "ci", Name: "policy", UID: "uid", Generation: 1, CreationTimestamp: metav1.Now()}
	if len(r.view.Policies) > 0 {
		meta.Generation += r.view.Policies[0].Generation()
	}
	var body map[string]any
	require.NoError(r.t, yaml.Unmarshal([]byte("{apiVersion: lapse.dev/v1alpha1, kind: ExpiryPolicy, metadata: {namespace: ci}, spec: {match: {resources: [configmaps]}, "+fields+"}}"), &body))
	resource := &decide.Resource{GroupVersionResource: schema.GroupVersionResource{Group: v1alpha1.Group, Resource: v1alpha1.ExpiryPolicies}, Kind: "ExpiryPolicy"}
	r.view.Policies = []*decide.Document{decide.NewDocument(resource, meta, body)}
	return r.Update(r.view)
}

func (r *rig) review() []*decide.Rule {
	r.view.Reviews++
	return r.Update(r.view)
}

func TestAPolicyKeepsItsRuleUntilItOrTheClusterChanges(t *testing.T) {
	withRig(t, func(r *rig) {
		first := r.write("expire: {after: 1h}")[0]
		assert.Equal(r.t, []any{"ExpiryPolicy/ci/policy", int64(7)}, []any{first.Name, first.Limits.MaxDeletes})
		assert.Same(r.t, first, r.Update(r.view)[0])
		assert.Same(r.t, first, r.review()[0])
		r.view.Revoked = func(rule *decide.Rule) bool { return rule == first }
		assert.NotSame(r.t, first, r.Update(r.view)[0])
		assert.Equal(r.t, 2*time.Hour, r.write("expire: {after: 2h}")[0].After)
		assert.Zero(r.t, r.asked, "a policy that has all that it needs waits for no review")

		r.granted = decide.VerbsToRead
		assert.Empty(r.t, r.review())
		assert.Empty(r.t, r.review())
		assert.Empty(r.t, r.write("expire: {after: soon}"))
		assert.Equal(r.t, []decide.Reason{decide.Forbidden, decide.InvalidPolicy}, r.warnings)
	})
}

func TestANewPolicyIsNotBlamedForARightThatNoReviewHasLookedFor(t *testing.T) {
	for granted, want := range map[decide.Verbs][]decide.Reason{decide.AllVerbs: nil, decide.List: {decide.Forbidden}} {
		withRig(t, func(r *rig) {
			r.granted = 0
			assert.Empty(r.t, r.write("expire: {after: 1h}"))
			assert.Empty(r.t, r.Update(r.view))
			r.granted = granted
			assert.Len(r.t, r.review(), 1-len(want))
			r.Update(r.view)
			assert.Equal(r.t, want, r.warnings)
			assert.Equal(r.t, 1, r.asked)
		})
	}
}

func TestANewRuleCarriesOnAnOpenRunUnlessItsPolicyWasEdited(t *testing.T) {
	withRig(t, func(r *rig) {
		first := r.write("schedule: '@every 1h'")[0]
		tick := first.Schedule.Next(first.Since)
		time.Sleep(90 * time.Minute)
		r.view.Resources = []*decide.Resource{new(*r.view.Resources[0])} // as when its versions change
		second := r.review()[0]
		assert.NotSame(r.t, first, second)
		assert.Equal(r.t, tick, second.Schedule.Next(second.Since))
		third := r.write("schedule: '@every 1h', dryRun: true")[0]
		assert.Equal(r.t, tick.Add(time.Hour), third.Schedule.Next(third.Since))
	})
}
