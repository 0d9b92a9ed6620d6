package deleter

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/archive"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

const subject = "ConfigMap ci/subject"

var due = fakeapi.TTL("0")

func TestADueObjectGetsOneDeleteAndThenWaitsForItsWatch(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.see(subject, fakeapi.TTL("1h"))
		assert.Equal(r.t, decide.Wait{Until: time.Now().Add(time.Hour).Local()}, r.step(subject))
		time.Sleep(time.Hour)
		assert.Equal(r.t, onItself(), r.step(subject))
		assert.Equal(r.t, onItself(), r.step(subject))
		assert.Nil(r.t, r.api.Get(subject))
		assert.Equal(r.t, []int{1, 1}, []int{r.deletes(), r.audited(`"deleted"`)})
		r.resync(subject)
		assert.Zero(r.t, r.step(subject))
		assert.Empty(r.t, r.ledger.histories)
	})
}

func TestAKeptObjectIsReportedOnceAndWaitsOnWhatKeepsIt(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.see(subject, due)
		r.facts.MissingRight = "cannot delete"
		r.step(subject)
		assert.Equal(r.t, decide.Wait{On: []decide.Dependency{decide.OnItself, decide.OnRights}}, r.step(subject))
		kept := r.config.Metrics.Protected.WithLabelValues("configmaps", "Forbidden")
		assert.Equal(r.t, []int{0, 1, 1}, []int{r.deletes(), r.audited(`"kept"`), int(testutil.ToFloat64(kept))})
		r.see(subject, fakeapi.TTL("1h"))
		assert.Equal(r.t, time.Hour, time.Until(r.Deadline(r.api.Key(subject))))
		assert.Zero(r.t, testutil.ToFloat64(kept))
	})
}

// judging calls a function after each verdict.
type judging struct {
	decider
	after func()
}

type decider = Judge

func (j judging) Judge(records []*decide.Record, now time.Time) decide.Verdict {
	defer j.after()
	return j.decider.Judge(records, now)
}

func TestWhatHasGoneIsNotReportedAsKept(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.see(subject, due)
		r.step(subject)
		r.facts.MissingRight = "cannot delete"
		r.step(subject)
		assert.Equal(r.t, []int{1, 0}, []int{r.audited(`"deleted"`), r.audited(`"kept"`)}, "a watch still shows it")

		key := r.api.Key(subject)
		r.config.Judge = judging{r.config.Judge, func() {
			r.with(func() { delete(r.records, key) })
			r.ledger.forget(key)
		}}
		r.step(subject)
		assert.Zero(r.t, r.audited(`"kept"`), "it is dropped just after the verdict")
	})
}

func TestWhatChangesUpToTheLastMomentStopsTheDelete(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"a protection that the watch shows":     func(r *rig) { r.see(subject, fakeapi.Protect("true")) },
		"a protection that it has not shown":    func(r *rig) { r.api.Apply(subject, fakeapi.Protect("true")) },
		"a new object of the name":              func(r *rig) { r.api.Remove(subject); r.api.Apply(subject) },
		"a dependent that only a read can show": func(r *rig) { r.with(func() { r.facts.Related = []decide.Veto{{Reason: decide.ProtectedDependent}} }) },
		"the end of the lease":                  func(r *rig) { r.with(func() { r.deposed = true }) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, nil, func(r *rig) {
				r.see(subject, due)
				r.onRead = sync.OnceFunc(func() { change(r) })
				assert.False(r.t, r.step(subject).IsZero())
				assert.NotNil(r.t, r.api.Get(subject))
			})
		})
	}
}

func TestABusyObjectIsFetchedAndGoes(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.see(subject, due)
		r.api.Apply(subject, "data: {changed: 'yes'}")
		r.step(subject)
		assert.Nil(r.t, r.api.Get(subject))
		assert.Equal(r.t, 2, r.deletes())
	})
}

