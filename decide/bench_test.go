package decide

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkWatchEvent is what each version of an object costs: its record and its deadline.
func BenchmarkWatchEvent(b *testing.B) {
	s := newSubject()
	decider, previous := s.decider(), s.record()
	for b.Loop() {
		decider.Deadline(s.guards.Following(previous, s.record(), created))
	}
}

func BenchmarkJudge(b *testing.B) {
	s := newSubject()
	decider, record, now := s.decider(), s.record(), created.Add(day)
	require.True(b, decider.Judge(record, now).Deletes())
	for b.Loop() {
		decider.Judge(record, now)
	}
}
