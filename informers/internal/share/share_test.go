package share

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"
)

func newShare() *Share { return New(Config{Clock: clock.RealClock{}, Changed: func(string) {}}) }

// evaluate takes that many milliseconds of the CPU, and adds them to used.
func evaluate(ctx context.Context, s *Share, namespace string, milliseconds int, used *atomic.Int64) {
	turn := s.Begin(ctx, namespace, 0)
	defer turn.End()
	for i := 0; i < milliseconds && turn.Checkpoint(1) == nil; i++ {
		time.Sleep(time.Millisecond)
		used.Add(1)
	}
}

func TestNamespacesGetEqualPartsOfHalfACoreHoweverManyPoliciesTheyHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		s, used := newShare(), map[string]*atomic.Int64{"many": {}, "one": {}}
		var policies sync.WaitGroup
		for i := range 41 {
			namespace := map[bool]string{true: "one", false: "many"}[i == 0]
			policies.Go(func() {
				for ctx.Err() == nil {
					evaluate(ctx, s, namespace, 40, used[namespace])
				}
			})
		}
		policies.Wait()
		assert.InDelta(t, 15_000, used["many"].Load(), 1500)
		assert.InDelta(t, 15_000, used["one"].Load(), 1500)
	})
}

func TestOnlyTheNamespaceThatTakesTooMuchWaitsAndIsToldSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes, used atomic.Int64
		s := New(Config{Clock: clock.RealClock{}, Changed: func(string) { changes.Add(1) }})
		var costly sync.WaitGroup
		costly.Go(func() { evaluate(t.Context(), s, "costly", 10_000, &used) })
		time.Sleep(10 * time.Second)
		for range 100 {
			began := time.Now()
			evaluate(t.Context(), s, "modest", 1, &used)
			require.LessOrEqual(t, time.Since(began), 3*time.Millisecond)
			time.Sleep(7 * time.Millisecond)
		}
		assert.True(t, s.Throttled("costly"))
		assert.False(t, s.Throttled("modest"))
		costly.Wait()
		time.Sleep(2 * throttledFor)
		assert.False(t, s.Throttled("costly"))
		assert.EqualValues(t, 2, changes.Load())
		s.Keep(map[string]bool{"modest": true})
		assert.Len(t, s.tenants, 1)
	})
}

func TestOneEvaluationAtATimeIsLargeAndNoTenantHoldsUpTheClusters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newShare(), time.Now()
		ended := map[string]chan time.Duration{"a": make(chan time.Duration, 2), "": make(chan time.Duration, 1)}
		for _, namespace := range []string{"a", "a", ""} {
			go func() {
				turn := s.Begin(t.Context(), namespace, 0)
				assert.NoError(t, turn.Checkpoint(largeBytes+1))
				turn.Await(func() { time.Sleep(time.Second) }) // a lookup
				turn.End()
				ended[namespace] <- time.Since(began)
			}()
		}
		assert.Equal(t, []time.Duration{time.Second, time.Second, 2 * time.Second}, []time.Duration{<-ended[""], <-ended["a"], <-ended["a"]})
	})
}

func TestAWaitEndsWithItsContextAndLeavesNothingTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShare()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		turn := s.Begin(ctx, "a", time.Hour)
		require.ErrorIs(t, turn.Checkpoint(largeBytes+1), context.DeadlineExceeded)
		turn.End()
		assert.Zero(t, s.active+len(s.cpu)+len(s.largeInNamespaces)+len(s.tenants["a"].turn))
	})
}

func TestAnEvaluationThatHurriesOrIsLargePaysAfterwards(t *testing.T) {
	for _, hasten := range []func(*Turn){(*Turn).Hurry, (*Turn).Grow} {
		synctest.Test(t, func(t *testing.T) {
			s, began := newShare(), time.Now()
			turn := s.Begin(t.Context(), "a", 0)
			hasten(turn)
			for range 5000 {
				time.Sleep(time.Millisecond)
				require.NoError(t, turn.Checkpoint(1))
			}
			turn.End()
			assert.Equal(t, 5*time.Second, time.Since(began))
			s.Begin(t.Context(), "a", 0).End()
			assert.InDelta(t, 8, time.Since(began).Seconds(), 0.1)
		})
	}
}