func TestWhatSurroundsAnObjectIsReadAgainIfFetchingItTookLong(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.see(subject, due)
		r.api.Apply(subject, "data: {changed: 'yes'}")
		began := time.Now()
		r.fetching, r.onRead = time.Second, func() {
			if time.Since(began) > 0 {
				r.with(func() { r.facts.Related = []decide.Veto{{Reason: decide.InUse}} })
			}
		}
		r.step(subject)
		assert.NotNil(r.t, r.api.Get(subject))
	})
}

func TestAFailedDeleteBacksOffHoweverOftenTheKeyIsWoken(t *testing.T) {
	for _, status := range []int{http.StatusInternalServerError, http.StatusForbidden, http.StatusTooManyRequests} {
		withRig(t, nil, func(r *rig) {
			r.see(subject, due)
			heal := r.api.Fail(fakeapi.Request{Verb: "delete"}, status)
			first := r.step(subject)
			assert.Equal(r.t, first, r.step(subject))
			time.Sleep(time.Until(first.Until))
			second := r.step(subject)
			assert.GreaterOrEqual(r.t, time.Until(second.Until), 2*firstBackoff)
			assert.Equal(r.t, []int{2, 1}, []int{r.deletes(), r.audited(`"failed"`)})
			heal()
			r.api.Remove(subject)
			time.Sleep(time.Until(second.Until))
			r.step(subject)
			assert.Equal(r.t, 1, r.audited(`"gone"`))
		})
	}
}

func TestRechecksArePacedAndHoldNoWorker(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.facts.Related, r.onRead = []decide.Veto{{Reason: decide.InUse, Recheck: time.Minute}}, func() { time.Sleep(time.Second) }
		began := time.Now()
		for i := range 3 * rechecksInNamespace {
			r.see(fmt.Sprint("ConfigMap ci/", i), due)
			r.Take(r.api.Key(fmt.Sprint("ConfigMap ci/", i)), false)
		}
		r.see("ConfigMap default/other", due, fakeapi.Protect("true"))
		r.step("ConfigMap default/other")
		assert.Zero(r.t, time.Since(began))
		for range 3 * rechecksInNamespace {
			wait := <-r.done
			assert.Equal(r.t, time.Minute, time.Until(wait.Until))
		}
		assert.Equal(r.t, 3*time.Second, time.Since(began))

		r.onRead = func() { r.with(func() { r.facts.Related = nil }) }
		assert.Equal(r.t, r.atOnce(), r.step("ConfigMap ci/0"), "it goes by way of the workers")
		assert.Zero(r.t, r.deletes())
	})
}

func TestABreakerJudgesAllThatIsDueAndAnObjectThatItHoldsKeepsItsTurn(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.rule = &decide.Rule{
			Name: "policy", Policy: decide.NewDocument(&decide.Resource{}, &metav1.ObjectMeta{}, nil), Limits: decide.Limits{Rate: 1, MaxDeletes: 5},
			Evaluate: func(*decide.Object) decide.Outcome {
				return decide.Outcome{Reason: decide.NotYetDue, Expiry: time.Unix(1, 0)}
			},
		}
		r.see(subject)
		r.see("ConfigMap ci/other")
		r.see("ConfigMap ci/protected", fakeapi.Protect("true"))
		r.admission = decide.Wait{On: []decide.Dependency{decide.OnPolicy(r.rule)}}
		assert.Equal(r.t, r.admission, r.step(subject))
		r.admission = decide.Wait{}
		r.api.Apply(subject, "data: {changed: 'yes'}")
		assert.Equal(r.t, r.atOnce(), r.step(subject), "a policy is not evaluated again by a worker")
		r.step(subject)
		assert.Nil(r.t, r.api.Get(subject))
		assert.Equal(r.t, []string{"admit 2", "return turn", "admit 2", "settle true"}, r.calls)
	})
}

