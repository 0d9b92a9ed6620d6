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
		decider.Deadline([]*Record{s.guards.Following(Sighting{Previous: previous, Now: created}, s.record())}, created)
	}
}

func BenchmarkJudge(b *testing.B) {
	s := newSubject()
	decider, records, now := s.decider(), []*Record{s.record()}, created.Add(day)
	require.True(b, decider.Judge(records, now).Deletes())
	for b.Loop() {
		decider.Judge(records, now)
	}
}
