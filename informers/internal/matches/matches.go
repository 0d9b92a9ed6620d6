// Package matches keeps what the policies' rules make of the objects, by watch or by scan. It knows nothing of guards.
package matches

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/apicall"
	"github.com/kube-lapse/lapse/informers/internal/share"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/state"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// Config is what a Set needs.
type Config struct {
	Sources   *source.Client
	Snapshots *snapshot.Store
	Lookups   *apicall.Lookups
	Memory    *state.Memory
	Scope     decide.Scope
	Guards    *decide.Guards
	// Synced is closed once scans may begin.
	Synced <-chan struct{}
	Wake   func(decide.Dependency)
	// Recount reports a change to Progress in a namespace.
	Recount  func(namespace string)
	Observer watch.Observer
	Clock    clock.WithDelayedExecution
}

// Set runs the rules. Calls of Place must come one at a time; the other methods are safe for concurrent use.
type Set struct {
	config     Config
	share      *share.Share
	placed     atomic.Pointer[placement]
	goroutines sync.WaitGroup
}

// placement is where the rules run. It is immutable.
type placement struct {
	matchers map[decide.Area]*matcher
	scanners map[decide.Area][]*scanner
	readers  map[*decide.Rule][]reader
	// inNamespace has the matchers by the namespace of their area.
	inNamespace map[string][]*matcher
}

// reader keeps the results of rules in one area: a matcher or a scanner.
type reader interface {
	start(context.Context)
	stop()
	records() *table
	// ticked follows each tick of a rule that scans.
	ticked()
	// progress reports whether the objects have been evaluated, as far as that concerns the namespace and, if a failure
	// is the cause of a no, which.
	progress(namespace string) (complete bool, problem string)
}

// New returns a Set with no rule.
func New(config Config) *Set {
	s := &Set{config: config, share: share.New(share.Config{Clock: config.Clock, Changed: config.Recount})}
	s.placed.Store(&placement{})
	return s
}

// Place runs these rules and no others, until ctx ends. changed hears of each key whose results may have. It reports
// whether some area must be read anew.
func (s *Set) Place(ctx context.Context, rules []*decide.Rule, changed func(decide.Key)) (reads bool) {
	previous := s.placed.Load()
	next := s.arrange(previous, rules, changed)
	s.placed.Store(next)
	before, after := previous.all(), next.all()
	for each := range after {
		if !before[each] {
			each.start(ctx)
			reads = true
		}
	}
	for each := range before {
		if !after[each] {
			each.stop()
		}
	}
	for rule, readers := range previous.readers {
		if next.readers[rule] == nil {
			for _, each := range readers {
				each.records().announce(rule)
			}
		}
	}
	for where, m := range next.matchers {
		if m == previous.matchers[where] {
			m.announceHeirs()
			m.dropOtherResults()
		}
	}
	for _, rule := range rules {
		if previous.readers[rule] == nil { // a scanner may be complete from the start
			s.config.Recount(rule.Namespace)
		}
	}
	return reads
}

func (s *Set) arrange(previous *placement, rules []*decide.Rule, changed func(decide.Key)) *placement {
	next := &placement{map[decide.Area]*matcher{}, map[decide.Area][]*scanner{}, map[*decide.Rule][]reader{}, map[string][]*matcher{}}
	watched, tenants := map[decide.Area][]*decide.Rule{}, map[string]bool{}
	for _, rule := range rules {
		tenants[rule.Namespace] = true
		for _, where := range s.config.Scope.AreasOf(rule) {
			if !rule.Scans || !rule.ScansWithoutWatch {
				watched[where] = append(watched[where], rule)
				continue
			}
			found := previous.scannerOf(where, rule)
			if found == nil {
				found = newScanner(s, where, rule, changed)
			}
			next.scanners[where], next.readers[rule] = append(next.scanners[where], found), append(next.readers[rule], found)
		}
	}
	for where, rules := range watched {
		m := previous.matchers[where]
		if m == nil || !m.changeTo(rules) {
			m = newMatcher(s, where, rules, m, changed)
		}
		next.matchers[where], next.inNamespace[where.Namespace] = m, append(next.inNamespace[where.Namespace], m)
		for _, rule := range rules {
			next.readers[rule] = append(next.readers[rule], m)
		}
	}
	s.share.Keep(tenants)
	return next
}

// Wait returns once the context of Place has ended, and all work with it.
func (s *Set) Wait() { s.goroutines.Wait() }

func (p *placement) all() map[reader]bool {
	all := map[reader]bool{}
	for _, readers := range p.readers {
		for _, each := range readers {
			all[each] = true
		}
	}
	return all
}

func (p *placement) scannerOf(where decide.Area, rule *decide.Rule) *scanner {
	if i := slices.IndexFunc(p.scanners[where], func(s *scanner) bool { return s.rule == rule }); i >= 0 {
		return p.scanners[where][i]
	}
	return nil
}

// tablesOf yields the tables that could hold the object.
func (p *placement) tablesOf(key decide.Key) iter.Seq[*table] {
	return func(yield func(*table) bool) {
		for where := range key.Areas() {
			if m := p.matchers[where]; m != nil && !yield(m.records()) {
				return
			}
			for _, s := range p.scanners[where] {
				if !yield(s.table) {
					return
				}
			}
		}
	}
}

// wake announces that an area has been read for the rules, or cannot be.
func (s *Set) wake(rules ...*decide.Rule) {
	for _, rule := range rules {
		s.config.Wake(decide.OnPolicy(rule))
	}
}