func TestAnObjectIsWarnedOfOnceAndReportedOnceIfItsFinalizersHoldIt(t *testing.T) {
	withRig(t, func(config *Config) { config.WarnBefore = time.Minute }, func(r *rig) {
		r.see(subject, fakeapi.TTL("1h"), "metadata: {finalizers: [example.com/hold]}")
		assert.Equal(r.t, 59*time.Minute, time.Until(r.Deadline(r.api.Key(subject))))
		for _, left := range []time.Duration{59 * time.Minute, time.Minute} {
			wait := r.step(subject)
			assert.Equal(r.t, left, time.Until(wait.Until))
			assert.Equal(r.t, wait, r.step(subject))
			time.Sleep(left)
		}
		r.step(subject)
		r.resync(subject)
		time.Sleep(time.Until(r.step(subject).Until))
		r.step(subject)
		assert.Equal(r.t, onItself(), r.step(subject))
		assert.Equal(r.t, []int{1, 1, 1}, []int{r.audited(`"warned"`), r.deletes(), r.audited(`"stuck"`)})
	})
}

func TestWhatIsRecreatedAtOnceIsLeftAloneForAWhile(t *testing.T) {
	withRig(t, func(config *Config) { config.LoopRounds = 2 }, func(r *rig) {
		var wait decide.Wait
		for range 3 {
			r.see(subject, due)
			wait = r.step(subject)
			time.Sleep(time.Second)
		}
		assert.Equal(r.t, 2, r.deletes())
		time.Sleep(time.Until(wait.Until))
		r.step(subject)
		assert.Equal(r.t, 3, r.deletes())
	})
}

func TestNothingGoesUnarchivedAndANamespaceHoldsNoWorkerForThat(t *testing.T) {
	folder := t.TempDir()
	store, err := archive.Open(t.Context(), folder, true)
	require.NoError(t, err)
	withRig(t, func(config *Config) { config.Workers, config.Archiving.Archive = 1, store }, func(r *rig) {
		began := time.Now()
		r.see("Namespace ci", due)
		r.see("Secret default/token", due, "data: {key: hunter2}")
		r.Take(r.api.Key("Namespace ci"), false)
		r.step("Secret default/token")
		assert.Zero(r.t, time.Since(began))
		<-r.done
		keys, err := store.Find(r.t.Context(), archive.Query{})
		require.NoError(r.t, err)
		var kinds []any
		for _, key := range keys {
			_, err := store.Read(r.t.Context(), key, func(object map[string]any) { kinds = append(kinds, object["kind"]) })
			require.NoError(r.t, err)
		}
		assert.Equal(r.t, []any{"Namespace", "Inside"}, kinds)
		assert.Len(r.t, keys, 2)

		require.NoError(r.t, errors.Join(os.RemoveAll(folder), os.WriteFile(folder, nil, 0o600)))
		r.see(subject, due)
		r.step(subject)
		assert.Equal(r.t, []int{2, 1}, []int{r.deletes(), r.audited("ArchiveFailed")})
	})
}

func TestAnObjectWhoseDependentsAreBeingReadWaitsWithoutAWorker(t *testing.T) {
	store, err := archive.Open(t.Context(), t.TempDir(), true)
	require.NoError(t, err)
	withRig(t, func(config *Config) { config.Archiving.Archive = store }, func(r *rig) {
		r.see(subject, due)
		r.censusErr = decide.ErrCensusPending
		assert.Equal(r.t, decide.Wait{On: []decide.Dependency{decide.OnCensus("ci")}}, r.step(subject))
		assert.Zero(r.t, r.deletes()+r.audited("failed"))
		r.censusErr = nil
		r.step(subject)
		assert.Equal(r.t, 1, r.deletes())
	})
}

func TestACatchUpConfirmsNoDeadlineThatHasMovedPastIt(t *testing.T) {
	earlier := decide.Verdict{Reason: decide.Expired, Rule: &decide.Rule{From: decide.FromUnused}, Deadline: time.Unix(1e9, 0)}
	earlier.Record = new(decide.Guards).Record(&decide.Resource{}, &metav1.ObjectMeta{UID: "a"})
	moved := earlier
	moved.Deadline = moved.Deadline.Add(time.Second)
	assert.True(t, confirms(earlier, earlier))
	assert.False(t, confirms(moved, earlier))
}
