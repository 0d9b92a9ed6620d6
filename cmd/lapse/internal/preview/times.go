package preview

import (
	"fmt"
	"time"
)

// Stamp spells a time as the commands print it.
func Stamp(at time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.UTC().Format(time.RFC3339)
}

// Relative says how long it is until a deadline.
func Relative(deadline, now time.Time) string {
	if !deadline.After(now) {
		return "now"
	}
	wait := max(deadline.Sub(now).Round(time.Second), time.Second)
	two := func(large, small time.Duration, largeUnit, smallUnit string) string {
		rounded := wait.Round(small)
		if rest := rounded % large / small; rest > 0 {
			return fmt.Sprintf("in %d%s%d%s", rounded/large, largeUnit, rest, smallUnit)
		}
		return fmt.Sprintf("in %d%s", rounded/large, largeUnit)
	}
	switch {
	case wait.Round(time.Minute) >= 24*time.Hour:
		return two(24*time.Hour, time.Hour, "d", "h")
	case wait >= time.Hour:
		return two(time.Hour, time.Minute, "h", "m")
	case wait >= time.Minute:
		return two(time.Minute, time.Second, "m", "s")
	default:
		return "in " + wait.String()
	}
}
