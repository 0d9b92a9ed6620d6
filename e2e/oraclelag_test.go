package e2e

import (
	"slices"
	"time"
)

// All the slack that lapse is given is in this file. An object's own metadata has none. A fact about another object
// binds if it was still true when the API server deleted, and the oracle had seen it long enough before lapse sent the DELETE.
const (
	// statedLag is how long a change to another object may take to bind, with the proxy's delays.
	statedLag = 5 * time.Second
	// oracleSilence is how long lapse may take to notice that its watches are silent.
	oracleSilence = 30 * time.Second
	// oracleUnreadable is how long a link that cannot be read holds objects outside its namespace.
	oracleUnreadable = 10 * time.Second
	// oracleRelationLag is how long a use, or a change to another run, may take to bind if it came after the deadline:
	// the 3 s for which lapse trusts a proof that its watches are current, and 1 s for the DELETE to reach the proxy.
	// No silence adds to it, and what came before the deadline has no lag at all.
	oracleRelationLag = 4 * time.Second
	// oracleOutageStart is how much of a use that went unseen may count as disuse: its event was on the way as the outage began.
	oracleOutageStart = maxDelay
)

// oracleGap is a time in which one of lapse's watches on a resource was not open, or was silent.
type oracleGap struct {
	from, until time.Time
	failed      bool // a fault kept it closed
}

// oracleLag knows what lapse could have known, from the proxy's record.
type oracleLag struct {
	modelRecord
	gaps map[*modelKind][]oracleGap // of custom resources, the latest first
}

func newOracleLag(record modelRecord) *oracleLag {
	l := &oracleLag{record, map[*modelKind][]oracleGap{}}
	last := map[modelWatch]time.Time{} // by kind and selector, the latest close
	addGap := func(kind *modelKind, from, until time.Time) {
		l.gaps[kind] = append(l.gaps[kind], oracleGap{from, until, l.failedBetween(kind, from.Add(-statedLag), until)})
	}
	end := time.Now()
	for _, watch := range record.watches {
		if watch.kind == nil || !watch.kind.custom() {
			continue
		}
		key := modelWatch{kind: watch.kind, selector: watch.selector}
		if last[key].Before(watch.opened) {
			addGap(watch.kind, last[key], watch.opened)
		}
		if watch.closed.IsZero() {
			watch.closed = end
		}
		if watch.closed.After(last[key]) {
			last[key] = watch.closed
		}
	}
	for key, closed := range last {
		addGap(key.kind, closed, end)
	}
	for _, spell := range record.spells {
		for _, kind := range modelKinds {
			if spell.name == modelSilence && kind.custom() && spell.hits(kind) {
				l.gaps[kind] = append(l.gaps[kind], oracleGap{from: spell.from, until: spell.until})
			}
		}
	}
	for _, gaps := range l.gaps {
		slices.SortFunc(gaps, func(a, b oracleGap) int { return b.until.Compare(a.until) })
	}
	return l
}

func (l *oracleLag) failedBetween(kind *modelKind, from, until time.Time) bool {
	return slices.ContainsFunc(l.failures[kind], func(at time.Time) bool { return !at.Before(from) && !at.After(until) })
}

// spellAt returns the last spell that was on at that time or up to slack before it, or else the zero spell.
func (l *oracleLag) spellAt(at time.Time, slack time.Duration, wanted func(modelSpell) bool) modelSpell {
	for _, spell := range slices.Backward(l.spells) {
		if !at.Before(spell.from) && at.Before(spell.until.Add(slack)) && wanted(spell) {
			return spell
		}
	}
	return modelSpell{}
}

// binds reports whether lapse had to know the fact at that time.
// For the first 30 seconds of a silence on the fact's resource, the clock stands at the start of the silence.
func (l *oracleLag) binds(fact oracleFact, at time.Time) bool {
	silence := l.spellAt(at, statedLag, func(s modelSpell) bool { return s.name == modelSilence && s.hits(fact.of.kind) })
	if at.Before(silence.from.Add(oracleSilence)) {
		at = silence.from
	}
	return fact.since.Before(at.Add(-statedLag))
}

