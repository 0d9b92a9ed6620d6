package policystatus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// A reservation covers at most this part of the limit, which is what a crash can count too much.
	reservationParts = 10
	// reserveRetry is how long a policy waits after failing to write a reservation.
	reserveRetry = 5 * time.Second
)

// breaker is the part of limits.maxDeletes that lives in memory. Before any DELETE, status holds a reservation for
// it, so the count there is never too low, however the process ends.
type breaker struct {
	admitted map[types.UID]bool // due objects that passed a check together
	// inFlight holds the objects that have a reserved deletion in hand. status.Breaker.Reserved counts them too.
	inFlight map[types.UID]bool
	// unstored is the part of status.Breaker.Reserved whose write is under way.
	unstored int64
	retryAt  time.Time
}

// Tripped implements decide.Breakers.
func (s *Store) Tripped(rule *decide.Rule) (tripped bool) {
	if a := s.stateOf(rule); a != nil {
		a.with(func() { tripped = a.status.Breaker.Tripped != "" })
	}
	return tripped
}

// Admit returns the zero Wait if the rule's breaker lets the object go, and Settle must then follow. It never waits for
// the API server, so that one policy's status holds up no worker. due returns all the objects that are due under the rule.
func (s *Store) Admit(ctx context.Context, rule *decide.Rule, object types.UID, due func() map[types.UID]bool) decide.Wait {
	a, now := s.stateOf(rule), s.config.Clock.Now()
	if a == nil {
		return decide.Wait{Until: now}
	}
	a.admitting.Lock()
	defer a.admitting.Unlock()
	var open, checked bool
	var retryAt time.Time
	a.with(func() { open, checked, retryAt = a.isOpenTo(rule), a.breaker.admitted[object], a.breaker.retryAt })
	if !open || retryAt.After(now) || !checked && !s.check(ctx, a, rule, due()) {
		return decide.Wait{Until: decide.Latest(now, retryAt)} // the next verdict says why
	}
	var taken, mustStore bool
	a.with(func() { taken, mustStore = a.takeReservation(rule, object) })
	if taken {
		return decide.Wait{}
	} else if mustStore {
		s.writes.Go(func() { s.storeReservation(ctx, a, rule) })
	}
	return decide.Wait{On: []decide.Dependency{decide.OnPolicy(rule)}}
}

func (a *policyState) isOpenTo(rule *decide.Rule) bool {
	return a.policy.Rule == rule && a.status.Breaker.Tripped == ""
}

// check admits all the objects that are due, or trips the breaker.
func (s *Store) check(ctx context.Context, a *policyState, rule *decide.Rule, due map[types.UID]bool) (admitted bool) {
	var tripped string
	a.with(func() {
		if !a.isOpenTo(rule) {
			return
		}
		maps.DeleteFunc(due, func(uid types.UID, _ bool) bool { return a.breaker.inFlight[uid] })
		inFlight, recent := int64(len(a.breaker.inFlight)), int64(0)
		if recent, admitted = (*Window)(&a.status.Breaker.Recent).Admits(int64(len(due))+inFlight, s.config.Clock.Now(), rule.Limits); admitted {
			a.breaker.admitted = due
			return
		}
		tripped = fmt.Sprintf("%d objects are due and %d were deleted within %s, which passes the limit of %d: "+
			"the policy deletes nothing until it is edited, so correct what it matches or raise limits.maxDeletes",
			len(due), recent+inFlight, rule.Limits.Per, rule.Limits.MaxDeletes)
		a.status.Breaker.Tripped = tripped
	})
	if tripped != "" {
		s.config.Tripped(rule, tripped)
		s.writes.Go(func() { _ = s.write(ctx, a) }) // if that fails, the next pass writes it
		s.Recount(a.namespace)
	}
	return admitted
}

// takeReservation puts the object in flight if the stored status accounts for one more deletion. Otherwise the object
// waits for a write, which the caller may have to start.
func (a *policyState) takeReservation(rule *decide.Rule, object types.UID) (taken, mustStore bool) {
	switch held := &a.breaker; {
	case a.status.Breaker.Reserved-held.unstored > int64(len(held.inFlight)):
		if delete(held.admitted, object); held.inFlight == nil {
			held.inFlight = map[types.UID]bool{}
		}
		held.inFlight[object] = true
		return true, false
	case held.unstored > 0:
		return false, false
	default:
		held.unstored = max(1, min(int64(len(held.admitted)), rule.Limits.MaxDeletes/reservationParts))
		a.status.Breaker.Reserved += held.unstored
		return false, true
	}
}

func (s *Store) storeReservation(ctx context.Context, a *policyState, rule *decide.Rule) {
	err := s.write(ctx, a)
	a.with(func() {
		if err != nil {
			a.status.Breaker.Reserved -= a.breaker.unstored
			a.breaker.retryAt = s.config.Clock.Now().Add(reserveRetry)
		}
		a.breaker.unstored = 0
	})
	s.config.Scheduler.Wake(decide.OnPolicy(rule))
}

// Settle turns the object's reservation into a deletion, or hands it back if no DELETE was sent.
func (s *Store) Settle(rule *decide.Rule, object types.UID, sent bool) {
	a := s.stateOf(rule)
	if a == nil {
		return
	}
	// A check must find the object either in flight or in the window.
	a.admitting.Lock()
	defer a.admitting.Unlock()
	a.with(func() {
		if delete(a.breaker.inFlight, object); sent {
			a.status.Breaker.Reserved = max(0, a.status.Breaker.Reserved-1)
			a.status.Breaker.Recent = Window(a.status.Breaker.Recent).Add(1, s.config.Clock.Now(), cmp.Or(a.policy.Rule, rule).Limits.Per)
		}
	})
}
