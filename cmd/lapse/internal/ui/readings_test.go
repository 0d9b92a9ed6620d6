package ui

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// cluster answers with the number of its readings, each of which takes a while.
type cluster struct {
	all   *readings
	takes time.Duration
	tries atomic.Int64
	down  atomic.Bool
}

func withCluster(t *testing.T, takes time.Duration, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{all: newReadings(), takes: takes}
		defer c.all.close()
		test(t, c)
	})
}

func (c *cluster) view() (int64, progress) {
	ctx, cancel := context.WithTimeout(context.Background(), c.all.patience())
	defer cancel()
	defer synctest.Wait()
	return get(ctx, c.all, "key", func(ctx context.Context, _ *atomic.Int64) (int64, error) {
		try := c.tries.Add(1)
		select {
		case <-time.After(c.takes):
		case <-ctx.Done():
		}
		if c.down.Load() {
			return 0, errors.New("down")
		}
		return try, nil
	})
}

func TestALargeClusterIsReadAFifthOfTheTimeAndOnlyWhileAPageAsks(t *testing.T) {
	withCluster(t, 10*time.Second, func(t *testing.T, c *cluster) {
		_, state := c.view()
		assert.True(t, state.Loading)
		time.Sleep(9 * time.Second)
		for began := time.Now(); time.Since(began) < 480*time.Second; time.Sleep(time.Second) {
			asked := time.Now()
			_, state = c.view()
			assert.Zero(t, time.Since(asked))
			assert.False(t, state.Loading || state.Outdated)
		}
		assert.EqualValues(t, 10, c.tries.Load())
		time.Sleep(time.Hour)
		assert.EqualValues(t, 10, c.tries.Load())
		answer, state := c.view()
		assert.EqualValues(t, 10, answer)
		assert.True(t, state.Outdated, "an old answer says so")
	})
}

func TestAReadingThatBeganBeforeAnActionDoesNotCountAsCurrent(t *testing.T) {
	withCluster(t, 100*time.Millisecond, func(t *testing.T, c *cluster) {
		c.view()
		time.Sleep(leastRest)
		c.view()
		c.all.outdate()
		answer, state := c.view()
		assert.EqualValues(t, 3, answer)
		assert.False(t, state.Outdated)
	})
}

func TestAFailedReadingLeavesTheLastAnswerWithTheError(t *testing.T) {
	withCluster(t, time.Millisecond, func(t *testing.T, c *cluster) {
		c.view()
		c.down.Store(true)
		c.all.outdate()
		answer, state := c.view()
		assert.EqualValues(t, 1, answer)
		assert.EqualError(t, state.Err, "down")
	})
}
