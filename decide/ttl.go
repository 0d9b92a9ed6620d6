package decide

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

type ttlKind uint8

const (
	ttlAbsent ttlKind = iota
	ttlInvalid
	ttlNever
	ttlDuration
	ttlInstant
)

// ttl is a parsed value of the TTL label.
type ttl struct {
	kind  ttlKind
	value int64 // nanoseconds of a duration, or Unix milliseconds of an instant
	cause error // why an invalid value is refused, and what to write instead
}

const (
	maxTTLLength = 63 // that of any label value
	day          = 24 * time.Hour
	week         = 7 * day
)

var (
	errMalformed   = errors.New("is malformed: write a duration (90s, 1h30m, 2d), a UTC date (2030-01-02, 2030-01-02T030405Z) or never")
	errNoUnit      = errors.New("is ambiguous, as a number has no unit: add s, m, h, d or w")
	errMinuteMonth = errors.New("is ambiguous, as M may mean minutes or months: write minutes as 5m or PT5M, and a month as 30d")
	errCalendar    = errors.New("is ambiguous, as months and years differ in length: write days (30d, 365d) or a date")
	errTooLarge    = errors.New("is too large: the longest duration is 106751d; write never to keep the object")
	errDate        = errors.New("is not a real date from 1970 on: write it in UTC, as 2030-01-02 or 2030-01-02T030405Z")
)

func (t traits) ttlProblem() string {
	return fmt.Sprintf("the %s value %.64q %v", TTLLabel, t.ttlText, t.ttl.cause)
}

// parseTTL reads the whole value or refuses it. No part is ever skipped.
func parseTTL(text string) ttl {
	var parsed ttl
	var err error
	switch {
	case len(text) > maxTTLLength:
		err = errMalformed
	case strings.EqualFold(text, "never") || strings.EqualFold(text, "forever"):
		parsed.kind = ttlNever
	case len(text) > 4 && text[4] == '-' && strings.TrimLeftFunc(text[:4], isDigit) == "":
		parsed, err = parseInstant(text)
	default:
		var duration time.Duration
		duration, err = parseDuration(text)
		parsed = ttl{kind: ttlDuration, value: int64(duration)}
	}
	if err != nil {
		return ttl{kind: ttlInvalid, cause: err}
	}
	return parsed
}

// Forever is what ParseDuration makes of "never": the longest duration there is.
const Forever = time.Duration(math.MaxInt64)

// ParseDuration reads a duration as the TTL label does. An error completes a sentence about the value, and never quotes it.
func ParseDuration(text string) (time.Duration, error) {
	switch parsed := parseTTL(text); parsed.kind {
	case ttlDuration:
		return time.Duration(parsed.value), nil
	case ttlNever:
		return Forever, nil
	case ttlInvalid:
		if !errors.Is(parsed.cause, errMalformed) && !errors.Is(parsed.cause, errDate) {
			return 0, parsed.cause
		}
	}
	return 0, errors.New("is not a duration: write one such as 90s, 1h30m or 2d")
}

// ParseInstant reports whether the TTL label would read the text as an instant, and which.
func ParseInstant(text string) (time.Time, bool) {
	parsed := parseTTL(text)
	return time.UnixMilli(parsed.value), parsed.kind == ttlInstant
}

// CheckTTL refuses what the TTL label would. An error completes a sentence about the value.
func CheckTTL(text string) error { return parseTTL(text).cause }

func parseInstant(text string) (ttl, error) {
	layout := time.DateOnly
	if len(text) > len(layout) {
		layout = "2006-01-02T150405Z"
	}
	instant, err := time.Parse(layout, strings.ToUpper(text))
	// 0001-01-01 is what a template prints for a time that was never set.
	if err != nil || instant.Year() < 1970 {
		return ttl{}, errDate
	}
	return ttl{kind: ttlInstant, value: instant.Add(time.Millisecond - 1).UnixMilli()}, nil
}

func parseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	if text != "" && (text[0] == 'P' || text[0] == 'p') {
		return parseISODuration(strings.ToUpper(text[1:]))
	}
	var total, unit time.Duration
	for {
		number, word, rest, err := cutTerm(text)
		if err != nil {
			return 0, err
		}
		// After hours, as in 1H30M, an M can only be minutes.
		if word == "M" && unit != time.Hour {
			return 0, errMinuteMonth
		}
		if unit, err = unitOf(word); err != nil {
			return 0, err
		}
		if total, err = addTerm(total, number, unit); err != nil || rest == "" {
			return total, err
		}
		if text = rest; rest[0] == '-' || rest[0] == '_' {
			text = rest[1:]
		}
	}
}

// parseISODuration reads what follows the P of an ISO 8601 duration.
func parseISODuration(text string) (time.Duration, error) {
	days, clock, hasClock := strings.Cut(text, "T")
	if text == "" || hasClock && clock == "" {
		return 0, errMalformed
	}
	var total time.Duration
	for _, part := range []struct{ text, designators string }{{days, "YMWD"}, {clock, "HMS"}} {
		for rest, allowed := part.text, part.designators; rest != ""; {
			number, designator, after, err := cutTerm(rest)
			position := strings.Index(allowed, designator)
			if err != nil || len(designator) != 1 || position < 0 {
				return 0, errMalformed
			}
			if designator == "M" && strings.HasSuffix(allowed, "D") {
				return 0, errMinuteMonth
			}
			unit, err := unitOf(designator)
			if err != nil {
				return 0, err
			}
			if total, err = addTerm(total, number, unit); err != nil {
				return 0, err
			}
			rest, allowed = after, allowed[position+1:]
		}
	}
	return total, nil
}

// cutTerm splits a decimal number and the word after it off the front of text.
func cutTerm(text string) (number, word, rest string, err error) {
	rest = strings.TrimLeftFunc(text, isDigit)
	if rest == text {
		return "", "", "", errMalformed
	}
	if fraction, ok := strings.CutPrefix(rest, "."); ok {
		rest = strings.TrimLeftFunc(fraction, isDigit)
	}
	if rest == "" {
		return "", "", "", errNoUnit
	}
	number, word = text[:len(text)-len(rest)], rest
	rest = strings.TrimLeftFunc(rest, isLetter)
	return number, word[:len(word)-len(rest)], rest, nil
}

func unitOf(word string) (time.Duration, error) {
	switch strings.ToLower(word) {
	case "ns", "nano", "nanos", "nanosec", "nanosecs", "nanosecond", "nanoseconds":
		return time.Nanosecond, nil
	case "us", "µs", "micro", "micros", "microsec", "microsecs", "microsecond", "microseconds":
		return time.Microsecond, nil
	case "ms", "milli", "millis", "millisec", "millisecs", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "d", "day", "days":
		return day, nil
	case "w", "wk", "wks", "week", "weeks":
		return week, nil
	case "mo", "mos", "mon", "month", "months", "y", "yr", "yrs", "year", "years":
		return 0, errCalendar
	default:
		return 0, errMalformed
	}
}

// addTerm returns total + number × unit. time.ParseDuration does the decimal arithmetic, but knows no unit above the hour.
func addTerm(total time.Duration, number string, unit time.Duration) (time.Duration, error) {
	suffix, factor := "h", unit/time.Hour
	switch unit {
	case time.Minute:
		suffix, factor = "m", 1
	case time.Second, time.Millisecond, time.Microsecond, time.Nanosecond:
		suffix, factor = unit.String()[1:], 1
	}
	term, err := time.ParseDuration(number + suffix)
	if err != nil || term > (math.MaxInt64-total)/factor {
		return 0, errTooLarge
	}
	return total + term*factor, nil
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || r == 'µ' }
