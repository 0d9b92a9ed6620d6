package kyverno

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

var ttlTerm = regexp.MustCompile(`(\d+)([A-Za-z]+)`)

// TTLDeadline returns the time at which Kyverno deletes an object with that value of the TTL label, or zero for never.
func TTLDeadline(value string, created time.Time) time.Time {
	if duration, err := time.ParseDuration(value); err == nil {
		return created.Add(duration)
	}
	for _, layout := range []string{"2006-01-02T150405Z", time.DateOnly} {
		if instant, err := time.Parse(layout, value); err == nil {
			return instant
		}
	}
	var sum time.Duration // it wraps around, as Kyverno's does
	known := false
	for _, term := range ttlTerm.FindAllStringSubmatch(value, -1) {
		count, err := strconv.Atoi(term[1])
		if unit := ttlUnit(strings.ToLower(term[2])); err == nil && unit != 0 {
			sum, known = sum+time.Duration(count)*unit, true
		}
	}
	if known {
		return created.Add(sum)
	}
	return time.Time{}
}

func ttlUnit(word string) time.Duration {
	for _, unit := range []struct {
		length              time.Duration
		short, also, prefix string
	}{
		{time.Nanosecond, "ns", "", "nano"}, {time.Microsecond, "us", "", "micro"}, {time.Millisecond, "ms", "", "milli"},
		{time.Second, "s", "", "sec"}, {time.Minute, "m", "", "min"}, {time.Hour, "h", "hr", "hour"},
		{24 * time.Hour, "d", "", "day"}, {7 * 24 * time.Hour, "w", "wk", "week"},
	} {
		if word == unit.short || word == unit.also || strings.HasPrefix(word, unit.prefix) {
			return unit.length
		}
	}
	return 0
}
