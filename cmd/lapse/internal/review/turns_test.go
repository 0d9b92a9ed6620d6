package review

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"
)

func TestANamespaceThatAsksWithoutEndHoldsUpNoOtherAndGetsHalfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, began := newTurns(clock.RealClock{}), time.Now()
		var greedy sync.WaitGroup
		for range maxWaiting {
			greedy.Go(func() { assert.NoError(t, turns.take(t.Context(), "greedy", func() { time.Sleep(20 * time.Second) })) })
		}
		synctest.Wait()
		require.ErrorIs(t, turns.take(t.Context(), "greedy", func() {}), errBusy)
		require.NoError(t, turns.take(t.Context(), "modest", func() {}))
		assert.Zero(t, time.Since(began))
		greedy.Wait()
		assert.Greater(t, time.Since(began), 2*(maxWaiting*20*time.Second-timeBurst-20*time.Second))
	})
}
