package informers

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
)

// maxRescans is how often a run is repeated for lookups whose failure may pass.
const maxRescans = 3

// scanner serves a rule in one area with no watch: at each tick it lists the objects, page by page. Its records hold
// until the next tick, and the preconditions of the DELETE cover what changes meanwhile.
type scanner struct {
	area
	*table
	cluster *Cluster
	rule    *decide.Rule
	soon    signal
	cancel  context.CancelFunc

	tick, next time.Time // that of the latest run, and the first that has had none
	scanning   bool
	again      bool // the latest run is to be repeated
	rescans    int
	err        error
}

func (c *Cluster) newScanner(where area, rule *decide.Rule) *scanner {
	return &scanner{area: where, table: newTable(), cluster: c, rule: rule, soon: newSignal(), next: rule.Schedule.Next(rule.Since)}
}

func (s *scanner) start(ctx context.Context) {
	ctx, s.cancel = context.WithCancel(ctx)
	s.soon.send() // a catch-up tick may have come before the scanner did
	s.cluster.goroutines.Go(func() { s.run(ctx) })
}

func (s *scanner) stop() { s.cancel() }

func (s *scanner) rescan() { s.soon.send() }

func (s *scanner) records() *table { return s.table }

func (s *scanner) run(ctx context.Context) {
	select {
	case <-s.cluster.synced:
	case <-ctx.Done():
	}
	clock, backoff := s.cluster.config.Clock, newBackoff()
	for s.soon.await(ctx) {
		if !s.begin() {
			continue
		}
		err := s.scan(ctx)
		s.mu.Lock()
		s.scanning, s.err, s.again = false, err, s.again || err != nil
		again := s.again
		s.mu.Unlock()
		s.reconsider(s.cluster.config.Sink, s.rule)
		if err != nil && ctx.Err() == nil {
			s.cluster.config.Metrics.WatchFailures.WithLabelValues(s.resource.String()).Inc()
		}
		if !again {
			backoff = newBackoff()
		} else if sleep(ctx, clock, backoff.Step(), nil) {
			s.soon.send()
		}
	}
}

// begin reports whether there is a run to make.
func (s *scanner) begin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scanning, s.again = s.again, false
	if now := s.cluster.config.Clock.Now(); !now.Before(s.next) {
		if !s.scanning { // ticks must not keep a series of repeats from ending
			s.rescans = 0
		}
		s.tick, s.next, s.scanning = s.next, s.rule.Schedule.Next(now), true
	}
	return s.scanning
}

func (s *scanner) scan(ctx context.Context) error {
	done, err := s.cluster.share.Scan(ctx, s.rule.Namespace)
	if err != nil {
		return err
	}
	defer done()
	began := s.cluster.config.Clock.Now()
	s.cluster.relistUnwatched(ctx, began)
	// Within a run any age will do: a lookup that is too old by the time of the DELETE is repeated then.
	source := s.cluster.lookups.since(ctx, func() time.Time { return began })
	defer source.release()
	_, err = s.cluster.sourceOf(s.area, s.rule).list(ctx, s.rule.Selector.String(), func(read item) {
		_, _ = s.take(ctx, read, source) // the list fails too
	})
	if err != nil {
		return fmt.Errorf("cannot list %s: %w", s.area, err)
	}
	s.change(func() []decide.Key {
		return append(s.removeFuncLocked(func(record *decide.Record) bool { return record.AwaitsScan(began) }), s.absorbTicksLocked(began)...)
	})
	s.retryAfter(source)
	return nil
}

// absorbTicksLocked lets a scan stand for the ticks that passed during it, as in Kyverno.
func (s *scanner) absorbTicksLocked(began time.Time) []decide.Key {
	now := s.cluster.config.Clock.Now()
	if now.Before(s.next) {
		return nil
	}
	s.next = s.rule.Schedule.Next(now)
	return s.absorbLocked(s.rule, began, s.next)
}

// take evaluates an object as part of the latest run, and returns its record or nil.
func (s *scanner) take(ctx context.Context, read item, source *lookupSource) (record *decide.Record, err error) {
	key := s.cluster.config.Guards.Record(s.resource, read.meta).Key()
	if read.meta.DeletionTimestamp == nil && s.cluster.config.Scope.HasNamespaceOf(key) {
		if record, err = s.cluster.evaluate(ctx, s.resource, read, []*decide.Rule{s.rule}, source); err != nil {
			return nil, err
		}
	}
	s.change(func() []decide.Key {
		if record == nil {
			return s.removeLocked(key)
		}
		record = record.OnSchedule(nil, s.tick, func(*decide.Rule) time.Time { return s.tick.Add(-time.Millisecond) })
		nested.Put(s.byNamespace, key.Namespace(), record.Key().Path, record)
		return []decide.Key{record.Key()}
	})
	return record, nil
}

// reread is Cluster.Reread. No watch will bring that version, so it goes into the table.
func (s *scanner) reread(ctx context.Context, key decide.Key) ([]*decide.Record, error) {
	read, err := s.cluster.fetch(ctx, key, s.rule)
	if err != nil {
		return nil, err
	}
	source := s.cluster.lookups.since(ctx, func() time.Time { return s.cluster.config.Clock.Now().Add(-freshLookup) })
	source.forDelete = true
	defer source.release()
	defer s.retryAfter(source)
	record, err := s.take(ctx, read, source)
	if record == nil {
		return nil, err
	}
	return []*decide.Record{record}, nil
}

// retryAfter has the run repeated if a lookup met a passing failure, so that a nightly policy does not lose a day to it.
func (s *scanner) retryAfter(source *lookupSource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if source.mayPass && !s.again && s.rescans < maxRescans {
		s.again, s.rescans = true, s.rescans+1
		s.soon.send()
	}
}

func (s *scanner) drop(gone *decide.Record) {
	s.change(func() []decide.Key {
		key := gone.Key()
		if known := s.byNamespace[key.Namespace()][key.Path]; known == nil || known.UID() != gone.UID() {
			return nil
		}
		return s.removeLocked(key)
	})
}

func (s *scanner) change(edit func() []decide.Key) { s.edit(s.cluster.config.Sink, edit) }

func (s *scanner) standing() (complete bool, problem string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.err != nil {
		return false, s.err.Error()
	}
	return !s.scanning && !s.again && s.cluster.config.Clock.Now().Before(s.next), ""
}
