package report

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const (
	// stallAfter is how long one line may take before the output counts as failed.
	stallAfter = 3 * time.Second
	retryGap   = time.Second
)

// errStalled is that of an output that takes nothing.
var errStalled = fmt.Errorf("nothing has read it for %s", stallAfter)

// SpoolConfig is what a Spool needs.
type SpoolConfig struct {
	To    io.Writer
	Clock clock.WithDelayedExecution
	// Stranded, unless nil, is given each line once that waits while the output has failed, or is left at Close.
	// It must not block, nor call the Spool.
	Stranded func(line []byte)
}

// Spool is an io.Writer of whole lines that never blocks. It keeps each line until its output has taken it, in order.
// It is safe for concurrent use.
type Spool struct {
	config SpoolConfig

	mu              sync.Mutex
	lines           [][]byte
	backlog         int   // their bytes
	queued, written int64 // lines since the start
	stranded        int64 // the lines up to this one have been written or handed over
	err             error
	changed         chan struct{} // nil unless someone waits
}

// NewSpool returns an empty one. Its goroutine runs only while it has lines.
func NewSpool(config SpoolConfig) *Spool { return &Spool{config: config} }

// Write queues a line. An empty one tries the output, as far as that can be done without writing.
func (s *Spool) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines, s.backlog, s.queued = append(s.lines, slices.Clone(line)), s.backlog+len(line), s.queued+1
	if len(s.lines) == 1 {
		go s.drain()
	}
	if s.err != nil {
		s.strandLocked()
	}
	return len(line), nil
}

func (s *Spool) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.lines) > 0 {
		line, number := s.lines[0], s.written
		s.mu.Unlock()
		s.deliver(line, number)
		s.mu.Lock()
		s.lines[0] = nil
		s.lines, s.backlog, s.written = s.lines[1:], s.backlog-len(line), s.written+1
		if len(s.lines) == 0 {
			s.err = nil
		}
		s.announceLocked()
	}
}

// deliver returns once the output has had all of the line.
func (s *Spool) deliver(line []byte, number int64) {
	fail := func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.written == number {
			s.err = err
			s.strandLocked()
			s.announceLocked()
		}
	}
	for {
		stall := s.config.Clock.AfterFunc(stallAfter, func() { fail(errStalled) })
		n, err := s.config.To.Write(line)
		if stall.Stop(); err == nil {
			return
		}
		line = line[n:]
		fail(err)
		s.config.Clock.Sleep(retryGap)
	}
}

func (s *Spool) strandLocked() {
	for _, line := range s.lines[max(0, s.stranded-s.written):] {
		if len(line) > 0 && s.config.Stranded != nil {
			s.config.Stranded(line)
		}
	}
	s.stranded = s.queued
}

func (s *Spool) announceLocked() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// State is that of a Spool at one moment.
type State struct {
	// Queued and Written count the lines since the start.
	Queued, Written int64
	// Backlog is the bytes of the lines in between.
	Backlog int
	// Err is set from a failure of the output until it has taken every line.
	Err error
}

// State returns the present one.
func (s *Spool) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stateLocked()
}

func (s *Spool) stateLocked() State { return State{s.queued, s.written, s.backlog, s.err} }

// Await returns the first state that is wanted, or reports false if ctx ends first.
func (s *Spool) Await(ctx context.Context, wanted func(State) bool) (State, bool) {
	for {
		s.mu.Lock()
		state := s.stateLocked()
		if wanted(state) {
			s.mu.Unlock()
			return state, true
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return state, false
		}
	}
}

// Close waits for the lines to be written, for that long at most, and strands the rest.
func (s *Spool) Close(patience time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer s.config.Clock.AfterFunc(patience, cancel).Stop()
	s.Await(ctx, func(state State) bool { return state.Written == state.Queued || state.Err != nil })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.strandLocked()
}
