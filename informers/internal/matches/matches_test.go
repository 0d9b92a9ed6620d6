package matches

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/informers/internal/apicall"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/state"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

type rig struct {
	*Set
	t          *testing.T
	api        *fakeapi.Server
	configMaps *decide.Resource
	// late is how long each evaluation takes.
	late atomic.Int64

	mu      sync.Mutex
	changed []string
}

var lists = fakeapi.Request{Verb: "list", Resource: "configmaps"}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, api: fakeapi.New(t)}
		r.configMaps = r.api.Key("ConfigMap").Resource
		sources, err := source.New(r.api.REST(), &http.Client{Transport: r.api})
		require.NoError(t, err)
		guards, synced, now := &decide.Guards{}, make(chan struct{}), clock.RealClock{}
		close(synced)
		memory := state.New(state.Config{Guards: guards, Changed: func() {}, Warn: func(decide.Subject, decide.Warning) {}, Clock: now})
		snapshots, observer := snapshot.NewStore(snapshot.Config{Memory: memory}), watch.Observer{Changed: func(*watch.Health) {}, Failed: func(*decide.Resource) {}}
		r.Set = New(Config{
			Sources: sources, Snapshots: snapshots, Lookups: apicall.New(apicall.Config{Clock: now}), Memory: memory, Guards: guards, Synced: synced,
			Wake: func(decide.Dependency) {}, Recount: func(string) {}, Observer: observer, Clock: now,
		})
		t.Cleanup(r.Wait)

		everywhere := r.api.Key("Namespace").Resource.Everywhere()
		namespaces := watch.New(watch.Config[*decide.Namespace]{
			Spec: watch.Spec{Area: everywhere}, Source: sources.Metadata(everywhere), Observer: observer, Clock: now,
			Handler: watch.Handler[*decide.Namespace]{Put: func(previous, _, current *decide.Namespace) { r.NamespaceChanged(previous, current) }},
			Reduce: func(_ context.Context, read source.Item, _ *watch.Store[*decide.Namespace]) (*decide.Namespace, bool) {
				return guards.Namespace(everywhere.Resource, read.Meta), true
			},
		})
		snapshots.Publish(&snapshot.Snapshot{Permissions: snapshots.Permissions(), Namespaces: []*snapshot.Namespaces{namespaces}})
		namespaces.Start(t.Context(), &r.goroutines, 0)
		r.api.Apply("ConfigMap ci/a")
		r.api.Apply("ConfigMap default/b")
		fakeapi.Pass(time.Second)
		test(r)
	})
}

// rule makes each ConfigMap due, unless its Namespace has the label hold.
func (r *rig) rule(name string) *decide.Rule {
	return &decide.Rule{
		Name: name, Policy: decide.NewDocument(r.configMaps, &metav1.ObjectMeta{UID: types.UID(name)}, nil), Since: time.Now(),
		Resources: []*decide.Resource{r.configMaps}, Selector: labels.Everything(), NamespaceParts: decide.NamespaceParts{{Field: "labels", Key: "hold"}: true},
		Evaluate: func(object *decide.Object) decide.Outcome {
			if time.Sleep(time.Duration(r.late.Load())); object.Namespace.Labels["hold"] != "" {
				return decide.Outcome{Reason: decide.NotMatched, ReadNamespace: true}
			}
			return decide.Outcome{Reason: decide.NotYetDue, Expiry: time.Unix(1, 0), ReadNamespace: true}
		},
	}
}

type everyMinute struct{}

func (everyMinute) Next(after time.Time) time.Time {
	return after.Truncate(time.Minute).Add(time.Minute)
}

func (r *rig) place(rules ...*decide.Rule) {
	r.Place(r.t.Context(), rules, func(key decide.Key) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.changed = append(r.changed, key.Name())
	})
	fakeapi.Pass(time.Second)
}

func (r *rig) takeChanged() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	names, r.changed = slices.Compact(slices.Sorted(slices.Values(r.changed))), nil
	return names
}

// due returns the objects that have a result of the rule by which they are, and that is not stale.
func (r *rig) due(rule *decide.Rule) (names []string) {
	for record := range r.All(rule) {
		if record.DueUnder(rule, time.Now()) && !record.Stale(r.config.Snapshots.Load().Namespace(record.Key().Namespace()), time.Now()) {
			names = append(names, record.Key().Name())
		}
	}
	slices.Sort(names)
	return names
}

