package review

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	// atOnce is how many namespaces are answered at the same time, each one review after another.
	atOnce = 4
	// maxWaiting is how many reviews of one namespace may be under way or waiting.
	maxWaiting = 16
	// A namespace may keep lapse answering for timeBurst, and then for timeShare of the time.
	timeShare = 0.5
	timeBurst = time.Minute
)

var errBusy = errors.New("this namespace has asked too much at once: try again in a moment")

// turns keeps one namespace's reviews from holding up those of another.
type turns struct {
	clock clock.Clock
	slots chan struct{}

	mu      sync.Mutex
	tenants map[string]*tenant
}

type tenant struct {
	waiting int // turns.mu guards it
	turn    chan struct{}
	budget  *rate.Limiter // in milliseconds
}

func newTurns(clock clock.Clock) *turns {
	return &turns{clock: clock, slots: make(chan struct{}, atOnce), tenants: map[string]*tenant{}}
}

// join returns nil if too many wait. It forgets the tenants that have paid for all their time.
func (t *turns) join(namespace string) *tenant {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.tenants, func(_ string, each *tenant) bool {
		return each.waiting == 0 && each.budget.TokensAt(t.clock.Now()) >= float64(each.budget.Burst())
	})
	if t.tenants[namespace] == nil {
		t.tenants[namespace] = &tenant{turn: make(chan struct{}, 1), budget: rate.NewLimiter(timeShare*1000, int(timeBurst.Milliseconds()))}
	}
	own := t.tenants[namespace]
	if own.waiting == maxWaiting {
		return nil
	}
	own.waiting++
	return own
}

// take runs work in the namespace's turn.
func (t *turns) take(ctx context.Context, namespace string, work func()) error {
	own := t.join(namespace)
	if own == nil {
		return errBusy
	}
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		own.waiting--
	}()
	if !enter(ctx, own.turn) {
		return errBusy
	}
	defer func() { <-own.turn }()
	debt := time.Duration(max(0, -own.budget.TokensAt(t.clock.Now())) / timeShare * float64(time.Millisecond))
	if !wake.Sleep(ctx, t.clock, debt) || !enter(ctx, t.slots) {
		return errBusy
	}
	defer func() { <-t.slots }()
	began := t.clock.Now()
	work()
	own.budget.ReserveN(t.clock.Now(), int(min(t.clock.Since(began), timeBurst).Milliseconds()))
	return nil
}

func enter(ctx context.Context, places chan struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
