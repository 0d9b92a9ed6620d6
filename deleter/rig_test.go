package deleter

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/report"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/metrics"
)

// rig is a Deleter on fake time, before an API server in memory. It is also the Reader, the Lookup and the Policies.
type rig struct {
	t *testing.T
	*Deleter
	decide.AsIfRunning
	api    *fakeapi.Server
	output *fakeapi.Output
	done   chan decide.Wait
	// rule, unless nil, takes the place of the label.
	rule *decide.Rule

	mu      sync.Mutex
	records map[decide.Key]*decide.Record
	facts   decide.Facts
	// onRead runs in each read of an object's surroundings.
	onRead    func()
	fetching  time.Duration // how long Refetch takes
	censusErr error
	admission decide.Wait
	deposed   bool
	calls     []string
}

func withRig(t *testing.T, adjust func(*Config), test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, api: fakeapi.New(t), output: &fakeapi.Output{}, done: make(chan decide.Wait, 100), records: map[decide.Key]*decide.Record{}, onRead: func() {}}
		r.facts = decide.Facts{Synced: true, NamespaceOutOfSight: true}
		now, measures := clock.RealClock{}, metrics.New(prometheus.NewRegistry())
		config := Config{
			REST: r.api.REST(), Rate: 100, Burst: 100, Workers: 2, StuckAfter: time.Hour, Reader: r, Policies: r, Clock: now, Metrics: measures,
			Judge:    &decide.Decider{Label: decide.LabelRule(), Guards: &decide.Guards{}, Lookup: r, Breakers: decide.TrippedRules{}},
			Done:     func(_ decide.Key, wait decide.Wait) { r.done <- wait },
			Reporter: report.New(report.Config{Audit: report.NewSpool(report.SpoolConfig{To: r.output, Clock: now}), Clock: now, Metrics: measures, Log: r.output.Log()}),
		}
		if adjust != nil {
			adjust(&config)
		}
		var err error
		r.Deleter, err = New(config)
		require.NoError(t, err)
		var running sync.WaitGroup
		running.Go(func() { r.Run(t.Context(), t.Context()) })
		t.Cleanup(running.Wait)
		test(r)
	})
}

// see changes an object, as its watch would show it.
func (r *rig) see(object string, patches ...string) {
	r.api.Apply(object, patches...)
	r.resync(object)
}

func (r *rig) resync(object string) {
	record := r.current(r.api.Key(object))
	r.with(func() { r.records[r.api.Key(object)] = record })
}

func (r *rig) current(key decide.Key) *decide.Record {
	object := r.api.Get(key.Resource.Kind + " " + key.Path)
	if object == nil {
		return nil
	}
	var read metav1.PartialObjectMetadata
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &read); err != nil {
		r.t.Error(err)
	}
	if r.rule != nil {
		return new(decide.Guards).Evaluate(&decide.Object{Resource: key.Resource, Meta: &read.ObjectMeta}, []*decide.Rule{r.rule})
	}
	return new(decide.Guards).Record(key.Resource, &read.ObjectMeta)
}

// step has the key reconciled once.
func (r *rig) step(object string) decide.Wait {
	r.Take(r.api.Key(object), false)
	defer synctest.Wait()
	return <-r.done
}

func (r *rig) deletes() int { return r.api.Count(fakeapi.Request{Verb: "delete"}) }

func (r *rig) audited(text string) int { return strings.Count(r.output.String(), text) }

func (r *rig) with(use func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	use()
}

func (r *rig) call(name string) { r.with(func() { r.calls = append(r.calls, name) }) }

func (r *rig) Records(key decide.Key) (records []*decide.Record) {
	r.with(func() {
		records = slices.DeleteFunc([]*decide.Record{r.records[key]}, func(each *decide.Record) bool { return each == nil })
	})
	return records
}

func (r *rig) Refetch(_ context.Context, known *decide.Record) ([]*decide.Record, error) {
	time.Sleep(r.fetching)
	return []*decide.Record{r.current(known.Key())}, nil
}

func (r *rig) Body(_ context.Context, record *decide.Record) (map[string]any, error) {
	return r.api.Get(record.Key().Resource.Kind + " " + record.Key().Path).Object, nil
}

func (r *rig) Contents(_ context.Context, _ string, _ func(*decide.Resource) bool, take func(map[string]any) error) error {
	time.Sleep(time.Minute)
	return take(map[string]any{"kind": "Inside"})
}

func (r *rig) Dependents(context.Context, *decide.Record, time.Time) (decide.Dependents, error) {
	return decide.Dependents{}, r.censusErr
}

func (*rig) CurrentBody(context.Context, decide.Key) (map[string]any, error) { return nil, nil }

func (*rig) Inventory(context.Context, string, func(*decide.Resource) bool) ([]*decide.Resource, []string, error) {
	return nil, []string{"token"}, nil
}

func (r *rig) Matches(...*decide.Rule) iter.Seq[*decide.Record] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Values(maps.Clone(r.records))
}

func (r *rig) Facts(*decide.Record, metav1.DeletionPropagation) (facts decide.Facts) {
	r.with(func() { facts = r.facts })
	return facts
}

func (r *rig) Admit(_ context.Context, _ *decide.Rule, _ types.UID, due func() map[types.UID]bool) decide.Wait {
	r.call(fmt.Sprint("admit ", len(due())))
	return r.admission
}

func (r *rig) Leads() (leads bool) {
	r.with(func() { leads = !r.deposed })
	return leads
}

func (r *rig) RefreshSurroundings(context.Context, *decide.Record) { r.onRead() }
func (r *rig) Recheck(context.Context, decide.Verdict)             { r.onRead() }
func (*rig) Gone(*decide.Record)                                   {}
func (*rig) Defer(decide.Key) bool                                 { return false }
func (*rig) Inherited(*decide.Record) decide.Veto                  { return decide.Veto{} }
func (*rig) Namespace(string) *decide.Namespace                    { return nil }
func (*rig) Filtered(*decide.Rule, decide.Key) decide.Veto         { return decide.Veto{} }
func (*rig) TakeTurn(*decide.Rule, time.Time) time.Time            { return time.Time{} }
func (r *rig) ReturnTurn(*decide.Rule)                             { r.call("return turn") }
func (r *rig) Settle(_ *decide.Rule, _ types.UID, sent bool)       { r.call(fmt.Sprint("settle ", sent)) }
func (*rig) Deleted(*decide.Rule)                                  {}
func (*rig) Failed(*decide.Rule)                                   {}
func (*rig) RecountKey(decide.Key)                                 {}

func (*rig) CatchUp(context.Context, decide.Verdict) error { return nil }

func (*rig) Key(decide.ObjectID) decide.Key                              { return decide.Key{} }
func (*rig) Resolve(schema.GroupVersionKind) *decide.Resource            { return nil }
func (*rig) Ties(context.Context, decide.ObjectID) (*decide.Ties, error) { return nil, nil }
