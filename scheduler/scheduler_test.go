package scheduler

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/metrics"
)

// jumpyClock is a wall clock that can be set, with timers that take no notice.
type jumpyClock struct {
	clock.RealClock
	offset atomic.Int64
}

func (c *jumpyClock) Now() time.Time { return time.Now().Round(0).Add(time.Duration(c.offset.Load())) }

func (c *jumpyClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// rig is a running Scheduler on fake time. It is also its workers, with room for one key until the test takes that.
type rig struct {
	*Scheduler
	t       *testing.T
	clock   *jumpyClock
	start   time.Time
	due     chan decide.Key
	freed   chan struct{}
	noLater atomic.Bool // the backlog has all the workers that it may
	holds   atomic.Bool // the test says when a key is Done
}

func (r *rig) Room() (some, forLate bool) { return len(r.due) == 0, !r.noLater.Load() }
func (r *rig) Freed() <-chan struct{}     { return r.freed }

func (r *rig) Take(key decide.Key, _ bool) {
	if r.due <- key; !r.holds.Load() {
		r.Done(key, decide.Wait{})
	}
}

var otherRule = &decide.Rule{}

// RuleOf has the keys that end in "!" belong to a rule of their own.
func (*rig) RuleOf(key decide.Key) *decide.Rule {
	if strings.HasSuffix(key.Path, "!") {
		return otherRule
	}
	return nil
}

func newRig(clock clock.Clock) *rig {
	return &rig{
		Scheduler: New(Config{Clock: clock, Metrics: metrics.New(prometheus.NewRegistry())}),
		start:     time.Now(), due: make(chan decide.Key, 1), freed: make(chan struct{}),
	}
}

func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		clock := &jumpyClock{}
		r := newRig(clock)
		r.t, r.clock = t, clock
		go r.Run(t.Context(), r)
		synctest.Wait()
		test(r)
	})
}

// fill takes up the workers' room, and then sets the deadlines.
func (r *rig) fill(at time.Time, paths ...string) {
	r.Set(key("in hand"), r.start)
	synctest.Wait()
	for _, path := range paths {
		r.Set(key(path), at)
	}
}

func key(path string) decide.Key { return decide.Key{Path: path} }

func (r *rig) after(duration time.Duration) time.Time { return r.start.Add(duration) }

func (r *rig) requireNext(path string, elapsed time.Duration) {
	r.t.Helper()
	select {
	case got := <-r.due:
		require.Equal(r.t, path, got.Path)
		require.Equal(r.t, elapsed, time.Since(r.start), path)
		r.freed <- struct{}{}
		synctest.Wait()
	case <-time.After(time.Hour):
		require.Fail(r.t, "never handed on", path)
	}
}

func (r *rig) requireNoMore() {
	r.t.Helper()
	select {
	case got := <-r.due:
		require.Fail(r.t, "handed on", got.Path)
	case <-time.After(time.Hour):
	}
}

func TestKeysAreHandedOnInOrderAtTheirDeadlines(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(key("last"), r.after(90*time.Second))
		r.Set(key("tie-1"), r.after(1500*time.Millisecond))
		r.Set(key("tie-2"), r.after(1500*time.Millisecond))
		r.Set(key("far"), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC))
		synctest.Wait()
		r.Set(key("first"), r.after(10*time.Millisecond+time.Nanosecond)) // the timer is asleep by now
		r.requireNext("first", 11*time.Millisecond)
		r.requireNext("tie-1", 1500*time.Millisecond)
		r.requireNext("tie-2", 1500*time.Millisecond)
		r.requireNext("last", 90*time.Second)
		r.requireNoMore()
		assert.InDelta(t, 1, testutil.ToFloat64(r.config.Metrics.HeapDepth), 0)
	})
}

func TestADeadlineCanBeMovedOrCancelled(t *testing.T) {
	withRig(t, func(r *rig) {
		for _, path := range []string{"sooner", "later", "cancelled", "swept"} {
			r.Set(key(path), r.after(time.Minute))
		}
		r.Set(key("sooner"), r.after(time.Second))
		r.Set(key("later"), r.after(2*time.Minute))
		r.Set(key("cancelled"), time.Time{})
		r.Sweep(func(k decide.Key) bool { return k.Path == "swept" })
		r.requireNext("sooner", time.Second)
		r.requireNext("later", 2*time.Minute)
		r.requireNoMore()
	})
}

