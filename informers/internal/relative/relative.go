// Package relative gives the rules whose deadlines rest on other objects what they need: it passes the matched records
// to the parts that know of uses, rollouts and groups, and has their clocks outlast the process.
package relative

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
	"github.com/kube-lapse/lapse/informers/internal/groups"
	"github.com/kube-lapse/lapse/informers/internal/holders"
	"github.com/kube-lapse/lapse/informers/internal/notice"
	"github.com/kube-lapse/lapse/informers/internal/rollouts"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/usage"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// Matches is what the rules make of each object alone. matches.Set documents the methods.
type Matches interface {
	Records(decide.Key) []*decide.Record
	SeenSince(*decide.Rule, decide.Key) time.Time
	CatchUp(context.Context, decide.Area) error
	AreaOf(*decide.Rule, decide.Key) decide.Area
}

// Config is what a Set needs. None of its functions may block.
type Config struct {
	Sources   *source.Client
	Snapshots *snapshot.Store
	Matches   Matches
	Guards    *decide.Guards
	// Home is lapse's own namespace, which has the clocks. It may be empty.
	Home string
	// Synced is closed once the holders may be read.
	Synced <-chan struct{}
	Wake   func(decide.Dependency)
	// StoreSoon asks for a call of Clocks.
	StoreSoon func()
	Observer  watch.Observer
	Notices   *notice.Board
	Clock     clock.WithDelayedExecution
}

// Set implements decide.Relations. It is safe for concurrent use, but calls of SetRules must come one at a time.
type Set struct {
	parts
	config   Config
	rules    atomic.Pointer[ruleSet]
	catchUps *fresh.Cache[decide.Area, holders.CatchUp]
	store    store
	// tracking makes the reading of an object's records, and what follows from them, one step.
	tracking sync.Mutex
	// pending has a timer for each release that takes no place in its group until it counts as failed. tracking guards it.
	pending map[decide.Key]clock.Timer

	moved  wake.Signal
	mu     sync.Mutex
	queued []decide.Key // those that are yet to be announced
}

// ruleSet is the rules that relate. It is immutable.
type ruleSet struct {
	all      []*decide.Rule
	lineages map[decide.Lineage]bool
	// resources holds those that some rule has ever had, so that their objects also leave.
	resources map[*decide.Resource]bool
}

func (r *ruleSet) stands(rule *decide.Rule) bool { return r.lineages[rule.Lineage()] }

// New returns a Set with no rule.
func New(config Config) *Set {
	s := &Set{config: config, pending: map[decide.Key]clock.Timer{}, moved: wake.NewSignal(), catchUps: fresh.New[decide.Area, holders.CatchUp](config.Clock)}
	s.rules.Store(&ruleSet{})
	setting := holders.Setting{
		Sources: config.Sources, Snapshots: config.Snapshots, Recall: s.Recall, Observer: config.Observer, Clock: config.Clock,
		DoubtChanged: func() {
			for _, rule := range s.rules.Load().all {
				config.Wake(decide.OnPolicy(rule))
			}
			config.StoreSoon()
		},
	}
	s.parts = parts{
		guards: config.Guards, groups: groups.New(), now: config.Clock.Now,
		usage:    usage.New(usage.Config{Setting: setting, Changed: s.useChanged, Now: config.Clock.Now}),
		rollouts: rollouts.New(rollouts.Config{Setting: setting, Changed: s.rolledOut, Now: config.Clock.Now}),
	}
	return s
}

// Run watches what the rules need until ctx ends. changed hears of each key whose deadline another object has moved.
func (s *Set) Run(ctx context.Context, changed func(decide.Key)) {
	select {
	case <-s.config.Synced:
	case <-ctx.Done():
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.usage.Holders.Run(ctx) })
	loops.Go(func() { s.rollouts.Holders.Run(ctx) })
	for s.moved.Await(ctx) {
		s.mu.Lock()
		keys := s.queued
		s.queued = nil
		s.mu.Unlock()
		for _, key := range keys {
			changed(key)
		}
	}
}

func (s *Set) announce(keys ...decide.Key) {
	if len(keys) > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.queued = append(s.queued, keys...)
		s.moved.Send()
	}
}

