package election

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// A process that wakes from a freeze can reach a DELETE before its timers have fired.
func TestATermEndsByTheClockWithoutWaitingForItsTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term := newTerm(t.Context())
		term.renewed(time.Now())
		term.timer.Stop()
		time.Sleep(renewDeadline - time.Millisecond)
		require.NoError(t, term.Err())
		time.Sleep(time.Millisecond)
		require.Error(t, term.Err())
		require.ErrorIs(t, context.Cause(term), errUnrenewed)
	})
}
