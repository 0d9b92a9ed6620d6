package state

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// markLife is how long the mark of an object that no watch has is carried along. The object may be gone, but its
// policy may also be suspended, or its resource unreadable.
const markLife = 7 * 24 * time.Hour

// seenMark is a decide.Mark, which says when an object's TTL was changed, renewed or inherited, and when the object was
// last seen.
type seenMark struct {
	decide.Mark
	seen time.Time
}

// markKey is the last group of a UID, which is random.
func markKey(uid types.UID) string { return string(uid[max(0, len(uid)-12):]) }

// inheritanceKey keeps the two marks of a claim apart.
func inheritanceKey(uid types.UID) string { return markKey(uid) + "+" }

func (m *Memory) mark(key string) decide.Mark {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.marks[key].Mark
}

// Inheritance returns what is stored of a claim whose TTL is, or was, a copy.
func (m *Memory) Inheritance(uid types.UID) decide.Mark { return m.mark(inheritanceKey(uid)) }

// Following is decide.Guards.Following, with what the last process has stored. previous may be nil.
func (m *Memory) Following(previous, record *decide.Record, read source.Item) *decide.Record {
	return m.config.Guards.Following(decide.Sighting{
		Previous: previous, Remembered: m.mark(markKey(record.UID())), Live: read.Live, Now: m.config.Clock.Now(), ManagedFields: read.ManagedFields,
	}, record)
}

// Note follows the arrival of a record from Following. previous may be nil.
func (m *Memory) Note(previous, current *decide.Record) {
	var before decide.Mark
	if previous != nil {
		before = previous.Mark()
	}
	if current.Mark() != before {
		m.config.Changed()
	}
	if changed := current.Mark().Changed; current.FromPolicies() && changed != 0 && changed != before.Changed {
		m.config.Warn(current, decide.PolicyGraceWarning(time.UnixMilli(changed)))
	}
}

// Forget is for an object that is gone, or has left its last rule: if it comes back, that is a change of its own.
func (m *Memory) Forget(uid types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropLocked(markKey(uid))
}

func (m *Memory) dropLocked(key string) {
	if _, had := m.marks[key]; had {
		delete(m.marks, key)
		m.config.Changed()
	}
}

// fitMarks returns as many as there is room for, and keeps just those in memory: first the ones that a watch has, and of
// these the times of changes, which managedFields tell less well.
func (m *Memory) fitMarks(present Present) map[string]decide.Mark {
	now := m.config.Clock.Now()
	m.mu.RLock()
	before := maps.Clone(m.marks)
	m.mu.RUnlock()
	all := mergeMarks(maps.Clone(before), present, now)
	marks, room := map[string]decide.Mark{}, maxMarkBytes
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Or(all[b].seen.Compare(all[a].seen), cmp.Compare(all[b].Changed, all[a].Changed), cmp.Compare(all[b].Renewed, all[a].Renewed), strings.Compare(a, b))
	}) {
		each := all[key]
		encoded, _ := json.Marshal(map[string]decide.Mark{key: each.Mark})
		switch {
		case each.Mark == decide.Mark{} || now.Sub(each.seen) > markLife:
			delete(all, key)
		case len(encoded) > room:
			if delete(all, key); each.seen.Equal(now) {
				m.config.Notices.Raise(slog.LevelWarn, "marks", "there are more renewals than lapse can store, so after a restart the oldest go by their managedFields")
			}
		default:
			marks[key], room = each.Mark, room-len(encoded)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(all, func(key string, _ seenMark) bool { return m.marks[key] != before[key] })
	for key, mark := range m.marks { // what has changed meanwhile stays so
		if mark != before[key] {
			all[key] = mark
		}
	}
	m.marks = all
	return marks
}

func mergeMarks(all map[string]seenMark, present Present, now time.Time) map[string]seenMark {
	for record := range present.Records {
		key, mark := markKey(record.UID()), record.Mark()
		known, have := all[key]
		switch {
		case !have && mark == decide.Mark{}:
			continue
		// The rule for which a change matters may not have read the object yet, or be suspended.
		case mark.Renewed < known.Renewed && mark.Changed <= known.Changed:
			mark.Changed = now.UnixMilli()
		case mark.Renewed == known.Renewed:
			mark.Capped = mark.Capped || known.Capped && mark.Changed <= known.Changed+time.Second.Milliseconds() // each watch has its own time for one change
			mark.Changed = max(mark.Changed, known.Changed)
		}
		if mark != (decide.Mark{}) {
			mark.TTL = record.TTL()
		}
		all[key] = seenMark{mark, now}
	}
	for _, uid := range present.Lasting {
		for _, key := range []string{endKey(uid), renewalKey(uid)} {
			if known, have := all[key]; have {
				all[key] = seenMark{known.Mark, now}
			}
		}
	}
	for uid, mark := range present.Inheritances {
		all[inheritanceKey(uid)] = seenMark{mark, now}
	}
	return all
}
