package matches

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/apicall"
	"github.com/kube-lapse/lapse/informers/internal/nested"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// maxRescans is how often a run is repeated for lookups whose failure may pass.
const maxRescans = 3

// scanner serves a rule in one area with no watch: at each tick it lists the objects, page by page. Its records hold
// until the next tick, and the preconditions of the DELETE cover what changes meanwhile.
type scanner struct {
	decide.Area
	*table
	set    *Set
	rule   *decide.Rule
	soon   wake.Signal
	cancel context.CancelFunc

	tick, next time.Time // that of the latest run, and the first that has had none
	scanning   bool
	again      bool // the latest run is to be repeated
	rescans    int
	err        error
}

func newScanner(set *Set, where decide.Area, rule *decide.Rule, changed func(decide.Key)) *scanner {
	return &scanner{Area: where, table: newTable(changed), set: set, rule: rule, soon: wake.NewSignal(), next: rule.Schedule.Next(rule.Since)}
}

func (s *scanner) start(ctx context.Context) {
	ctx, s.cancel = context.WithCancel(ctx)
	s.soon.Send() // a catch-up tick may have come before the scanner did
	s.set.goroutines.Go(func() { s.run(ctx) })
}

func (s *scanner) stop() { s.cancel() }

func (s *scanner) ticked() { s.soon.Send() }

func (s *scanner) records() *table { return s.table }

func (s *scanner) run(ctx context.Context) {
	select {
	case <-s.set.config.Synced:
	case <-ctx.Done():
	}
	clock, backoff := s.set.config.Clock, wake.NewBackoff()
	for s.soon.Await(ctx) {
		if !s.begin() {
			continue
		}
		err := s.scan(ctx)
		s.mu.Lock()
		s.scanning, s.err, s.again = false, err, s.again || err != nil
		again := s.again
		s.mu.Unlock()
		s.set.wake(s.rule)
		if err != nil && ctx.Err() == nil {
			s.set.config.Observer.Failed(s.Resource)
		}
		if !again {
			backoff = wake.NewBackoff()
		} else if wake.Sleep(ctx, clock, backoff.Step()) {
			s.soon.Send()
		}
	}
}

// begin reports whether there is a run to make.
func (s *scanner) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scanning, s.again = s.again, false
	if now := s.set.config.Clock.Now(); !now.Before(s.next) {
		if !s.scanning { // ticks must not keep a series of repeats from ending
			s.rescans = 0
		}
		s.tick, s.next, s.scanning = s.next, s.rule.Schedule.Next(now), true
	}
	return s.scanning
}

func (s *scanner) scan(ctx context.Context) error {
	done, err := s.set.share.Scan(ctx, s.rule.Namespace)
	if err != nil {
		return err
	}
	defer done()
	began := s.set.config.Clock.Now()
	s.set.config.Snapshots.Load().RelistUnwatched(ctx, began, s.Namespace)
	// Within a run any age will do: a lookup that is too old by the time of the DELETE is repeated then.
	lookups := s.set.config.Lookups.Since(ctx, began)
	defer lookups.Release()
	names := []string{""} // all
	if s.rule.ListsByName[s.Area] {
		names = s.rule.Names[s.Resource]
	}
	for _, name := range names {
		if _, err := s.set.config.Sources.For(s.Area, s.rule).Only(name).Fleeting().List(ctx, s.rule.Selector.String(), func(read source.Item) {
			_, _ = s.take(ctx, read, lookups) // the list fails too
		}); err != nil {
			return fmt.Errorf("cannot list %s: %w", s.Area, err)
		}
	}
	s.edit(func() []decide.Key {
		return append(s.removeFuncLocked(func(record *decide.Record) bool { return record.AwaitsScan(began) }), s.absorbTicksLocked(began)...)
	})
	s.retryAfter(lookups)
	return nil
}

// absorbTicksLocked lets a scan stand for the ticks that passed during it, as in Kyverno.
func (s *scanner) absorbTicksLocked(began time.Time) []decide.Key {
	now := s.set.config.Clock.Now()
	if now.Before(s.next) {
		return nil
	}
	s.next = s.rule.Schedule.Next(now)
	return s.absorbLocked(s.rule, began, s.next)
}

// take evaluates an object as part of the latest run, and returns its record or nil.
func (s *scanner) take(ctx context.Context, read source.Item, lookups *apicall.Session) (record *decide.Record, err error) {
	key := decide.KeyOf(s.Resource, read.Meta)
	if read.Meta.DeletionTimestamp == nil && s.set.config.Scope.HasNamespaceOf(key) {
		if record, err = s.set.evaluate(ctx, s.Resource, read, []*decide.Rule{s.rule}, lookups); err != nil {
			return nil, err
		}
	}
	s.edit(func() []decide.Key {
		if record == nil {
			return s.removeLocked(key)
		}
		record = record.OnSchedule(nil, s.tick, func(*decide.Rule) time.Time { return s.tick.Add(-time.Millisecond) })
		nested.Put(s.byNamespace, key.Namespace(), record.Key().Path, record)
		return []decide.Key{record.Key()}
	})
	return record, nil
}

// retake is take before a DELETE. No watch will bring that version, so it goes into the table.
func (s *scanner) retake(ctx context.Context, read source.Item) (*decide.Record, error) {
	lookups := s.set.config.Lookups.BeforeDelete(ctx)
	defer lookups.Release()
	defer s.retryAfter(lookups)
	return s.take(ctx, read, lookups)
}

// retryAfter has the run repeated if a lookup met a passing failure, so that a nightly policy does not lose a day to it.
func (s *scanner) retryAfter(lookups *apicall.Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if lookups.MayPass && !s.again && s.rescans < maxRescans {
		s.again, s.rescans = true, s.rescans+1
		s.soon.Send()
	}
}

func (s *scanner) drop(gone *decide.Record) {
	s.edit(func() []decide.Key {
		key := gone.Key()
		if known := s.byNamespace[key.Namespace()][key.Path]; known == nil || known.UID() != gone.UID() {
			return nil
		}
		return s.removeLocked(key)
	})
}

func (s *scanner) progress(string) (complete bool, problem string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.err != nil {
		return false, s.err.Error()
	}
	return !s.scanning && !s.again && s.set.config.Clock.Now().Before(s.next), ""
}
