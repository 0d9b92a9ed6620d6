package expiry

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTicksAreGivenInOrder(t *testing.T) {
	const layout = "2006-01-02 15:04"
	for name, test := range map[string]struct {
		schedule, zone string
		ticks          []string // in UTC; the first is where to start
	}{
		"UTC by default":         {" 0  2 * * MON-fri\r\n", "", []string{"2030-01-04 02:00", "2030-01-07 02:00", "2030-01-08 02:00"}},
		"descriptor":             {"@Daily", "Asia/Kolkata", []string{"2030-01-02 00:00", "2030-01-02 18:30", "2030-01-03 18:30"}},
		"every":                  {"@every 10m", "", []string{"2030-01-02 00:03", "2030-01-02 00:10", "2030-01-02 00:20"}},
		"leap day":               {"0 0 29 2 *", "", []string{"2030-01-02 00:00", "2032-02-29 00:00", "2036-02-29 00:00"}},
		"skipped in the east":    {"30 2 * * *", "Europe/Berlin", []string{"2030-03-30 01:30", "2030-03-31 01:00", "2030-04-01 00:30"}},
		"repeated in the east":   {"30 2 * * *", "Europe/Berlin", []string{"2030-10-26 00:30", "2030-10-27 00:30", "2030-10-28 01:30"}},
		"skipped in the west":    {"30 2 * * *", "America/New_York", []string{"2030-03-09 07:30", "2030-03-10 07:00", "2030-03-11 06:30"}},
		"repeated in the west":   {"30 1 * * *", "America/New_York", []string{"2030-11-02 05:30", "2030-11-03 05:30", "2030-11-04 06:30"}},
		"from the repeated hour": {"30 2 * * *", "Europe/Berlin", []string{"2030-10-27 01:10", "2030-10-28 01:30"}},
		"skipped midnight":       {"@daily", "America/Havana", []string{"2030-03-09 05:00", "2030-03-10 05:00", "2030-03-11 04:00"}},
		"two skipped at once":    {"0,30 2 * * *", "Europe/Berlin", []string{"2030-03-30 01:30", "2030-03-31 01:00", "2030-04-01 00:00"}},
		"hourly, set back":       {"@hourly", "Europe/Berlin", []string{"2030-10-26 23:00", "2030-10-27 00:00", "2030-10-27 01:00", "2030-10-27 02:00"}},
	} {
		schedule, err := parseSchedule(test.schedule, test.zone)
		require.NoError(t, err, name)
		tick, err := time.Parse(layout, test.ticks[0])
		require.NoError(t, err)
		for _, want := range test.ticks[1:] {
			tick = schedule.Next(tick)
			assert.Equal(t, want, tick.UTC().Format(layout), name)
		}
	}
}

func TestADailyScheduleTicksOnceEachDayFromWhereverItIsAsked(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, zone := range []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Pacific/Chatham"} {
		for _, text := range []string{"0 0 * * *", "30 1 * * *", "15 2 * * *", "50 2 * * *"} {
			schedule, err := parseSchedule(text, zone)
			require.NoError(t, err)
			// 2040 is a leap year past the zone tables, where offsets come from a rule.
			tick := schedule.Next(time.Date(2040, 1, 15, 12, 0, 0, 0, time.UTC))
			first := tick
			for range 366 {
				next := schedule.Next(tick)
				require.InDelta(t, 24, next.Sub(tick).Hours(), 1, "%s in %s after %s", text, zone, tick)
				require.True(t, next.Equal(schedule.Next(tick.Add(time.Duration(random.Int64N(int64(next.Sub(tick))))))))
				tick = next
			}
			assert.Equal(t, 366*24*time.Hour, tick.Sub(first))
		}
	}
}
