package policystatus

import (
	"iter"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/metrics"
)

const object = "ExpiryPolicy ci/policy"

// rig is a Store with one policy. It is also the Scheduler, and a Cluster in which so many objects are matched.
type rig struct {
	*Store
	t       *testing.T
	api     *fakeapi.Server
	rule    *decide.Rule
	metrics *metrics.Metrics

	mu      sync.Mutex
	ticks   map[decide.Key]time.Time
	woken   int
	trips   int
	matched int
	state   decide.RuleState
}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, api: fakeapi.New(t), ticks: map[decide.Key]time.Time{}, metrics: metrics.New(prometheus.NewRegistry()), state: decide.RuleState{Complete: true}}
		r.api.Apply(object)
		r.restart()
		test(r)
	})
}

// restart makes a new process, which leads.
func (r *rig) restart() {
	r.Store = New(Config{
		Client: dynamic.NewForConfigOrDie(r.api.REST()), Elected: true, Scheduler: r, Clock: clock.RealClock{}, Log: slog.New(slog.DiscardHandler),
		Tripped: func(*decide.Rule, string) { r.trips++ },
	})
	r.Lead(r.t.Context())
}

func (r *rig) document() *decide.Document {
	stored := r.api.Get(object)
	return decide.NewDocument(r.api.Key(object).Resource, &metav1.ObjectMeta{Namespace: "ci", Name: "policy", UID: stored.GetUID(), Generation: stored.GetGeneration()}, stored.Object)
}

func (r *rig) stored() v1alpha1.PolicyStatus {
	status, err := policy.Status(r.document())
	require.NoError(r.t, err)
	return status
}

// run has the policy read as it is stored, and gives it the rule.
func (r *rig) run(rule decide.Rule) {
	rule.Name, rule.Policy, rule.Since = "policy", r.document(), time.Now()
	term, _ := r.LastTerm()
	r.rule = &rule
	r.SetPolicies([]Policy{{Document: rule.Policy, Name: rule.Name, Rule: r.rule, Stored: r.stored(), Term: term}})
}

func (r *rig) admit(name string, due ...string) decide.Wait {
	defer synctest.Wait()
	return r.Admit(r.t.Context(), r.rule, types.UID(name), func() map[types.UID]bool {
		all := map[types.UID]bool{types.UID(name): true}
		for _, other := range due {
			all[types.UID(other)] = true
		}
		return all
	})
}

func (r *rig) with(use func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use()
}

func (r *rig) Set(key decide.Key, at time.Time) { r.with(func() { r.ticks[key] = at }) }
func (r *rig) Wake(decide.Dependency)           { r.with(func() { r.woken++ }) }
func (*rig) Halt() decide.Veto                  { return decide.Veto{} }

func (r *rig) RuleState(*decide.Rule, string) (state decide.RuleState) {
	r.with(func() { state = r.state })
	return state
}

func (r *rig) Matches(...*decide.Rule) iter.Seq[*decide.Record] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Values(slices.Repeat([]*decide.Record{new(decide.Guards).Record(r.api.Key("ConfigMap").Resource, &metav1.ObjectMeta{})}, r.matched))
}

func (r *rig) publish() {
	go r.Publish(r.t.Context(), Counting{Cluster: r, Metrics: r.metrics, Sent: func(*decide.Record) bool { return false },
		JudgeEach: func(record *decide.Record, now time.Time, yield func(decide.Verdict)) {
			yield(decide.Verdict{Rule: r.rule, Record: record, Reason: decide.NotYetDue, Deadline: now.Add(time.Hour)})
		},
	})
}

var limited = decide.Rule{Limits: decide.Limits{MaxDeletes: 2, Per: time.Hour}}

func TestNothingIsAdmittedUntilItsReservationIsStored(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run(limited)
		heal := r.api.Fail(fakeapi.Request{Verb: "patch"}, http.StatusInternalServerError)
		woken := r.woken
		assert.Equal(r.t, []decide.Dependency{decide.OnPolicy(r.rule)}, r.admit("a").On)
		assert.Equal(r.t, woken+1, r.woken)
		assert.Equal(r.t, reserveRetry, time.Until(r.admit("a").Until))
		heal()
		time.Sleep(reserveRetry)
		assert.NotZero(r.t, r.admit("a"))
		assert.Equal(r.t, int64(1), r.stored().Breaker.Reserved)
		assert.Zero(r.t, r.admit("a"))
		assert.NotZero(r.t, r.admit("b"), "the first has that reservation")
	})
}

