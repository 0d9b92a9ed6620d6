package limits

import (
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// An object is part of a loop only if it is due within shortLife of its creation, and came within promptly of the
	// last deletion. A GitOps tool may take until its next sync, so one that is due from birth has longer by name.
	shortLife = 10 * time.Second
	promptly  = 5 * time.Second
	nextSync  = 15 * time.Minute

	firstLoopWait = 5 * time.Second
	maxLoopWait   = time.Hour
	// maxLineages bounds the memory. The least recently used are forgotten.
	maxLineages = 10_000
)

// lineageID is what stays the same when an object is replaced: its name, or its owner.
type lineageID struct {
	decide.Key // for an owner, the path is the namespace
	owner      string
}

// lineage is a series of objects, each of which came because lapse deleted the one before.
type lineage struct {
	rounds          int
	roundAt, lastAt time.Time // the first deletion of the latest round, and the latest of all
	wait            time.Duration
	warned          bool
}

// Loops notices what is re-created as fast as it is deleted.
type Loops struct {
	rounds int // before lapse backs off

	mu       sync.Mutex
	lineages *lru.Cache
}

// NewLoops backs off after that many rounds, or never if that is 0.
func NewLoops(rounds int) *Loops { return &Loops{rounds: rounds, lineages: lru.New(maxLineages)} }

// each visits the object's lineages, with nil for one that it does not continue. A schedule sets its own pace.
func (l *Loops) each(verdict decide.Verdict, visit func(lineageID, *lineage)) {
	record, key := verdict.Record, verdict.Record.Key()
	life := verdict.Deadline.Sub(record.Created())
	if l.rounds == 0 || life > shortLife || verdict.Rule.Schedule != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	find := func(id lineageID, within time.Duration) {
		if found, ok := l.lineages.Get(id); ok && record.Created().Sub(found.(*lineage).lastAt) <= within {
			visit(id, found.(*lineage))
		} else {
			visit(id, nil)
		}
	}
	if life <= 0 {
		find(lineageID{Key: key}, nextSync)
	} else {
		find(lineageID{Key: key}, promptly)
	}
	if owner := record.OwnerTag(); owner != "" {
		find(lineageID{decide.Key{Resource: key.Resource, Path: key.Namespace()}, owner}, promptly)
	}
}

// follows reports whether the object can have replaced one of the latest round. Creation times are whole seconds.
func (l *lineage) follows(record *decide.Record) bool {
	return !record.Created().Before(l.roundAt.Truncate(time.Second))
}

// Deleted notes a deletion.
func (l *Loops) Deleted(verdict decide.Verdict, now time.Time) {
	l.each(verdict, func(id lineageID, known *lineage) {
		if known == nil {
			known = &lineage{}
			l.lineages.Add(id, known)
		}
		// Requests that were under way when the wait began are no new round.
		if known.lastAt = now; known.follows(verdict.Record) && !now.Before(known.roundAt.Add(known.wait)) {
			if known.rounds, known.roundAt = known.rounds+1, now; known.rounds >= l.rounds {
				known.wait = min(max(2*known.wait, firstLoopWait), maxLoopWait)
			}
		}
	})
}

// Holds returns the time until which the object stays, or zero. first is set once for each loop.
func (l *Loops) Holds(verdict decide.Verdict, now time.Time) (until time.Time, how string, first bool) {
	l.each(verdict, func(id lineageID, known *lineage) {
		if known == nil || known.wait == 0 || !known.follows(verdict.Record) || !known.roundAt.Add(known.wait).After(decide.Latest(now, until)) {
			return
		}
		until, how, first, known.warned = known.roundAt.Add(known.wait), "this name", first || !known.warned, true
		if id.owner != "" {
			how = "this owner"
		}
	})
	return until, how, first
}
