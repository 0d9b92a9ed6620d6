package deleter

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
	"github.com/kube-lapse/lapse/metrics"
)

func limitsConfig() Config {
	return Config{Rate: 10, Burst: 5, Workers: 4, Clock: clock.RealClock{}, Metrics: metrics.New(prometheus.NewRegistry())}
}

func TestWorkersTogetherGetTheBurstAndThenTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle, start := newThrottle(limitsConfig()), time.Now()
		var workers sync.WaitGroup
		for range 5 {
			workers.Go(func() {
				for range 21 {
					assert.True(t, throttle.wait(t.Context(), false))
				}
			})
		}
		workers.Wait()
		assert.InDelta(t, 10, time.Since(start).Seconds(), 0.001)
	})
}

func TestABacklogGoesAtTheRateAndLeavesTokensForFreshDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := limitsConfig()
		config.Rate, config.Burst = 200, 1000
		throttle, start := newThrottle(config), time.Now()
		var backlog sync.WaitGroup
		for range 24 {
			backlog.Go(func() {
				for range 200 {
					assert.True(t, throttle.wait(t.Context(), true))
				}
			})
		}
		time.Sleep(10 * time.Second)
		for range 199 {
			require.True(t, throttle.wait(t.Context(), false))
		}
		assert.Equal(t, 10*time.Second, time.Since(start))
		backlog.Wait()
		assert.InDelta(t, (4800+199-800)/200.0, time.Since(start).Seconds(), 0.02)
	})
}

func TestAPauseAlsoHoldsAWorkerThatIsAlreadyWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle, start := newThrottle(limitsConfig()), time.Now()
		throttle.pause(time.Second)
		time.AfterFunc(time.Second/2, func() {
			throttle.pause(time.Minute)
			throttle.pause(time.Second)
		})
		require.True(t, throttle.wait(t.Context(), false))
		assert.Equal(t, time.Minute+time.Second/2, time.Since(start))

		throttle.pause(time.Hour)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.False(t, throttle.wait(ctx, false))
	})
}

func TestAFullLaneIsWaitedForUntilItHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inGroup := func(group string) *decide.Resource {
			return &decide.Resource{GroupVersionResource: schema.GroupVersionResource{Group: group}}
		}
		lanes, slow, start := newLanes(limitsConfig()), inGroup("slow"), time.Now()
		for range 3 {
			require.True(t, lanes.enter(t.Context(), slow))
		}
		time.AfterFunc(stallAfter/2, func() { lanes.leave(slow) })
		require.True(t, lanes.enter(t.Context(), slow))
		require.False(t, lanes.enter(t.Context(), slow))
		assert.Equal(t, stallAfter/2+stallAfter, time.Since(start))
		assert.True(t, lanes.opensAt(slow).After(time.Now()))
		assert.True(t, lanes.enter(t.Context(), inGroup("other")))

		lanes.leave(slow)
		assert.True(t, lanes.enter(t.Context(), slow))
	})
}