func TestANewRuleCostsAListAndOneThatLeavesCostsNone(t *testing.T) {
	withRig(t, func(r *rig) {
		first, second := r.rule("first"), r.rule("second")
		r.place(first)
		r.place(first)
		r.place(first, second)
		assert.Equal(r.t, 2, r.api.Count(lists))
		r.takeChanged()
		r.place(second)
		assert.Equal(r.t, []string{"a", "b"}, r.takeChanged())
		assert.Equal(r.t, 2, r.api.Count(lists))
		assert.Equal(r.t, []string{"a", "b"}, r.due(second))
		assert.Equal(r.t, []*decide.Rule{second}, slices.Collect(r.Records(r.api.Key("ConfigMap ci/a"))[0].Rules()))
		assert.False(r.t, r.Progress(first, "").Complete)

		r.api.Remove("ConfigMap ci/a")
		r.place()
		assert.Empty(r.t, r.Records(r.api.Key("ConfigMap default/b")))
		assert.Contains(r.t, r.takeChanged(), "b")
	})
}

func TestANamespaceIsReadAgainOnlyForWhatARuleReadsAndHoldsUpNoOther(t *testing.T) {
	withRig(t, func(r *rig) {
		rule := r.rule("rule")
		r.place(rule)
		r.takeChanged()
		r.api.Apply("Namespace ci", fakeapi.Label("other", "any"))
		fakeapi.Pass(time.Second)
		assert.Empty(r.t, r.takeChanged())
		assert.Equal(r.t, 1, r.api.Count(lists))

		r.late.Store(int64(10 * time.Millisecond))
		for round := range 50 {
			r.api.Apply("Namespace ci", fakeapi.Label("hold", strconv.Itoa(round)))
			fakeapi.Pass(0)
			assert.Equal(r.t, []string{"b"}, r.due(rule))
			assert.Equal(r.t, []bool{false, true}, []bool{r.Progress(rule, "ci").Complete, r.Progress(rule, "default").Complete})
			fakeapi.Pass(100 * time.Millisecond)
		}
		assert.LessOrEqual(r.t, r.api.Count(lists), 1+rereadBurst+1+10)
		r.api.Apply("Namespace ci", fakeapi.Label("hold", ""))
		fakeapi.Pass(time.Second)
		assert.Equal(r.t, []string{"a", "b"}, r.due(rule))
	})
}

func TestNamespacesThatChangeTogetherAreCompleteTogether(t *testing.T) {
	withRig(t, func(r *rig) {
		rule := r.rule("rule")
		r.place(rule)
		r.late.Store(int64(100 * time.Millisecond))
		r.api.Apply("Namespace ci", fakeapi.Label("hold", "on"))
		fakeapi.Pass(10 * time.Millisecond)
		r.api.Apply("Namespace default", fakeapi.Label("hold", "on"))
		fakeapi.Pass(150 * time.Millisecond)
		assert.False(r.t, r.Progress(rule, "ci").Complete, "a breaker would not count what is about to be due in the other")
		fakeapi.Pass(100 * time.Millisecond)
		assert.True(r.t, r.Progress(rule, "ci").Complete)
	})
}

func TestAScanRunsAtItsTickAndStandsForTheTicksThatPassDuringIt(t *testing.T) {
	for name, withoutWatch := range map[string]bool{"with a watch": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				rule := r.rule("rule")
				rule.Scans, rule.ScansWithoutWatch, rule.Schedule = true, withoutWatch, everyMinute{}
				r.place(rule)
				assert.Empty(r.t, r.due(rule))
				fakeapi.Pass(time.Until(rule.Schedule.Next(time.Now())))
				heal := r.api.Fail(lists, http.StatusInternalServerError)
				r.Rescan(rule)
				fakeapi.Pass(time.Second)
				assert.Contains(r.t, r.Progress(rule, "").Problem, "cannot list configmaps")

				r.late.Store(int64(35 * time.Second))
				heal()
				for !r.Progress(rule, "").Complete && time.Since(rule.Since) < time.Hour {
					fakeapi.Pass(10 * time.Millisecond)
				}
				assert.Equal(r.t, []string{"a", "b"}, r.due(rule))
				assert.True(r.t, r.Defer(r.api.Key("ConfigMap ci/a")))
				assert.Equal(r.t, []string{"b"}, r.due(rule))
			})
		})
	}
}

func TestAnObjectIsEvaluatedAgainAsItIsNow(t *testing.T) {
	withRig(t, func(r *rig) {
		rule, key := r.rule("rule"), r.api.Key("ConfigMap ci/a")
		rule.Scans, rule.ScansWithoutWatch, rule.Schedule, rule.Since = true, true, everyMinute{}, time.Now().Add(-time.Hour)
		r.place(rule)
		known := r.Records(key)[0]
		r.api.Apply("ConfigMap ci/a", fakeapi.Protect("true"))
		fresh, err := r.Reevaluate(r.t.Context(), known)
		require.NoError(r.t, err)
		assert.True(r.t, fresh.Protected() && r.Records(key)[0].Protected(), "no watch would bring that version")
		r.Gone(fresh)
		assert.Empty(r.t, r.Records(key))
	})
}
