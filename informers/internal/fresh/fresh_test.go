package fresh

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestAnAnswerServesInProportionToItsCostFromWhenItsReadBegan(t *testing.T) {
	for name, test := range map[string]struct {
		requests    int
		took, later time.Duration
		reads       int
	}{
		"cheap, a moment later":  {1, 0, perRequest - 1, 1},
		"cheap, later":           {1, 0, perRequest, 2},
		"costly":                 {100, 0, 99 * perRequest, 1},
		"never past the maximum": {1e6, 0, maxAge, 2},
		"slow":                   {100, 100 * perRequest, 0, 2},
	} {
		clock := clocktesting.NewFakeClock(time.Unix(1e9, 0))
		cache, reads := New[string, int](clock), 0
		read := func() (int, int) {
			reads++
			clock.Step(test.took)
			return reads, test.requests
		}
		cache.Get("key", read)
		clock.Step(test.later)
		assert.Equal(t, test.reads, cache.Get("key", read), name)
		cache.Forget("key")
		assert.Equal(t, test.reads+1, cache.Get("key", read), name)
	}
}

func TestCallersShareAReadAndOldAnswersAreDropped(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(1e9, 0))
	cache, reads := New[int, int](clock), 0
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() { cache.Get(0, func() (int, int) { reads++; return 0, 1 }) })
	}
	callers.Wait()
	assert.Equal(t, 1, reads)
	for key := range 1000 {
		clock.Step(time.Second)
		cache.Get(key, func() (int, int) { return 0, 1 })
	}
	assert.Less(t, len(cache.entries), 3)
}
