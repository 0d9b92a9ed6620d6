package deleter

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/report"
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
	failedUnlocks int
}

// auditLine stands for one that is written only once for an object.
type auditLine struct {
	outcome report.Outcome
	reason  decide.Reason
	rule    string
}

// ledger remembers what has been tried and reported of the objects that are due and still there. It has no say in when
// they are looked at.
type ledger struct {
	metrics *metrics.Metrics

	mu        sync.Mutex
	histories map[decide.Key]*history
}

func newLedger(metrics *metrics.Metrics) *ledger {
	return &ledger{metrics: metrics, histories: map[decide.Key]*history{}}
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

// hold notes why the object is kept or, with no reason, that it is not.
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

func (l *ledger) setTurn(verdict decide.Verdict, turn time.Time) {
	l.update(verdict.Record, func(history *history) { history.turn, history.turnUnder = turn, verdict.Rule })
}

func (l *ledger) markStuck(record *decide.Record) {
	l.update(record, func(history *history) {
		if !history.stuck {
			history.stuck = true
			l.metrics.Stuck.WithLabelValues(record.Key().Resource.String()).Inc()
		}
	})
}

func (l *ledger) forget(key decide.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgetLocked(key)
}

func (l *ledger) forgetAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.histories {
		l.forgetLocked(key)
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

// holdLocked keeps the gauge of kept objects.
func (l *ledger) holdLocked(key decide.Key, history *history, reason decide.Reason) {
	if history.heldFor == reason {
		return
	} else if history.heldFor != "" {
		l.metrics.Protected.WithLabelValues(key.Resource.String(), string(history.heldFor)).Dec()
	}
	if history.heldFor = reason; reason != "" {
		l.metrics.Protected.WithLabelValues(key.Resource.String(), string(reason)).Inc()
	}
}
