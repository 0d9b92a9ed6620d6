// Package share bounds the CPU and the memory that all policies take together, and divides them among namespaces.
//
// One evaluation runs at a time, a millisecond or so at a stretch. Each stretch is charged to its namespace, which
// sleeps off what it has taken beyond its share. The cluster policies count as one namespace, with the empty name.
package share

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const (
	// A stretch is charged at this many times its length, for each namespace that has work: half a core in all.
	price = 2
	// credit is what a namespace that has rested may be charged before it waits.
	credit = 2 * time.Second
	// nap is slept beyond a debt, so that not every evaluation needs a timer.
	nap     = 10 * time.Millisecond
	stretch = time.Millisecond

	// largeBytes is what an evaluation may take before it needs the one place for a large one.
	largeBytes = 4 << 20
	// maxScans is how many lists a namespace's policies may have under way, each with a page in memory.
	maxScans = 2

	// A namespace counts as throttled once it has waited for throttledAfter, until it has not for throttledFor.
	throttledAfter = 2 * time.Second
	throttledFor   = 5 * time.Second
)

// Config is what a Share needs.
type Config struct {
	Clock clock.WithDelayedExecution
	// Changed is called when Throttled may give another answer for the namespace.
	Changed func(namespace string)
}

// Share is safe for concurrent use. Its places are taken in this order: a tenant's turn, a large one, the CPU.
type Share struct {
	config Config
	cpu    place
	// The cluster policies have their own, so that no tenant can hold them up.
	largeInCluster, largeInNamespaces place

	mu      sync.Mutex
	tenants map[string]*tenant
	active  int // tenants with an evaluation under way, or waiting
}

type tenant struct {
	name        string
	turn, scans place

	// The Share's lock guards the rest.
	users     int
	paidUntil time.Time     // it may run while this is in the past
	waited    time.Duration // since it last rested
	throttled clock.Timer   // nil unless it is
}

// place is a semaphore. Those who wait for it are served in order.
type place chan struct{}

func (p place) take(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case p <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// New returns a Share of which nothing is taken.
func New(config Config) *Share {
	return &Share{config: config, cpu: make(place, 1), largeInCluster: make(place, 1), largeInNamespaces: make(place, 1), tenants: map[string]*tenant{}}
}

func (s *Share) tenant(namespace string) *tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenants[namespace] == nil {
		s.tenants[namespace] = &tenant{name: namespace, turn: make(place, 1), scans: make(place, maxScans)}
	}
	return s.tenants[namespace]
}

// Keep forgets the other namespaces, once they owe nothing.
func (s *Share) Keep(namespaces map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.config.Clock.Now()
	maps.DeleteFunc(s.tenants, func(name string, t *tenant) bool { return !namespaces[name] && t.users == 0 && t.paidUntil.Before(now) })
}

// Throttled reports whether the namespace's policies are being held back.
func (s *Share) Throttled(namespace string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tenants[namespace] != nil && s.tenants[namespace].throttled != nil
}

// Scan waits until a namespace's policy may list its objects. done must follow, unless there is an error.
func (s *Share) Scan(ctx context.Context, namespace string) (done func(), err error) {
	if namespace == "" {
		return func() {}, nil
	}
	scans := s.tenant(namespace).scans
	return func() { <-scans }, scans.take(ctx)
}

func (s *Share) join(t *tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.users++; t.users == 1 {
		s.active++
	}
}

func (s *Share) leave(t *tenant, used time.Duration) {
	s.charge(t, used)
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.users--; t.users == 0 {
		s.active--
	}
}

// charge returns how long the tenant must sleep before it runs again.
func (s *Share) charge(t *tenant, used time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.config.Clock.Now()
	if rested := now.Add(-credit - used); t.paidUntil.Before(rested) {
		t.paidUntil, t.waited = rested, 0
	}
	t.paidUntil = t.paidUntil.Add(used * time.Duration(price*s.active))
	return t.paidUntil.Sub(now)
}

// sleep counts towards being throttled from its start.
func (s *Share) sleep(ctx context.Context, t *tenant, duration time.Duration) error {
	s.noteWait(t, duration)
	timer := s.config.Clock.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Share) noteWait(t *tenant, duration time.Duration) {
	s.mu.Lock()
	t.waited += duration
	begins := t.throttled == nil && t.waited >= throttledAfter
	if begins {
		t.throttled = s.config.Clock.AfterFunc(duration+throttledFor, func() {
			s.mu.Lock()
			t.throttled, t.waited = nil, 0
			s.mu.Unlock()
			s.config.Changed(t.name)
		})
	} else if t.throttled != nil && t.throttled.Stop() {
		t.throttled.Reset(duration + throttledFor)
	}
	s.mu.Unlock()
	if begins {
		s.config.Changed(t.name)
	}
}
