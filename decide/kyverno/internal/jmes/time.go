package jmes

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/kyverno/go-jmespath"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

func readsClock(function string) bool {
	return function == "time_now" || function == "time_now_utc" || function == "time_since"
}

func (r *run) timeFunctions() functions {
	return functions{
		"time_now":      nullary(func() (string, error) { return r.now.Local().Format(time.RFC3339), nil }),
		"time_now_utc":  nullary(func() (string, error) { return r.now.UTC().Format(time.RFC3339), nil }),
		"time_since":    ternary(r.since),
		"time_parse":    binary(parseTime),
		"time_add":      shifter(time.Time.Add),
		"time_truncate": shifter(time.Time.Truncate),
		"time_utc":      ofTimes(1, func(t []time.Time) string { return t[0].UTC().Format(time.RFC3339) }),
		"time_to_cron":  ofTimes(1, func(t []time.Time) string { return value.Cron(t[0]) }),
		"time_diff":     ofTimes(2, func(t []time.Time) string { return t[1].Sub(t[0]).String() }),
		"time_before":   ofTimes(2, func(t []time.Time) bool { return t[0].Before(t[1]) }),
		"time_after":    ofTimes(2, func(t []time.Time) bool { return t[0].After(t[1]) }),
		"time_between":  ofTimes(3, func(t []time.Time) bool { return t[0].After(t[1]) && t[0].Before(t[2]) }),
	}
}

// ofTimes makes a function whose arguments are all in RFC 3339.
func ofTimes[R any](count int, f func([]time.Time) R) jmespath.FunctionEntry {
	return entry(count, func(given *arguments) func() (R, error) {
		times := make([]time.Time, count)
		for i := range times {
			var err error
			times[i], err = time.Parse(time.RFC3339, take[string](given))
			given.failed = given.failed || err != nil
		}
		return func() (R, error) { return f(times), nil }
	})
}

func shifter(shift func(time.Time, time.Duration) time.Time) jmespath.FunctionEntry {
	return binary(func(timeText, durationText string) (string, error) {
		at, timeErr := time.Parse(time.RFC3339, timeText)
		duration, durationErr := time.ParseDuration(durationText)
		return shift(at, duration).Format(time.RFC3339), errors.Join(timeErr, durationErr)
	})
}

func (r *run) since(layout, fromText, toText string) (string, error) {
	layout = cmp.Or(layout, time.RFC3339)
	from, fromErr := time.Parse(layout, fromText)
	to, toErr := time.Parse(layout, toText)
	if toText == "" {
		to, toErr = r.now, nil
	}
	return to.Sub(from).String(), errors.Join(fromErr, toErr)
}

// parseTime reads Unix seconds if the layout is itself an integer.
func parseTime(layout, text string) (string, error) {
	if _, err := strconv.ParseInt(layout, 10, 64); err == nil {
		seconds, err := strconv.ParseInt(text, 10, 64)
		return time.Unix(seconds, 0).UTC().Format(time.RFC3339), err
	}
	at, err := time.Parse(layout, text)
	return at.Format(time.RFC3339), err
}
