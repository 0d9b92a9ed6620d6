package policystatus

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/kube-lapse/lapse/decide"
)

// standby is the number of the term while this process does not lead.
const standby = -1

// terms says whose the policies' status is. A process carries on from the status that it read within its term, as
// after a restart. Without an election it begins in term 0.
type terms struct {
	current atomic.Int64
	lease   atomic.Pointer[context.Context] // nil until it first leads

	mu   sync.Mutex
	last int64
	over context.Context // ends when a term after the last begins
	end  context.CancelFunc
}

// Lead lets the process act for as long as the lease lasts. Resign must follow.
func (s *Store) Lead(lease context.Context) {
	if s.terms.lease.Store(&lease); s.config.Elected {
		s.beginTerm(true)
	}
}

// Leads reports whether a request that changes the cluster may start now.
func (s *Store) Leads() bool {
	lease := s.terms.lease.Load()
	return lease != nil && (*lease).Err() == nil
}

// Resign comes once no deletion is under way. It hands back what was reserved and not used.
func (s *Store) Resign(ctx context.Context) {
	s.flush(ctx)
	s.terms.mu.Lock()
	defer s.terms.mu.Unlock()
	if s.config.Elected {
		s.terms.current.Store(standby)
	}
}

// StartOver has the schedules carry on from the stored status. It does nothing in a standby.
func (s *Store) StartOver() { s.beginTerm(false) }

func (s *Store) beginTerm(won bool) {
	t := &s.terms
	t.mu.Lock()
	defer t.mu.Unlock()
	if won || t.current.Load() != standby {
		t.last++
		t.current.Store(t.last)
		t.end()
		t.over, t.end = context.WithCancel(context.Background())
	}
}

// LastTerm returns the value of Policy.Term for what is read from now on, and a context that ends when all policies
// must be read again.
func (s *Store) LastTerm() (int64, context.Context) {
	s.terms.mu.Lock()
	defer s.terms.mu.Unlock()
	return s.terms.last, s.terms.over
}

// InTerm reports whether this process may act on a status that was read in that term.
func (s *Store) InTerm(term int64) bool { return s.terms.current.Load() == term }

// TakenOver implements decide.Breakers.
func (s *Store) TakenOver(rule *decide.Rule) bool {
	a := s.stateOf(rule)
	return a != nil && s.InTerm(a.term)
}
