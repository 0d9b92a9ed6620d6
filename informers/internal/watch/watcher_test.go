package watch

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// rig is a watcher of the labelled ConfigMaps, which keeps none that is protected.
type rig struct {
	*Watcher[*decide.Record]
	api *fakeapi.Server

	mu    sync.Mutex
	heard []string
}

func withRig(t *testing.T, access Access, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{api: fakeapi.New(t)}
		sources, err := source.New(r.api.REST(), &http.Client{Transport: r.api})
		require.NoError(t, err)
		where := r.api.Key("ConfigMap").Resource.Everywhere()
		r.Watcher = New(Config[*decide.Record]{
			Spec: Spec{Area: where, Selector: decide.TTLLabel, Access: access}, Source: sources.Metadata(where), Clock: clock.RealClock{},
			Observer: Observer{Changed: func(*Health) {}, Failed: func(*decide.Resource) { r.hear("failed") }},
			Reduce: func(_ context.Context, read source.Item, _ *Store[*decide.Record]) (*decide.Record, bool) {
				record := new(decide.Guards).Record(where.Resource, read.Meta)
				return record, !record.Protected()
			},
			Handler: Handler[*decide.Record]{
				Put: func(previous, replaced, current *decide.Record) {
					r.hear(fmt.Sprint("put ", current.Key().Name(), " ", previous != nil, replaced != nil))
				},
				Remove: func(record *decide.Record) { r.hear("remove " + record.Key().Name()) },
				Listed: func(*Store[*decide.Record]) { r.hear("listed") },
			},
		})
		r.api.Apply("ConfigMap ci/a", fakeapi.TTL("1h"))
		r.api.Apply("ConfigMap ci/unlabelled")
		test(t, r)
	})
}

func (r *rig) start(t *testing.T) {
	var goroutines sync.WaitGroup
	r.Start(t.Context(), &goroutines, 0)
	t.Cleanup(goroutines.Wait)
}

func (r *rig) hear(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard = append(r.heard, text)
}

// after returns what has been heard since the last call, once that much time has passed.
func (r *rig) after(duration time.Duration) (heard []string) {
	fakeapi.Pass(duration)
	r.mu.Lock()
	defer r.mu.Unlock()
	heard, r.heard = r.heard, nil
	return heard
}

func TestAWatchIsLiveOnceItsHandlerHasHadTheListAndThenListsNoMore(t *testing.T) {
	withRig(t, ByWatch, func(t *testing.T, r *rig) {
		assert.True(t, r.Health().Doubt("it may matter").Transient)
		r.start(t)
		assert.Equal(t, []string{"put a false false", "listed"}, r.after(time.Second))
		assert.True(t, r.Health().Live())
		r.api.Apply("ConfigMap ci/a", fakeapi.TTL("2h"))
		assert.Equal(t, []string{"put a true true"}, r.after(0))
		assert.Equal(t, "2h", r.Get("ci/a").TTL())
		r.api.Apply("ConfigMap ci/a", fakeapi.Protect("true"))
		assert.Equal(t, []string{"remove a"}, r.after(10*time.Minute))
		assert.Empty(t, r.All())
		assert.Equal(t, 1, r.api.Count(fakeapi.Request{Verb: "list"}))
	})
}

func TestAfterAGapTheLastEntriesStandInDoubtUntilANewListIsDelivered(t *testing.T) {
	withRig(t, ByWatch, func(t *testing.T, r *rig) {
		r.start(t)
		r.after(time.Second)
		heal := r.api.Fail(fakeapi.Request{Verb: "list"}, http.StatusInternalServerError)
		r.api.CutWatches()
		assert.Empty(t, r.after(0))
		assert.True(t, r.Health().Restarting())
		assert.Contains(t, r.after(time.Minute), "failed")
		assert.False(t, r.Health().Doubt("it may matter").Transient)
		assert.NotNil(t, r.Get("ci/a"))
		heal()
		assert.Equal(t, []string{"put a true false", "listed"}, r.after(15*time.Second))
		assert.Empty(t, r.Health().Problem())
	})
}

func TestAWatchThatMayOnlyListDoesSoAgainWhenItsListIsTooOld(t *testing.T) {
	withRig(t, ByList, func(t *testing.T, r *rig) {
		r.start(t)
		r.after(time.Minute)
		r.api.Apply("ConfigMap ci/b", fakeapi.TTL("1h"))
		r.Relist(t.Context(), time.Now().Add(-time.Hour))
		assert.Nil(t, r.Get("ci/b"))
		r.Relist(t.Context(), time.Now().Add(-time.Second))
		assert.NotNil(t, r.Get("ci/b"))
		assert.True(t, r.Health().Reliable())

		r.after(time.Minute)
		r.api.Fail(fakeapi.Request{Verb: "list"}, http.StatusInternalServerError)
		r.Relist(t.Context(), time.Now().Add(-time.Second))
		assert.False(t, r.Health().Reliable())
	})
}

func TestASingleListGoesThroughTheSameReducerAndHandler(t *testing.T) {
	withRig(t, ByWatch, func(t *testing.T, r *rig) {
		r.api.Deny("configmaps", decide.List)
		require.Error(t, r.ListOnce(t.Context()))
		assert.True(t, r.Health().Denied() && !r.HasListed())
		r.api.Deny("configmaps", 0)
		require.NoError(t, r.ListOnce(t.Context()))
		assert.Equal(t, []string{"put a false false", "listed"}, r.after(0))
		assert.NotNil(t, r.Get("ci/a"))
	})
}
