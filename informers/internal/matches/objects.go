package matches

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// Records returns the last version that each watch or scan has seen of an object, that on the TTL label first.
func (s *Set) Records(key decide.Key) (records []*decide.Record) {
	if record := s.config.Snapshots.Load().Record(key); record != nil {
		records = append(records, record)
	}
	for table := range s.placed.Load().tablesOf(key) {
		if record := table.record(key); record != nil {
			records = append(records, record)
		}
	}
	return records
}

// Rules returns those that are placed.
func (s *Set) Rules() []*decide.Rule { return slices.Collect(maps.Keys(s.placed.Load().readers)) }

// All yields the records that may have a result of one of the rules.
func (s *Set) All(rules ...*decide.Rule) iter.Seq[*decide.Record] {
	return func(yield func(*decide.Record) bool) {
		placed, readers := s.placed.Load(), sets.New[reader]()
		for _, rule := range rules {
			readers.Insert(placed.readers[rule]...)
		}
		for each := range readers {
			for _, record := range each.records().all() {
				if !yield(record) {
					return
				}
			}
		}
	}
}

// Progress returns all of decide.RuleState but its StaleReason.
func (s *Set) Progress(rule *decide.Rule, namespace string) decide.RuleState {
	readers := s.placed.Load().readers[rule]
	state := decide.RuleState{Complete: readers != nil, Throttled: s.share.Throttled(rule.Namespace)}
	for _, each := range readers {
		complete, problem := each.progress(namespace)
		state.Complete, state.Problem = state.Complete && complete, cmp.Or(state.Problem, problem)
	}
	return state
}

// Watches returns those that the rules run on.
func (s *Set) Watches() (watches []*watch.Watch) {
	for _, m := range s.placed.Load().matchers {
		watches = append(watches, m.watcher.Watch)
	}
	return watches
}

// AreaOf returns the area in which the rule watches the key's object.
func (s *Set) AreaOf(rule *decide.Rule, key decide.Key) decide.Area {
	if rule.Namespace == "" && len(s.config.Scope.Namespaces) == 0 {
		return key.Resource.Everywhere()
	}
	return key.Area()
}

// SeenSince returns the earliest time at which a change to the object that arrives now can have been made.
func (s *Set) SeenSince(rule *decide.Rule, key decide.Key) time.Time {
	m := s.placed.Load().matchers[s.AreaOf(rule, key)]
	if m == nil {
		return s.config.Clock.Now()
	}
	m.table.mu.RLock()
	defer m.table.mu.RUnlock()
	return m.seenSinceLocked(rule)
}

// CatchUp is that of the area's watch.
func (s *Set) CatchUp(ctx context.Context, where decide.Area) error {
	if m := s.placed.Load().matchers[where]; m != nil {
		return m.watcher.CatchUp(ctx, false)
	}
	return fmt.Errorf("%s are no longer watched", where)
}

// Rescan has the objects of a rule that scans evaluated again, now that a tick has passed. It does not wait for that.
func (s *Set) Rescan(rule *decide.Rule) {
	for _, each := range s.placed.Load().readers[rule] {
		each.ticked()
	}
}

// NamespaceChanged cancels the deadlines that rest on what has changed of a Namespace, and has their objects read again.
// before is nil if it is not known.
func (s *Set) NamespaceChanged(before, after *decide.Namespace) {
	placed, name := s.placed.Load(), after.Key().Name()
	for _, m := range slices.Concat(placed.inNamespace[""], placed.inNamespace[name]) {
		if slices.ContainsFunc(m.currentRules(), func(rule *decide.Rule) bool { return !rule.NamespaceParts.Same(before.Meta(), after.Meta()) }) {
			m.namespaceChanged(name)
		}
	}
}

// Reevaluate fetches the current version of a record's object, and makes of it what its watch or scan would. That is
// nil if the rules no longer match it.
func (s *Set) Reevaluate(ctx context.Context, known *decide.Record) (*decide.Record, error) {
	key, rules := known.Key(), slices.Collect(known.Rules())
	read, err := s.config.Sources.For(key.Area(), rules...).Fetch(ctx, key.Name(), s.config.Snapshots.Load().VerbsOn(key.Target()))
	if err != nil {
		return nil, err
	}
	for where := range key.Areas() {
		if found := s.placed.Load().scannerOf(where, rules[0]); found != nil {
			return found.retake(ctx, read)
		}
	}
	now := s.config.Clock.Now()
	record, err := s.evaluate(ctx, key.Resource, read, rules, nil)
	if record == nil {
		return nil, err
	}
	return record.OnSchedule(known, now, func(*decide.Rule) time.Time { return now }), nil
}

// Defer moves an object that a guard has kept from the ticks that have passed to the next, and reports whether there
// were any.
func (s *Set) Defer(key decide.Key) (moved bool) {
	for table := range s.placed.Load().tablesOf(key) {
		moved = table.postpone(key, s.config.Clock.Now()) || moved
	}
	return moved
}

// Gone drops an object that has been deleted from the tables that no watch would take it out of.
func (s *Set) Gone(record *decide.Record) {
	for where := range record.Key().Areas() {
		for _, each := range s.placed.Load().scanners[where] {
			each.drop(record)
		}
	}
}

// Try lists the objects of a rule that is not placed, and hands over the record of each that it concerns. It keeps
// nothing, and makes no lookups.
func (s *Set) Try(ctx context.Context, rule *decide.Rule, visit func(*decide.Record)) error {
	for _, where := range s.config.Scope.AreasOf(rule) {
		_, err := s.config.Sources.For(where, rule).List(ctx, rule.Selector.String(), func(read source.Item) {
			record, _ := s.evaluate(ctx, where.Resource, read, []*decide.Rule{rule}, nil) // the list fails too
			if record != nil && s.config.Scope.HasNamespaceOf(record.Key()) {
				visit(record)
			}
		})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
