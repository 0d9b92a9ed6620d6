package policystatus

import (
	"hash/maphash"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// The counts of a rule with manyObjects are kept in batches, so that one change has only its own judged again.
	manyObjects, batchCount = 1000, 128
	// batchLife bounds how long the counts can lack a new protection, which nothing announces.
	batchLife = time.Minute
)

var batchSeed = maphash.MakeSeed()

func batchOf(key decide.Key) int { return int(maphash.String(batchSeed, key.Path) % batchCount) }

// batches has the counts of one rule.
type batches [batchCount]batch

type batch struct {
	counts *tally // nil if it has no object
	// goodUntil is when time alone can change a verdict. It is zero for one that has not been counted.
	goodUntil time.Time
	counting  bool
}

// tallyOf counts for the rules in one pass over their matched objects in memory.
func (p *publisher) tallyOf(rules []*decide.Rule, changed *changeSet, now time.Time) map[*decide.Rule]*tally {
	all, wanted := map[*decide.Rule]*batches{}, [batchCount]bool{}
	for _, rule := range rules {
		if all[rule] = p.batches[rule]; all[rule] == nil {
			all[rule] = &batches{}
		}
		for i := range batchCount {
			each := &all[rule][i]
			if each.counting = changed.batches[i] || !each.goodUntil.After(now); each.counting {
				each.counts, each.goodUntil, wanted[i] = nil, now.Add(batchLife), true
			}
		}
	}
	var i int
	count := func(verdict decide.Verdict) {
		if of := all[verdict.Rule]; of != nil && of[i].counting {
			p.count(&of[i], verdict, now)
		}
	}
	for record := range p.Cluster.Matches(rules...) {
		if i = batchOf(record.Key()); wanted[i] {
			p.JudgeEach(record, now, count)
		}
	}
	tallies := map[*decide.Rule]*tally{}
	for rule, counted := range all {
		tallies[rule] = counted.sum()
		if delete(p.batches, rule); tallies[rule].matched >= manyObjects && !rule.Scans { // a scan's results go stale unannounced
			p.batches[rule] = counted
		}
	}
	return tallies
}

func (p *publisher) count(into *batch, verdict decide.Verdict, now time.Time) {
	if into.counts == nil {
		into.counts = newTally()
	}
	counts := into.counts
	if counts.add(verdict); verdict.Reason == decide.Unknown {
		into.goodUntil = now
	}
	into.goodUntil = decide.Earliest(into.goodUntil, verdict.Deadline)
	if !counts.unfinished && !verdict.Deadline.After(now) && (verdict.Deletes() || verdict.Transient || verdict.Reason.Halts()) {
		counts.unfinished = !p.Sent(verdict.Record)
	}
}

func (b *batches) sum() *tally {
	total := newTally()
	for i := range b {
		if b[i].counts != nil {
			total.merge(b[i].counts)
		}
	}
	return total
}