// SetRules comes before the rules are placed.
func (s *Set) SetRules(rules []*decide.Rule) {
	next := &ruleSet{lineages: map[decide.Lineage]bool{}, resources: map[*decide.Resource]bool{}}
	maps.Copy(next.resources, s.rules.Load().resources)
	for _, rule := range rules {
		if rule.Relates() {
			next.all, next.lineages[rule.Lineage()] = append(next.all, rule), true
			for _, resource := range rule.Resources {
				next.resources[resource] = true
			}
		}
	}
	s.rules.Store(next)
	current := s.config.Snapshots.Load()
	s.groups.Tidy(func(lineage decide.Lineage, namespace string) bool {
		return !next.lineages[lineage] || namespace != "" && current.IsGone(namespace)
	})
	s.usage.Holders.Need(next.counts(decide.FromUnused))
	s.rollouts.Holders.Need(next.counts(decide.FromLastDeployed))
	if len(next.all) > 0 {
		s.config.StoreSoon() // a shorter duration needs a table that is fresher
	}
}

func (r *ruleSet) counts(from decide.Origin) bool {
	return slices.ContainsFunc(r.all, func(rule *decide.Rule) bool { return rule.From == from })
}

// Review follows each change to what is served or granted.
func (s *Set) Review() {
	s.usage.Holders.Review()
	s.rollouts.Holders.Review()
}

// Watches returns those on the holders.
func (s *Set) Watches() []*watch.Watch {
	return append(s.usage.Holders.Watches(), s.rollouts.Holders.Watches()...)
}

// Refresh follows each change to the object's records, and comes before that is announced.
func (s *Set) Refresh(key decide.Key) {
	if !s.rules.Load().resources[key.Resource] {
		return
	}
	s.tracking.Lock()
	defer s.tracking.Unlock()
	records := s.config.Matches.Records(key)
	s.awaitFailureLocked(key, records)
	moved, clocked := s.track(key, records, s.rules.Load().stands, func(rule *decide.Rule) time.Time { return s.config.Matches.SeenSince(rule, key) })
	if s.announce(moved...); clocked {
		s.config.StoreSoon()
	}
}

func (s *Set) awaitFailureLocked(key decide.Key, records []*decide.Record) {
	if timer := s.pending[key]; timer != nil {
		timer.Stop()
		delete(s.pending, key)
	}
	if i := slices.IndexFunc(records, s.isPending); i >= 0 {
		s.pending[key] = s.config.Clock.AfterFunc(records[i].PendingUntil().Sub(s.now()), func() {
			s.Refresh(key)
			s.announce(key)
		})
	}
}

func (s *Set) useChanged(keys []decide.Key) {
	// What is in use takes no place in a group.
	if slices.ContainsFunc(s.rules.Load().all, func(rule *decide.Rule) bool { return rule.From == decide.FromUnused && rule.KeepNewest > 0 }) {
		for _, key := range keys {
			s.Refresh(key)
		}
	}
	s.announce(keys...)
	s.config.StoreSoon()
}

func (s *Set) rolledOut(namespaces []string) {
	for _, name := range namespaces {
		s.announce(decide.Key{Resource: s.config.Snapshots.Load().Catalog.Namespaces(), Path: name})
	}
	s.config.StoreSoon()
}

// Doubt is the zero Veto unless a change to what the rule follows could go unseen.
func (s *Set) Doubt(rule *decide.Rule) decide.Veto {
	switch rule.From {
	case decide.FromUnused:
		return s.usage.Holders.Doubt()
	case decide.FromLastDeployed:
		return s.rollouts.Holders.Doubt()
	default:
		return decide.Veto{}
	}
}

// CatchUp returns nil once the watches that the verdict rests on have delivered every change from before its deadline,
// and up to a moment ago.
func (s *Set) CatchUp(ctx context.Context, verdict decide.Verdict) error {
	rule, reads := verdict.Rule, &errgroup.Group{}
	switch rule.From {
	case decide.FromUnused:
		reads.Go(func() error { return s.usage.Holders.CatchUp(ctx, verdict.Deadline) })
	case decide.FromLastDeployed:
		reads.Go(func() error { return s.rollouts.Holders.CatchUp(ctx, verdict.Deadline) })
	}
	if rule.KeepNewest > 0 {
		where := s.config.Matches.AreaOf(rule, verdict.Record.Key())
		reads.Go(func() error {
			return holders.Shared(s.catchUps, where, s.config.Clock, verdict.Deadline, func() (int, error) { return 1, s.config.Matches.CatchUp(ctx, where) })
		})
	}
	return reads.Wait()
}
