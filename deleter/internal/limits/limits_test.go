package limits

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
)

func newThrottle(perSecond float64, burst int) *Throttle {
	return NewThrottle(clock.RealClock{}, perSecond, burst, prometheus.ObserverFunc(func(float64) {}))
}

func TestWorkersTogetherGetTheBurstAndThenTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle, start := newThrottle(10, 5), time.Now()
		var workers sync.WaitGroup
		for range 5 {
			workers.Go(func() {
				for range 21 {
					assert.True(t, throttle.Wait(t.Context(), false))
				}
			})
		}
		workers.Wait()
		assert.InDelta(t, 10, time.Since(start).Seconds(), 0.001)
	})
}

func TestABacklogGoesAtTheRateAndLeavesTokensForFreshDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle, start := newThrottle(200, 1000), time.Now()
		var backlog sync.WaitGroup
		for range 24 {
			backlog.Go(func() {
				for range 200 {
					assert.True(t, throttle.Wait(t.Context(), true))
				}
			})
		}
		time.Sleep(10 * time.Second)
		for range 199 {
			require.True(t, throttle.Wait(t.Context(), false))
		}
		assert.Equal(t, 10*time.Second, time.Since(start))
		backlog.Wait()
		assert.InDelta(t, (4800+199-800)/200.0, time.Since(start).Seconds(), 0.02)
	})
}

func TestAPauseAlsoHoldsAWorkerThatIsAlreadyWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle, start := newThrottle(10, 5), time.Now()
		throttle.Pause(time.Second)
		time.AfterFunc(time.Second/2, func() {
			throttle.Pause(time.Minute)
			throttle.Pause(time.Second)
		})
		require.True(t, throttle.Wait(t.Context(), false))
		assert.Equal(t, time.Minute+time.Second/2, time.Since(start))

		throttle.Pause(time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.False(t, throttle.Wait(ctx, false))
	})
}

func TestAFullGroupIsWaitedForUntilItHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inGroup := func(group string) *decide.Resource {
			return &decide.Resource{GroupVersionResource: schema.GroupVersionResource{Group: group}}
		}
		groups, slow, start := NewGroups(clock.RealClock{}, 4), inGroup("slow"), time.Now()
		for range 3 {
			require.True(t, groups.Enter(t.Context(), slow))
		}
		time.AfterFunc(stallAfter/2, func() { groups.Leave(slow) })
		require.True(t, groups.Enter(t.Context(), slow))
		require.False(t, groups.Enter(t.Context(), slow))
		assert.Equal(t, stallAfter/2+stallAfter, time.Since(start))
		assert.True(t, groups.OpensAt(slow).After(time.Now()))
		assert.True(t, groups.Enter(t.Context(), inGroup("other")))

		groups.Leave(slow)
		assert.True(t, groups.Enter(t.Context(), slow))
	})
}
