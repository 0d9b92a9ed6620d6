package expiry

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // an image need not have the zone files

	"github.com/robfig/cron/v3"

	"github.com/kube-lapse/lapse/decide"
)

func parseSchedule(text, zoneName string) (decide.Schedule, error) {
	zoneName = strings.TrimSpace(zoneName)
	zone, err := time.LoadLocation(zoneName)
	if err != nil || zoneName == "Local" {
		return nil, fmt.Errorf("timeZone is %q: write an IANA name in its own letter case, such as Europe/Berlin", zoneName)
	}
	schedule, err := parseTicks(strings.ToLower(strings.Join(strings.Fields(text), " ")), zone)
	if err != nil {
		return nil, fmt.Errorf("schedule is %q: %w", text, err)
	}
	return schedule, nil
}

func parseTicks(text string, zone *time.Location) (decide.Schedule, error) {
	if period, ok := strings.CutPrefix(text, "@every "); ok {
		duration, err := decide.ParseDuration(period)
		if err != nil || duration <= 0 || duration%time.Second != 0 {
			return nil, errors.New("@every needs a duration of whole seconds, such as 10m")
		}
		return every(duration / time.Second), nil
	}
	if strings.Contains(text, "tz=") {
		return nil, errors.New("put the zone in timeZone")
	}
	parsed, err := cron.ParseStandard(text)
	fields, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%w; write minute, hour, day, month and weekday, as in \"0 2 * * *\"", err)
	}
	// The library looks five years ahead, which from here includes a 29 February.
	if fields.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("no such date exists, so it would never run")
	}
	return calendar{fields, zone}, nil
}

// every ticks at the multiples of a number of seconds since the Unix epoch, so that a restart does not shift it.
type every int64

func (e every) Next(after time.Time) time.Time {
	return time.Unix((after.Unix()/int64(e)+1)*int64(e), 0)
}

// calendar is cron in a time zone. Left to itself, the library skips a time that the clocks jump over, and runs
// one twice that they repeat.
type calendar struct {
	fields *cron.SpecSchedule // follows the zone of the time that it is given
	zone   *time.Location
}

func (c calendar) Next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	if c.fields.Hour&everyHour == everyHour {
		// It follows elapsed time, so an hour that is repeated has its ticks too.
		if next := c.fields.Next(after.In(c.zone)); !next.IsZero() {
			return next
		}
		return decide.NoTick()
	}
	_, offset := after.In(c.zone).Zone()
	for wall := c.fields.Next(after.UTC().Add(time.Duration(offset) * time.Second)); !wall.IsZero(); wall = c.fields.Next(wall) {
		if next := c.firstAt(wall); next.After(after) {
			return next
		}
	}
	return decide.NoTick()
}

// firstAt returns the first instant at which the zone's clocks show the wall time, given as if in UTC, or a later one.
func (c calendar) firstAt(wall time.Time) time.Time {
	for period := wall.Add(-24 * time.Hour).In(c.zone); ; {
		_, offset := period.Zone()
		_, end := period.ZoneBounds()
		switch at := wall.Add(-time.Duration(offset) * time.Second); {
		case at.Before(period):
			return period
		case !end.After(period) || at.Before(end):
			return at
		}
		period = end
	}
}