const (
	oracleWithinLag      = "the stated lag"
	oracleWithinSilence  = "a silence"
	oracleFailingCustom  = "a failing custom resource"
	oracleUnreadableLink = "an unreadable link"
	oracleLateUse        = "a use that began after the deadline"
	oracleLateRun        = "a newer run that had just ceased to count"
	oracleUseInOutage    = "a use within an outage"
)

// withinOutage reports whether the use may have come and gone while lapse was not watching, with no restart of the
// clock. An outage as long as the rule's duration restarts it, which bounds the use, and how far from a spell it can lie.
// After a kill the outage counts from when the clocks were last stored.
// A silence excuses nothing: a short one only delays events, and one that lapse notices has outlasted the duration.
func (l *oracleLag) withinOutage(use oracleUse, duration time.Duration) bool {
	return use.until.Sub(use.from) < duration+oracleOutageStart && slices.ContainsFunc(l.spells, func(s modelSpell) bool {
		from := s.from.Add(-oracleOutageStart)
		if s.kill {
			from = from.Add(-duration)
		}
		return s.name != modelSilence && use.from.After(from) && use.until.Before(s.until.Add(duration))
	})
}

// excuse names the allowance under which the hold did not bind a DELETE of the object. It is empty if the hold did bind.
func (l *oracleLag) excuse(v *oracleVersion, hold oracleHold, sent time.Time) string {
	switch {
	case !hold.since().Before(sent.Add(-statedLag)):
		return oracleWithinLag
	case slices.ContainsFunc(hold.facts(), func(fact oracleFact) bool { return !l.binds(fact, sent) }):
		return oracleWithinSilence
	case l.beganUnseen(v, hold, sent):
		return oracleFailingCustom
	case l.behindUnreadableLink(v, hold, sent):
		return oracleUnreadableLink
	}
	return ""
}

// By design one broken API group does not stall the rest. So a custom object that gains a protection, or a protected
// one that gains an owner, while lapse cannot watch its resource holds only Namespaces. What it held before still binds.
// No watch shows the contents of a protected Namespace, so those count as known from the first list that had them.
func (l *oracleLag) beganUnseen(v *oracleVersion, hold oracleHold, sent time.Time) bool {
	if v.kind == modelNamespaceKind || len(hold.path) == 0 {
		return false
	}
	last := hold.path[len(hold.path)-1]
	// The failure began with the first of a run of gaps between which lapse had less than the stated lag to learn and store.
	began := sent
	for _, gap := range l.gaps[last.of.kind] {
		if gap.from.Before(began) && gap.until.After(began.Add(-statedLag)) && (gap.failed || began.Before(sent)) {
			began = gap.from
		}
	}
	if began.Equal(sent) {
		return false
	}
	if hold.protection[0].of == last.of {
		return !l.binds(last, began) || !l.binds(hold.protection[0], began)
	}
	return !slices.ContainsFunc(l.lists, func(list modelList) bool {
		return list.kind == last.of.kind && (list.namespace == "" || list.namespace == last.of.namespace) &&
			list.at.After(last.since) && l.binds(hold.protection[0], list.at) && list.at.Before(began.Add(-statedLag))
	})
}

// By design trouble in one namespace does not hold up the cluster. So a link that lapse has been unable to read for
// over ten seconds holds no cluster-scoped object but its own Namespace.
func (l *oracleLag) behindUnreadableLink(v *oracleVersion, hold oracleHold, sent time.Time) bool {
	if v.kind.namespaced || len(hold.path) == 0 {
		return false
	}
	return slices.ContainsFunc(hold.path[:len(hold.path)-1], func(link oracleFact) bool {
		return link.of.kind.namespaced && link.of.namespace != v.name && l.spellAt(sent, statedLag, func(s modelSpell) bool {
			return (s.name == modelNotFound || s.name == modelUnlisted) && s.hits(link.of.kind) &&
				min(sent.Sub(s.from), s.until.Sub(s.from)) > oracleUnreadable
		}).name != ""
	})
}