func TestABacklogCanStillBeChangedAndAnUpdateKeepsItsPlace(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fill(r.after(time.Second), "busy", "cancelled", "swept", "postponed", "quiet")
		time.Sleep(4 * time.Second)
		r.Set(key("busy"), r.start)
		r.Set(key("postponed"), r.after(time.Minute))
		r.Set(key("cancelled"), time.Time{})
		r.Sweep(func(k decide.Key) bool { return k.Path == "swept" })
		assert.InDelta(t, 3, testutil.ToFloat64(r.config.Metrics.HeapDepth), 0)
		for _, path := range []string{"in hand", "busy", "quiet"} {
			r.requireNext(path, 4*time.Second)
		}
		r.requireNext("postponed", time.Minute)
		r.requireNoMore()
	})
}

func TestRulesTakeTurnsAndSoDoTheNamespacesOfEach(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fill(r.after(-time.Hour), "a/1", "a/2", "a/3", "b/1", "c/1", "a/1!", "a/2!")
		for _, path := range []string{"in hand", "a/1", "a/1!", "b/1", "a/2!", "c/1", "a/2", "a/3"} {
			r.requireNext(path, 0)
		}
	})
}

func TestFreshKeysPassTheBacklogWithoutStarvingIt(t *testing.T) {
	withRig(t, func(r *rig) {
		r.fill(r.start, "old-1", "old-2", "old-3")
		r.noLater.Store(true)
		r.Set(key("first"), r.after(2*time.Second))
		r.requireNext("in hand", 0)
		r.requireNext("old-1", 0) // it is still fresh; the next is in hand by now
		time.Sleep(3 * time.Second)
		r.requireNext("old-2", 3*time.Second)
		r.requireNext("first", 3*time.Second)

		r.noLater.Store(false)
		r.fill(r.after(3*time.Second), "1", "2", "3", "4", "5", "6", "7", "8")
		var order []string
		for range 10 {
			order = append(order, (<-r.due).Path)
			r.freed <- struct{}{}
		}
		assert.Contains(t, order[:backlogTurn+1], "old-3")
	})
}

func TestTheWallClockRulesWhenItJumps(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Set(key("after a suspend"), r.after(30*time.Minute))
		synctest.Wait()
		r.clock.offset.Add(int64(30 * time.Minute))
		r.requireNext("after a suspend", maxSleep)

		r.Set(key("after a correction"), r.clock.Now().Add(time.Second))
		synctest.Wait()
		r.clock.offset.Add(int64(-time.Minute))
		r.requireNext("after a correction", maxSleep+time.Second+time.Minute)
	})
}

func TestOnlyASilentTimerIsUnhealthy(t *testing.T) {
	withRig(t, func(r *rig) {
		time.Sleep(time.Hour)
		require.NoError(t, r.Healthy())
		synctest.Wait()
		r.clock.offset.Add(int64(time.Minute)) // as if the goroutine had not run for that long
		require.ErrorContains(t, r.Healthy(), "has not woken")

		r.fill(r.start, "held up by the workers")
		time.Sleep(time.Hour)
		require.NoError(t, r.Healthy())
	})
}

// BenchmarkSet moves deadlines among 100,000, with the timer running.
func BenchmarkSet(b *testing.B) {
	s, keys, later := newRig(clock.RealClock{}), make([]decide.Key, 100_000), time.Now().Add(time.Hour)
	for i := range keys {
		keys[i] = key("ci/build-artifact-" + strconv.Itoa(i))
		s.Set(keys[i], later)
	}
	go s.Run(b.Context(), s)
	for i := 0; b.Loop(); i++ {
		s.Set(keys[i*7919%len(keys)], later.Add(time.Duration(i*104729%3600)*time.Second))
	}
}

// BenchmarkWake is the way of a due key from Set, through the sleeping timer goroutine, to the hand-off.
func BenchmarkWake(b *testing.B) {
	s := newRig(clock.RealClock{})
	go s.Run(b.Context(), s)
	for b.Loop() {
		s.Set(key("ci/build-artifact"), time.Now())
		<-s.due
	}
}