func TestABreakerCountsWhatACrashMayHaveSentAndStaysTrippedUntilAnEdit(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run(limited)
		r.admit("a")
		r.restart()
		r.run(limited)
		assert.NotZero(r.t, r.admit("b", "c"))
		assert.True(r.t, r.Tripped(r.rule) && r.trips == 1)
		assert.Contains(r.t, r.stored().Breaker.Tripped, "2 objects are due and 1 were deleted")

		time.Sleep(2 * time.Hour)
		r.restart()
		r.run(limited)
		assert.True(r.t, r.Tripped(r.rule))
		r.api.Apply(object, "spec: {edited: true}")
		r.run(limited)
		r.admit("b", "c")
		assert.Zero(r.t, r.admit("b"))
	})
}

func TestAPolicyIsTakenOverOnlyWithAStatusThatWasReadInThisTerm(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run(limited)
		r.admit("a")
		require.Zero(r.t, r.admit("a"))
		r.Settle(r.rule, "a", true)
		r.Deleted(r.rule)
		_, over := r.LastTerm()
		r.Resign(r.t.Context())
		assert.Equal(r.t, []int64{1, 0, 1}, []int64{r.stored().Deleted, r.stored().Breaker.Reserved, r.stored().Breaker.Recent[0].Count})
		r.StartOver()
		require.NoError(r.t, over.Err(), "a standby has no term to start over")

		r.api.Apply(object, "status: {breaker: {tripped: by another leader}}")
		r.Lead(r.t.Context())
		require.Error(r.t, over.Err())
		assert.False(r.t, r.TakenOver(r.rule))
		r.run(limited)
		assert.True(r.t, r.TakenOver(r.rule) && r.Tripped(r.rule))
	})
}

func TestAnObjectThatReturnsItsTurnGetsItBack(t *testing.T) {
	withRig(t, func(r *rig) {
		r.run(decide.Rule{Limits: decide.Limits{Rate: 1}})
		assert.Zero(r.t, r.TakeTurn(r.rule, time.Time{}))
		assert.NotZero(r.t, r.TakeTurn(r.rule, time.Time{}))
		r.ReturnTurn(r.rule)
		assert.NotZero(r.t, r.TakeTurn(r.rule, time.Time{}), "a newcomer takes no other's turn")
		assert.Zero(r.t, r.TakeTurn(r.rule, time.Now()))
	})
}

type hourly struct{}

func (hourly) Next(after time.Time) time.Time { return after.Truncate(time.Hour).Add(time.Hour) }

func TestARunEndsAndTheCountsChangeOnlyOnceAllObjectsAreRead(t *testing.T) {
	withRig(t, func(r *rig) {
		r.matched = 3
		r.run(decide.Rule{Schedule: hourly{}, Scans: true})
		r.publish()
		key := r.tickKey(r.rule.Policy.UID())
		tick, scans := r.ticks[key], 0
		rescan := func(*decide.Rule) { r.with(func() { scans, r.matched, r.state.Complete = scans+1, 1, false }) }
		assert.Equal(r.t, tick, r.Tick(key, rescan).Until)
		time.Sleep(time.Until(tick))
		assert.Equal(r.t, tick.Add(time.Hour), r.Tick(key, rescan).Until)
		fakeapi.Pass(time.Minute)
		assert.Equal(r.t, []any{1, int64(3), true, true}, []any{scans, r.stored().Matched, r.stored().LastRun == nil, r.OpenTick(r.rule).Equal(tick)})

		r.with(func() { r.state.Complete = true })
		r.Recount("other")
		fakeapi.Pass(time.Minute)
		assert.Equal(r.t, int64(3), r.stored().Matched, "another tenant's change has nothing counted again")
		r.RecountFor(decide.OnNamespace("ci"))
		fakeapi.Pass(time.Minute)
		assert.Equal(r.t, []any{int64(1), true}, []any{r.stored().Matched, r.stored().LastRun.Time.Equal(tick)})
		assert.Equal(r.t, 2, r.api.Count(fakeapi.Request{Verb: "patch"}))

		r.SetPolicies(nil)
		fakeapi.Pass(time.Minute)
		assert.Zero(r.t, r.ticks[key])
		assert.Zero(r.t, testutil.CollectAndCount(r.metrics.PolicyReady))
	})
}

func TestADeletionLeavesTheWindowNoEarlierThanItsPeriodAndAtMostAStepLater(t *testing.T) {
	start := time.Unix(1e9, 0)
	for after, want := range map[time.Duration]bool{time.Hour: false, time.Hour + time.Minute + time.Second: true} {
		window := Window{}.Add(1, start, time.Hour).Add(1, start.Add(time.Second), time.Hour)
		_, admits := window.Admits(1, start.Add(after), limited.Limits)
		assert.Equal(t, want, admits, after)
	}
}
