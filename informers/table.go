package informers

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
)

// table holds the records that policies have matched in one area.
//
// An informer's store cannot serve: a record here is replaced when its Namespace changes or a tick passes, with no
// new version of the object.
type table struct {
	mu          sync.RWMutex // also guards the matchers or the scanner that fill it
	byNamespace map[string]map[string]*decide.Record
}

func newTable() *table { return &table{byNamespace: map[string]map[string]*decide.Record{}} }

func (t *table) record(key decide.Key) *decide.Record {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byNamespace[key.Namespace()][key.Path]
}

func (t *table) all() (records []*decide.Record) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, inNamespace := range t.byNamespace {
		records = slices.AppendSeq(records, maps.Values(inNamespace))
	}
	return records
}

// edit runs change under the lock, and then reports the keys that it returns.
func (t *table) edit(sink Sink, change func() []decide.Key) {
	t.mu.Lock()
	keys := change()
	t.mu.Unlock()
	for _, key := range keys {
		sink.Rematched(key)
	}
}

// removeLocked returns the key if the table had it.
func (t *table) removeLocked(key decide.Key) []decide.Key {
	if t.byNamespace[key.Namespace()][key.Path] == nil {
		return nil
	}
	nested.Delete(t.byNamespace, key.Namespace(), key.Path)
	return []decide.Key{key}
}

func (t *table) removeFuncLocked(gone func(*decide.Record) bool) (dropped []decide.Key) {
	for _, records := range t.byNamespace {
		for _, record := range records {
			if gone(record) {
				dropped = append(dropped, t.removeLocked(record.Key())...)
			}
		}
	}
	return dropped
}

// postpone moves the object from the ticks that have passed to the next.
func (t *table) postpone(key decide.Key, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if records := t.byNamespace[key.Namespace()]; records[key.Path] != nil {
		records[key.Path] = records[key.Path].Deferred(now)
	}
}

// absorbLocked is decide.Record.Absorbing for each record. It returns the keys of those that it changes.
func (t *table) absorbLocked(rule *decide.Rule, began, next time.Time) (renewed []decide.Key) {
	for _, records := range t.byNamespace {
		for path, record := range records {
			if held := record.Absorbing(rule, began, next); held != record {
				records[path], renewed = held, append(renewed, record.Key())
			}
		}
	}
	return renewed
}
