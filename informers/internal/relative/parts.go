package relative

import (
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/groups"
	"github.com/kube-lapse/lapse/informers/internal/rollouts"
	"github.com/kube-lapse/lapse/informers/internal/usage"
)

// parts is what the controller and a single look have in common.
type parts struct {
	guards   *decide.Guards
	usage    *usage.Tracker
	rollouts *rollouts.Tracker
	groups   *groups.Set
	now      func() time.Time
}

// track passes on all that the rules which stand have made of one object. It returns the others that have moved in
// their group, and reports whether a clock has started or stopped.
func (p parts) track(key decide.Key, records []*decide.Record, stands func(*decide.Rule) bool, seenSince func(*decide.Rule) time.Time) (moved []decide.Key, clocked bool) {
	var candidate *decide.Record
	var unused []*decide.Rule
	var entries []groups.Entry
	for _, record := range records {
		for rule := range record.Rules() {
			if !rule.Relates() || !stands(rule) {
				continue
			}
			switch found := record.Finding(rule); {
			case found.Reason == decide.InUse:
				p.usage.Forget(record)
			case key.Resource.Custom && rule.KeepNewest > 0 && !found.LacksStatus && (found.Reason == decide.NotYetDue || found.Reason == decide.NotFinished):
				p.groups.NoteStatus(record, rule)
			}
			if record.Finding(rule).Reason != decide.NotYetDue {
				continue
			}
			if rule.From == decide.FromUnused {
				if unused = append(unused, rule); candidate == nil || record.Created().After(candidate.Created()) {
					candidate = record
				}
			}
			if rule.KeepNewest > 0 && p.guards.TakesPlace(record) && !p.isPending(record) {
				entries = append(entries, groups.Entry{Record: record, Rule: rule, At: seenSince(rule)})
			}
		}
	}
	clocked = p.usage.Track(key, candidate, unused, stands)
	entries = slices.DeleteFunc(entries, func(entry groups.Entry) bool {
		if entry.Rule.From != decide.FromUnused {
			return false
		}
		_, veto := p.usage.Since(entry.Record)
		return veto.Reason != ""
	})
	return p.groups.Put(key, entries), clocked
}

// Start implements decide.Relations.
func (p parts) Start(record *decide.Record, rule *decide.Rule) (time.Time, decide.Veto) {
	if rule.From == decide.FromUnused {
		return p.usage.Since(record)
	}
	return p.rollouts.Last(record)
}

// Displaced implements decide.Relations.
func (p parts) Displaced(record *decide.Record, rule *decide.Rule) (time.Time, decide.Veto) {
	if p.isPending(record) {
		return time.Time{}, decide.Veto{Reason: decide.NotFinished, Detail: "it is pending, so it neither counts nor goes"}
	}
	return p.groups.Displaced(record, rule)
}

func (p parts) isPending(record *decide.Record) bool {
	until := record.PendingUntil()
	return !until.IsZero() && until.After(p.now())
}
