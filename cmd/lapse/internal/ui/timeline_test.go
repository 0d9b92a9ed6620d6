package ui

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
)

func TestTheTimelineGoesByLocalDaysAndLosesNothing(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	at := func(day, hour, minute int) time.Time {
		return time.Date(2026, time.October, day, hour, minute, 0, 0, zone)
	}
	var rows []*row
	// The 25th has 25 hours.
	for _, deadline := range []time.Time{at(1, 0, 0), at(24, 23, 59), at(25, 0, 0), at(25, 23, 59), at(26, 0, 0), at(30, 23, 59), at(31, 0, 0), at(900, 0, 0)} {
		for i := range 2 * maxLanes {
			rows = append(rows, &row{Verdict: preview.Verdict{Namespace: fmt.Sprint("team-", i), Deadline: deadline}})
		}
	}
	drawn := newTimeline(frame{Now: at(24, 12, 0), zone: zone}, rows)
	require.Len(t, drawn.Lanes, maxLanes+1)
	for i, want := range []int{2, 2, 1, 0, 0, 0, 1, 2} {
		assert.Equal(t, want*2*maxLanes, drawn.Periods[i].Count, drawn.Periods[i].Label)
		assert.Equal(t, want, drawn.Lanes[0].Cells[i].Count)
		assert.Equal(t, want*maxLanes, drawn.Lanes[maxLanes].Cells[i].Count)
	}
}
