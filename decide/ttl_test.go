package decide

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDurationsAreReadWhole(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1H30M": 90 * time.Minute, "1H": time.Hour,
		"1d12h": 36 * time.Hour, "1d-12h": 36 * time.Hour, "1d_12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "0.5w": 84 * time.Hour,
		"2weeks": 2 * week, "2hrs": 2 * time.Hour, "5MIN": 5 * time.Minute, "500ms": 500 * time.Millisecond, "007s": 7 * time.Second,
		"PT1H30M": 90 * time.Minute, "P1DT12H": 36 * time.Hour, "pt5m": 5 * time.Minute, "P2W": 2 * week, "PT0.5S": 500 * time.Millisecond,
		"106751d": 106751 * day,
	} {
		assert.Equal(t, ttl{kind: ttlDuration, value: int64(want)}, parseTTL(text), text)
	}
}

func TestEveryUnitIsReadInEachSpellingAndCase(t *testing.T) {
	for unit, spellings := range map[time.Duration]string{
		time.Nanosecond:  "ns nano nanos nanosecond nanoseconds",
		time.Microsecond: "us micro micros microsecond microseconds",
		time.Millisecond: "ms milli millis millisecond milliseconds",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		day:              "d day days",
		week:             "w wk wks week weeks",
	} {
		for word := range strings.FieldsSeq(spellings + " " + strings.ToUpper(spellings)) {
			assert.Equal(t, ttl{kind: ttlDuration, value: int64(3 * unit)}, parseTTL("3"+word), word)
		}
	}
}

func TestInstantsAreUTC(t *testing.T) {
	for text, want := range map[string]time.Time{
		"2030-01-02":         time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC),
		"2030-01-02T030405Z": time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
		"2030-01-02t030405z": time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
		"2028-02-29":         time.Date(2028, 2, 29, 0, 0, 0, 0, time.UTC),
		"9999-12-31":         time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
	} {
		assert.Equal(t, ttl{kind: ttlInstant, value: want.UnixMilli()}, parseTTL(text), text)
	}
}

func TestNeverIsReadInAnyCase(t *testing.T) {
	for _, text := range []string{"never", "Never", "NEVER", "forever", "Forever"} {
		assert.Equal(t, ttl{kind: ttlNever}, parseTTL(text), text)
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	for cause, texts := range map[error][]string{
		errNoUnit:      {"30", "1h30", "1.5", "00"},
		errMinuteMonth: {"1M", "P1M", "1d1M", "P1M2D"},
		errCalendar:    {"1y", "1y6d", "6d1y", "2months", "P1Y"},
		errTooLarge:    {"999999d", "106752d", "106751d1d", "9223372036854775808ns", "P99999W"},
		errDate:        {"2025-02-30", "2030-1-2", "0001-01-01", "2030-01-02T030405", "2030-01-02T250000Z", "2030-01-02Z"},
		errMalformed: {
			"", "10ay", "x5m", "1_000s", "1e3s", "h", "5m.", "5m-", "5m--3s", ".5h", "-5m", "1.2.3s", "nevermore", "true",
			"P", "PT", "P1DT", "P1H", "PT1D", "PT1S1M", "PT1H1H", "P1days", strings.Repeat("1s", 32),
		},
	} {
		for _, text := range texts {
			assert.Equal(t, ttl{kind: ttlInvalid, cause: cause}, parseTTL(text), text)
		}
	}
}

func TestADurationIsTheSumOfItsTermsAndAStrayLetterRefusesIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words, units := []string{"w", "days", "h", "min", "s", "ms"}, []time.Duration{week, day, time.Hour, time.Minute, time.Second, time.Millisecond}
	for range 2000 {
		var terms []string
		var want time.Duration
		for range 1 + random.IntN(4) {
			count, i := random.IntN(1000), random.IntN(len(words))
			terms, want = append(terms, fmt.Sprint(count, words[i])), want+time.Duration(count)*units[i]
		}
		text := strings.Join(terms, []string{"", "-", "_"}[random.IntN(3)])
		require.Equal(t, ttl{kind: ttlDuration, value: int64(want)}, parseTTL(text), text)

		at := random.IntN(len(text) + 1)
		spoilt := text[:at] + "x" + text[at:]
		require.Equal(t, ttlInvalid, parseTTL(spoilt).kind, spoilt)
	}
}

func FuzzATTLIsNeverNegativeAndAgreesWithGo(f *testing.F) {
	for _, seed := range []string{"1h30m", "1.5s", "P1DT2H", "2030-01-02", "9999999999999999999h", "1d-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed := parseTTL(text)
		require.GreaterOrEqual(t, parsed.value, int64(0))
		require.Equal(t, parsed.kind == ttlInvalid, parsed.cause != nil)
		if duration, err := time.ParseDuration(text); err == nil && parsed.kind == ttlDuration {
			require.Equal(t, int64(duration), parsed.value)
		}
	})
}
