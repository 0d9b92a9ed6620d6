package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyANewDurationThatMakesAnOldObjectOverdueGetsTheGrace(t *testing.T) {
	const none = "none"
	for name, test := range map[string]struct {
		before, after string
		age           time.Duration
		graced        bool
	}{
		"added to an old object":   {none, "2h", day, true},
		"shortened":                {"1w", "2h", day, true},
		"corrected":                {"2", "2h", day, true},
		"unchanged":                {"2h", "2h", day, false},
		"zero":                     {none, "0", day, false},
		"zero with a unit":         {none, "0s", day, false},
		"a past instant":           {none, "2020-01-01", day, false},
		"not yet overdue":          {none, "2d", day, false},
		"added to a recent object": {none, "1s", time.Minute, false},
	} {
		t.Run(name, func(t *testing.T) {
			s, now := newSubject(), created.Add(test.age)
			s.guards.RelabelGrace = time.Minute
			var previous *Record
			if s.object.Labels[TTLLabel] = test.before; test.before != none {
				previous = s.record()
			}
			s.object.Labels[TTLLabel] = test.after
			want := s.deadline(s.record())
			if test.graced {
				want = now.Add(time.Minute)
			}
			record := s.guards.Following(previous, s.record(), now)
			assert.Equal(t, want, s.deadline(record))
			assert.Equal(t, test.graced, len(record.Warnings()) == 1)
		})
	}
}

func TestUpdatesNeitherEndNorRestartTheGrace(t *testing.T) {
	s, now := newSubject(), created.Add(day)
	s.guards.RelabelGrace = time.Minute
	first := s.guards.Following(nil, s.record(), now)
	second := s.guards.Following(first, s.record(), now.Add(30*time.Second))
	assert.Equal(t, now.Add(time.Minute), s.deadline(second))
	require.Equal(t, first.Warnings(), second.Warnings(), "so it is warned of once")

	s.object.Annotations[RenewedAtAnnotation] = now.Format(time.RFC3339)
	renewed := s.guards.Following(second, s.record(), now.Add(40*time.Second))
	assert.Equal(t, now.Add(time.Hour), s.deadline(renewed).UTC())
}
