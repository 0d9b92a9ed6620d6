package scheduler

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
)

func on(dependencies ...decide.Dependency) decide.Wait { return decide.Wait{On: dependencies} }

// handOn returns once the key is with a worker.
func (r *rig) handOn(path string) {
	r.t.Helper()
	r.holds.Store(true)
	r.Set(key(path), time.Now())
	r.requireNext(path, time.Since(r.start))
}

func (r *rig) requirePlace(path string, places ...Place) {
	r.t.Helper()
	synctest.Wait()
	require.Equal(r.t, places, r.Places()[key(path)], path)
}

func TestAChangeWakesOnlyTheKeysThatDependOnIt(t *testing.T) {
	withRig(t, func(r *rig) {
		for path, wait := range map[string]decide.Wait{"a": on(decide.OnNamespace("a"), decide.OnHalt), "b": on(decide.OnNamespace("b")), "own": on(decide.OnItself)} {
			r.handOn(path)
			r.Done(key(path), wait)
			r.requirePlace(path, Parked)
		}
		r.Wake(decide.OnNamespace("a"))
		r.requireNext("a", 0)
		r.Done(key("a"), on(decide.OnRights))
		r.Wake(decide.OnHalt) // it waits on that no longer
		r.requireNoMore()
		r.Set(key("own"), time.Now())
		r.requireNext("own", time.Hour)
		r.Sweep(func(each decide.Key) bool { return each.Path == "b" })
		r.requirePlace("b")
	})
}

func TestAParkedKeyComesBackAtItsTimeLimitOrOnItsDependencyAndNotForBoth(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, path := range []string{"woken", "timed"} {
			r.handOn(path)
			r.Done(key(path), on(decide.OnNamespace(path)).NoLaterThan(r.after(time.Minute)))
			r.requirePlace(path, Parked)
		}
		r.Wake(decide.OnNamespace("woken"))
		r.requireNext("woken", 0)
		r.requireNext("timed", time.Minute)
		r.Wake(decide.OnNamespace("timed"))
		r.Done(key("woken"), decide.Wait{})
		r.Done(key("timed"), decide.Wait{})
		r.requireNoMore()
		assert.Empty(t, r.Places())
	})
}

func TestWhatHappensWhileAKeyIsWithItsWorkerIsNotLost(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*rig)
		wait      decide.Wait
		again     bool
	}{
		"its dependency changes":       {func(r *rig) { r.Wake(decide.OnHalt) }, on(decide.OnHalt), true},
		"another dependency changes":   {func(r *rig) { r.Wake(decide.OnRights) }, on(decide.OnHalt), false},
		"it gets another deadline":     {func(r *rig) { r.Set(key("a"), r.after(48*time.Hour)) }, decide.Wait{}, true},
		"it loses its deadline":        {func(r *rig) { r.Set(key("a"), time.Time{}) }, on(decide.OnItself), true},
		"it goes, as its worker knows": {func(r *rig) { r.Set(key("a"), time.Time{}) }, decide.Wait{}, false},
		"its dependency is one of many": {func(r *rig) {
			r.Wake(decide.OnHalt)
			for i := range 1000 {
				r.Wake(decide.OnNamespace(strconv.Itoa(i)))
			}
		}, on(decide.OnHalt), true},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.Wake(decide.OnHalt) // the worker has seen what came before
				r.handOn("a")
				test.meanwhile(r)
				r.requirePlace("a", WithWorker)
				if r.Done(key("a"), test.wait); test.again {
					r.requireNext("a", 0)
				}
				r.requireNoMore()
			})
		})
	}
}

func TestTheNextTermLooksAtWhatTheLastOneParked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(clock.RealClock{})
		r.t = t
		term, end := context.WithCancel(t.Context())
		go r.Run(term, r)
		r.handOn("held")
		end()
		synctest.Wait()
		r.Done(key("held"), on(decide.OnItself))
		go r.Run(t.Context(), r)
		r.requireNext("held", 0)
	})
}
