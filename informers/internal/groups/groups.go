// Package groups knows which objects are the newest of their group. A change costs the logarithm of the group's size.
package groups

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/kube-lapse/lapse/decide"
)

const degree = 16

// Set is safe for concurrent use.
type Set struct {
	mu      sync.RWMutex
	groups  map[groupID]*group
	members map[decide.Key][]*member
	// reporting holds the areas in which a custom object has had a status. One without has yet to start there.
	reporting map[areaID]bool
	spare     *btree.FreeListG[*member]
}

type areaID struct {
	decide.Lineage
	decide.Area
}

type groupID struct {
	areaID
	name        string
	lacksStatus bool // those must not displace the others
}

func idOf(record *decide.Record, rule *decide.Rule) groupID {
	found := record.Finding(rule)
	return groupID{areaID{rule.Lineage(), record.Key().Area()}, found.Group, found.LacksStatus}
}

// group has each of its members in one of two trees.
type group struct {
	id               groupID
	size             int // of retained, when it is full
	retained, others *btree.BTreeG[*member]
}

type member struct {
	key     decide.Key
	created int64
	group   *group
	// displaced is when it last left the newest, in Unix milliseconds, or 0.
	displaced int64
	retained  bool
}

// older is the same in every process. Creation times are whole seconds, so ties are common: run-10 is then newer than run-9.
func older(a, b *member) bool {
	return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(len(a.key.Path), len(b.key.Path)), strings.Compare(a.key.Path, b.key.Path)) < 0
}

// New returns one with no group.
func New() *Set {
	return &Set{groups: map[groupID]*group{}, members: map[decide.Key][]*member{}, reporting: map[areaID]bool{}, spare: btree.NewFreeListG[*member](btree.DefaultFreeListSize)}
}

// NoteStatus follows each record of a custom object that has a status.
func (s *Set) NoteStatus(record *decide.Record, rule *decide.Rule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reporting[idOf(record, rule).areaID] = true
}

// Tidy forgets what NoteStatus has heard of the policies and namespaces that are gone.
func (s *Set) Tidy(gone func(_ decide.Lineage, namespace string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.reporting, func(id areaID, _ bool) bool { return gone(id.Lineage, id.Namespace) })
}

// Entry says that a record counts in its group under a rule.
type Entry struct {
	Record *decide.Record
	Rule   *decide.Rule
	// At is from when an object that it displaces counts as displaced.
	At time.Time
}

// Put replaces all of an object's places. It returns the keys of those that have joined or left the newest.
func (s *Set) Put(key decide.Key, entries []Entry) (moved []decide.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.members[key]
	var after []*member
	for _, m := range before {
		if slices.ContainsFunc(entries, m.is) {
			after = append(after, m)
		} else {
			moved = append(moved, s.remove(m)...)
		}
	}
	for _, entry := range entries {
		if !slices.ContainsFunc(after, func(m *member) bool { return m.is(entry) }) {
			m := &member{key: entry.Record.Key(), created: entry.Record.Created().Unix()}
			if slices.ContainsFunc(before, func(old *member) bool { return old.retained }) { // it may be among the newest no longer
				m.displaced = entry.At.UnixMilli()
			}
			after, moved = append(after, m), append(moved, s.add(m, entry)...)
		}
	}
	if delete(s.members, key); after != nil {
		s.members[after[0].key] = after
	}
	return moved
}

func (m *member) is(entry Entry) bool {
	return m.created == entry.Record.Created().Unix() && m.group.id == idOf(entry.Record, entry.Rule)
}

func (s *Set) add(m *member, entry Entry) (moved []decide.Key) {
	id := idOf(entry.Record, entry.Rule)
	if s.groups[id] == nil {
		s.groups[id] = &group{id, entry.Rule.KeepNewest, btree.NewWithFreeListG(degree, older, s.spare), btree.NewWithFreeListG(degree, older, s.spare)}
	}
	g := s.groups[id]
	m.group, m.retained = g, true
	if g.retained.ReplaceOrInsert(m); g.retained.Len() <= g.size {
		return nil
	}
	oldest, _ := g.retained.DeleteMin()
	oldest.retained = false
	if g.others.ReplaceOrInsert(oldest); oldest == m {
		return nil
	}
	oldest.displaced = entry.At.UnixMilli()
	return []decide.Key{oldest.key}
}

func (s *Set) remove(m *member) (moved []decide.Key) {
	g := m.group
	if g.others.Delete(m); m.retained {
		g.retained.Delete(m)
		if next, exists := g.others.DeleteMax(); exists {
			next.retained, moved = true, []decide.Key{next.key}
			g.retained.ReplaceOrInsert(next)
		}
	}
	if g.retained.Len() == 0 {
		delete(s.groups, g.id)
	}
	return moved
}

func (s *Set) find(record *decide.Record, rule *decide.Rule) *member {
	for _, m := range s.members[record.Key()] {
		if m.is(Entry{Record: record, Rule: rule}) {
			return m
		}
	}
	return nil
}

// Displaced is decide.Relations.Displaced.
func (s *Set) Displaced(record *decide.Record, rule *decide.Rule) (at time.Time, veto decide.Veto) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch m := s.find(record, rule); {
	case m == nil:
		veto = decide.Veto{Reason: decide.Unknown, Detail: "its place in its group is being worked out", Transient: true}
	case m.group.id.lacksStatus && s.reporting[m.group.id.areaID]:
		veto = decide.Veto{Reason: decide.NotFinished, Detail: "it has no status yet, and others of its kind have"}
	case m.retained:
		veto = decide.Veto{Reason: decide.Retained, Detail: fmt.Sprintf("it is among the newest %d of its group", rule.KeepNewest)}
	case m.displaced != 0:
		at = time.UnixMilli(m.displaced)
	}
	return at, veto
}

// Place says where the record stands in its group. It is empty for one that has none, and walks the group.
func (s *Set) Place(record *decide.Record, rule *decide.Rule) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	m, place := s.find(record, rule), 0
	if m == nil {
		return ""
	}
	for _, tree := range []*btree.BTreeG[*member]{m.group.retained, m.group.others} {
		tree.AscendGreaterOrEqual(m, func(*member) bool {
			place++
			return true
		})
	}
	which := "its group"
	if name := m.group.id.name; name != "" {
		which = "the group with " + name
	}
	return fmt.Sprintf("it is number %d of %d in %s, counted from the newest, and %d stay", place, m.group.retained.Len()+m.group.others.Len(), which, m.group.size)
}
