package holders

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kube-lapse/lapse/informers/internal/fresh"
)

func TestACatchUpServesOnlyTheDeadlinesBeforeItAndOnlyForAMoment(t *testing.T) {
	began := time.Unix(1e9, 0)
	clock, made := clocktesting.NewFakeClock(began), 0
	earlier := fresh.New[string, CatchUp](clock)
	madeFor := func(deadline time.Time) int {
		require.NoError(t, Shared(earlier, "", clock, deadline, func() (int, error) {
			made++
			return 1000, nil
		}))
		return made
	}
	assert.Equal(t, 1, madeFor(began))
	clock.Step(time.Second)
	assert.Equal(t, 1, madeFor(began))
	assert.Equal(t, 2, madeFor(began.Add(time.Millisecond)))
	clock.Step(3 * time.Second)
	assert.Equal(t, 3, madeFor(began))
}
