package relative

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/clocks"
	"github.com/kube-lapse/lapse/informers/internal/groups"
	"github.com/kube-lapse/lapse/informers/internal/holders"
	"github.com/kube-lapse/lapse/informers/internal/rollouts"
	"github.com/kube-lapse/lapse/informers/internal/usage"
)

const (
	// writeLag is how late a leader's write of the clocks may be.
	writeLag  = 5 * time.Second
	unseenUse = "lapse has found a use that you may not see, or that has only just ended"
)

// LookConfig is what a Look needs beside its Set.
type LookConfig struct {
	// Namespace, unless empty, is the only one whose objects will be asked about.
	Namespace string
	// Running is set if the controller runs the rules, so that its clocks show what it has found to be unused.
	Running bool
	Now     time.Time
	// Live, unless nil, is the running controller's own. The look then reads and names nothing outside Namespace.
	Live decide.Relations
	// Failed hears of each resource that cannot be read.
	Failed func(*decide.Resource, error)
}

// Look is a Set from a single reading of the cluster. It implements decide.Relations. Prepare and Add must not overlap
// with any other call.
type Look struct {
	parts
	config  Config
	look    LookConfig
	records map[decide.Key][]*decide.Record
	// doubts has an entry for each Origin that has been read.
	doubts map[decide.Origin]decide.Veto
	// unused holds the objects that a leader has just found to be, if there is such a table, and unusedAt when that was.
	unused   map[clocks.ID]bool
	unusedAt time.Time
	notes    []string
}

// Look returns one that has read nothing. It shares nothing with the Set but its clients.
func (s *Set) Look(look LookConfig) *Look {
	setting := holders.Setting{Sources: s.config.Sources, Snapshots: s.config.Snapshots, Clock: s.config.Clock}
	now := func() time.Time { return look.Now }
	return &Look{config: s.config, look: look, records: map[decide.Key][]*decide.Record{}, doubts: map[decide.Origin]decide.Veto{}, parts: parts{
		guards: s.guards, groups: groups.New(), now: now,
		usage:    usage.New(usage.Config{Setting: setting, Naming: true, Changed: func([]decide.Key) {}, Now: now}),
		rollouts: rollouts.New(rollouts.Config{Setting: setting, Changed: func([]string) {}, Now: now}),
	}}
}

// Prepare reads what the rule follows. It comes before Add has any of its records.
func (l *Look) Prepare(ctx context.Context, rule *decide.Rule) {
	if _, done := l.doubts[rule.From]; done || rule.From == decide.FromObject {
		return
	}
	if l.look.Live != nil {
		if l.doubts[rule.From] = (decide.Veto{}); rule.From == decide.FromUnused {
			l.usage.Holders.ListOnce(ctx, l.look.Namespace, "", func(*decide.Resource, error) {}) // it only names the users
			l.usage.Resume(time.Time{})
		}
		return
	}
	tables, _ := l.config.read(ctx) // the note below covers any cause
	if rule.From == decide.FromLastDeployed {
		l.doubts[rule.From] = l.rollouts.Holders.ListOnce(ctx, l.look.Namespace, "", l.look.Failed)
		l.rollouts.Restore(tables[deployedKey])
		if l.rollouts.Resume(time.Time{}); tables[deployedKey].Observed.IsZero() && l.look.Running {
			l.noteUnread("a Namespace is judged by the workloads and releases that it still has, and lapse may know better")
		}
		return
	}
	l.doubts[rule.From] = l.usage.Holders.ListOnce(ctx, "", l.look.Namespace, l.look.Failed)
	table, isStored := tables[unusedKey]
	if !isStored && l.look.Running {
		l.noteUnread("what is unused is shown as if it became so now, and may go sooner")
	}
	if isStored && l.look.Now.Sub(table.Observed) < table.FreshFor+writeLag { // a leader is watching, so this is no outage
		l.unused, l.unusedAt, table.Observed = map[clocks.ID]bool{}, table.Observed, l.look.Now
		for _, entry := range table.Entries {
			l.unused[entry.ID] = true
		}
		if table.Partial {
			l.unusedAt = time.Time{}
		}
	}
	l.usage.Restore(table)
	l.usage.Resume(time.Time{})
}

func (l *Look) noteUnread(consequence string) {
	l.notes = append(l.notes, fmt.Sprintf("the ConfigMap %s is missing or cannot be read, so %s", decide.ClocksConfigMap, consequence))
}

// Add takes what one rule has made of an object.
func (l *Look) Add(record *decide.Record) {
	key := record.Key()
	for rule := range record.Rules() {
		if !rule.Relates() {
			return
		}
		l.records[key] = slices.DeleteFunc(l.records[key], func(other *decide.Record) bool { return other.Finding(rule).Reason != decide.NotMatched })
	}
	l.records[key] = append(l.records[key], record)
	l.track(key, l.records[key], func(*decide.Rule) bool { return true }, func(*decide.Rule) time.Time { return time.Unix(0, 0) })
}

// Start implements decide.Relations. For holders that cannot be read here, it goes by the controller's clocks.
func (l *Look) Start(record *decide.Record, rule *decide.Rule) (time.Time, decide.Veto) {
	start, veto := l.parts.Start(record, rule)
	switch doubt := l.doubts[rule.From]; {
	case l.look.Live != nil && veto.Reason != decide.InUse:
		if start, veto = l.look.Live.Start(record, rule); veto.Reason == decide.InUse {
			veto.Detail = unseenUse
		}
		return start, veto
	case veto.Reason != "" || doubt.Reason == "":
		return start, veto
	case rule.From == decide.FromUnused && l.unused[clocks.IDOf(record.UID())]:
		return start, veto
	case rule.From == decide.FromUnused && l.look.Running && l.unusedAt.After(decide.Latest(record.Created(), rule.Policy.Created()).Add(time.Second)):
		return time.Time{}, decide.Veto{Reason: decide.InUse, Detail: unseenUse}
	default:
		return time.Time{}, doubt
	}
}

// Describe says how the record stands under the rule. It is empty if there is nothing to add to its verdict.
func (l *Look) Describe(record *decide.Record, rule *decide.Rule) string {
	var facts []string
	if rule.From != decide.FromObject && record.Finding(rule).Reason == decide.NotYetDue {
		switch start, veto := l.Start(record, rule); {
		case veto.Reason != "":
		case rule.From == decide.FromUnused:
			facts = append(facts, "it has been unused since "+start.UTC().Format(time.RFC3339))
		case start.IsZero():
			facts = append(facts, "nothing has been deployed in it")
		default:
			facts = append(facts, "it was last deployed to at "+start.UTC().Format(time.RFC3339))
		}
	}
	if rule.KeepNewest > 0 && (l.look.Live == nil || record.Key().Resource.Namespaced) {
		facts = append(facts, l.groups.Place(record, rule))
	}
	return strings.Trim(strings.Join(facts, "; "), "; ")
}

// Notes says what limits the answers.
func (l *Look) Notes() []string { return l.notes }
