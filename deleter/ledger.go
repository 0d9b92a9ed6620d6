package deleter

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/metrics"
)

// history is what has happened to one object since it fell due.
type history struct {
	uid           types.UID
	heldFor       decide.Reason // empty unless the object is kept
	reported      []auditLine
	backoff       time.Duration
	retryAt       time.Time
	turn          time.Time // its place in the rate of the rule turnUnder
	turnUnder     *decide.Rule
	sent, deleted bool
	contended     bool // a conflict has ended the last attempt, so the next starts by fetching the object
	stuck         bool
}

// ledger remembers the objects that are due and still there. Those that are kept wait here, outside the heap, until
// their reason is reconsidered.
type ledger struct {
	metrics *metrics.Metrics

	mu        sync.Mutex
	histories map[decide.Key]*history
	held      map[decide.Reason]map[string]map[decide.Key]bool // by namespace
}

func newLedger(metrics *metrics.Metrics) *ledger {
	return &ledger{metrics: metrics, histories: map[decide.Key]*history{}, held: map[decide.Reason]map[string]map[decide.Key]bool{}}
}

// update changes the object's history and returns a copy. A re-created object starts afresh.
func (l *ledger) update(record *decide.Record, change func(*history)) history {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := record.Key()
	current := l.histories[key]
	if current == nil || current.uid != record.UID() {
		l.forgetLocked(key)
		current = &history{uid: record.UID()}
		l.histories[key] = current
	}
	change(current)
	return *current
}

// attempt notes that nothing holds the object any more.
func (l *ledger) attempt(record *decide.Record) history { return l.hold(record, "") }

func (l *ledger) hold(record *decide.Record, reason decide.Reason) history {
	return l.update(record, func(history *history) { l.holdLocked(record.Key(), history, reason) })
}

// historyOf returns a copy, and the zero history for an object that has none.
func (l *ledger) historyOf(record *decide.Record) history {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.histories[record.Key()]; known != nil && known.uid == record.UID() {
		return *known
	}
	return history{}
}

func (l *ledger) wasSent(record *decide.Record) bool { return l.historyOf(record).sent }

func (l *ledger) markStuck(record *decide.Record) {
	l.update(record, func(history *history) {
		if !history.stuck {
			history.stuck = true
			l.metrics.Stuck.WithLabelValues(record.Key().Resource.String()).Inc()
		}
	})
}

func (l *ledger) heldFor(reason decide.Reason, namespace string) []decide.Key {
	l.mu.Lock()
	defer l.mu.Unlock()
	byNamespace := l.held[reason]
	if namespace != "" {
		return slices.AppendSeq(slices.Collect(maps.Keys(byNamespace[namespace])), maps.Keys(byNamespace[""]))
	}
	var keys []decide.Key
	for _, held := range byNamespace {
		keys = slices.AppendSeq(keys, maps.Keys(held))
	}
	return keys
}

func (l *ledger) forget(key decide.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgetLocked(key)
}

func (l *ledger) forgetFunc(gone func(decide.Key) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.histories {
		if gone(key) {
			l.forgetLocked(key)
		}
	}
}

func (l *ledger) forgetLocked(key decide.Key) {
	history := l.histories[key]
	if history == nil {
		return
	}
	l.holdLocked(key, history, "")
	if history.stuck {
		l.metrics.Stuck.WithLabelValues(key.Resource.String()).Dec()
	}
	delete(l.histories, key)
}

// holdLocked moves the object from the hold that it is in, if any, to that of the reason, if any.
func (l *ledger) holdLocked(key decide.Key, history *history, reason decide.Reason) {
	before, namespace := history.heldFor, key.Namespace()
	if before == reason {
		return
	}
	history.heldFor = reason
	if before != "" {
		if delete(l.held[before][namespace], key); len(l.held[before][namespace]) == 0 {
			delete(l.held[before], namespace)
		}
		l.metrics.Protected.WithLabelValues(key.Resource.String(), string(before)).Dec()
	}
	if reason != "" {
		if l.held[reason] == nil {
			l.held[reason] = map[string]map[decide.Key]bool{}
		}
		if l.held[reason][namespace] == nil {
			l.held[reason][namespace] = map[decide.Key]bool{}
		}
		l.held[reason][namespace][key] = true
		l.metrics.Protected.WithLabelValues(key.Resource.String(), string(reason)).Inc()
	}
}
