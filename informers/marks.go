package informers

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
)

// markLife is how long the mark of an object that no watch has is carried along. The object may be gone, but its
// policy may also be suspended, or its resource unreadable.
const markLife = 7 * 24 * time.Hour

type seenMark struct {
	decide.Mark
	seen time.Time
}

// markKey is the last group of a UID, which is random.
func markKey(uid types.UID) string { return string(uid[max(0, len(uid)-12):]) }

func (m *memory) mark(uid types.UID) decide.Mark {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.marks[markKey(uid)].Mark
}

// inheritanceKey keeps the two marks of a claim apart.
func inheritanceKey(uid types.UID) string { return markKey(uid) + "+" }

func (m *memory) inheritance(uid types.UID) decide.Mark {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.marks[inheritanceKey(uid)].Mark
}

// forgetMark is for an object that is gone, or has left its last rule: if it comes back, that is a change of its own.
func (c *Cluster) forgetMark(record *decide.Record) {
	if len(c.Records(record.Key())) > 0 {
		return
	}
	c.memory.mu.Lock()
	defer c.memory.mu.Unlock()
	key := markKey(record.UID())
	if _, had := c.memory.marks[key]; had {
		delete(c.memory.marks, key)
		c.config.Sink.Remember()
	}
}

func (c *Cluster) noteMark(previous, current *decide.Record) {
	var before decide.Mark
	if previous != nil {
		before = previous.Mark()
	}
	if current.Mark() != before {
		c.config.Sink.Remember()
	}
	if changed := current.Mark().Changed; current.FromPolicies() && changed != 0 && changed != before.Changed {
		c.config.Sink.Warn(current, decide.PolicyGraceWarning(time.UnixMilli(changed)))
	}
}

// marks returns as many as there is room for, and keeps just those in memory: first the ones that a watch has, and of
// these the times of changes, which managedFields tell less well.
func (c *Cluster) marks() map[string]decide.Mark {
	now := c.config.Clock.Now()
	all := map[string]seenMark{}
	c.memory.mu.RLock()
	maps.Copy(all, c.memory.marks)
	c.memory.mu.RUnlock()
	take := func(record *decide.Record) {
		key, mark := markKey(record.UID()), record.Mark()
		known, have := all[key]
		switch {
		case !have && mark == decide.Mark{}:
			return
		// The rule for which a change matters may not have read the object yet, or be suspended.
		case mark.Renewed < known.Renewed:
			mark.Changed = now.UnixMilli()
		case mark.Renewed == known.Renewed:
			mark.Changed = max(mark.Changed, known.Changed)
		}
		if mark != (decide.Mark{}) {
			mark.TTL = record.TTL()
		}
		all[key] = seenMark{mark, now}
	}
	for key, w := range c.layout.Load().watchers {
		if key.purpose == forExpiry {
			for _, record := range w.all() {
				take(record)
			}
		}
	}
	for record := range c.Matches(nil) {
		take(record)
	}
	for uid, mark := range c.uses.inheritances() {
		all[inheritanceKey(uid)] = seenMark{mark, now}
	}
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
				c.notices.raise(slog.LevelWarn, "marks", "there are more renewals than lapse can store, so after a restart the oldest go by their managedFields")
			}
		default:
			marks[key], room = each.Mark, room-len(encoded)
		}
	}
	c.memory.mu.Lock()
	defer c.memory.mu.Unlock()
	c.memory.marks = all
	return marks
}
