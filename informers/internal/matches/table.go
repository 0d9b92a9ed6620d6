package matches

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
	changed func(decide.Key)

	mu          sync.RWMutex // also guards the matchers or the scanner that fill it
	byNamespace map[string]map[string]*decide.Record
}

func newTable(changed func(decide.Key)) *table {
	return &table{changed: changed, byNamespace: map[string]map[string]*decide.Record{}}
}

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
func (t *table) edit(change func() []decide.Key) {
	t.mu.Lock()
	keys := change()
	t.mu.Unlock()
	for _, key := range keys {
		t.changed(key)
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

// announce reports the keys that have a result of the rule.
func (t *table) announce(rule *decide.Rule) {
	for _, record := range t.all() {
		for each := range record.Rules() {
			if each == rule {
				t.changed(record.Key())
			}
		}
	}
}

// postpone moves the object from the ticks that have passed to the next, and reports whether it has a schedule.
func (t *table) postpone(key decide.Key, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.byNamespace[key.Namespace()][key.Path]
	if known == nil {
		return false
	}
	deferred := known.Deferred(now)
	t.byNamespace[key.Namespace()][key.Path] = deferred
	return deferred != known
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
