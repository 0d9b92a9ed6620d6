package deleter

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
)

// stallAfter is how long a full lane may go without a request ending before it counts as hung.
const stallAfter = time.Second

// lanes keeps one broken API group from stalling the rest. A group's requests may occupy three quarters of the
// workers, and while they hang, its other objects go back to the heap.
type lanes struct {
	clock clock.Clock
	width int

	mu      sync.Mutex
	byGroup map[string]*lane
}

type lane struct {
	slots       chan struct{}
	movedAt     time.Time
	pausedUntil time.Time
}

func newLanes(config Config) *lanes {
	return &lanes{clock: config.Clock, width: config.Workers - config.Workers/4, byGroup: map[string]*lane{}}
}

// with runs use on the resource's lane, under the lock.
func (l *lanes) with(resource *decide.Resource, use func(*lane)) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := l.byGroup[resource.Group]
	if found == nil {
		found = &lane{slots: make(chan struct{}, l.width)}
		l.byGroup[resource.Group] = found
	}
	use(found)
	return found
}

// opensAt returns when the lane is next worth a token. That is in the past unless it is paused or hung.
func (l *lanes) opensAt(resource *decide.Resource) (at time.Time) {
	l.with(resource, func(lane *lane) {
		at = lane.pausedUntil
		if now := l.clock.Now(); len(lane.slots) == l.width && now.Sub(lane.movedAt) >= stallAfter {
			at = latest(at, now.Add(stallAfter))
		}
	})
	return at
}

// enter waits for a slot. It reports false if the lane is paused or hangs, or ctx ends; otherwise leave must follow.
func (l *lanes) enter(ctx context.Context, resource *decide.Resource) bool {
	slots := l.with(resource, func(*lane) {}).slots
	for !l.opensAt(resource).After(l.clock.Now()) && ctx.Err() == nil {
		timer := l.clock.NewTimer(stallAfter / 4)
		select {
		case slots <- struct{}{}:
			timer.Stop()
			l.moved(resource)
			// The request that freed this slot may have paused the lane.
			if l.opensAt(resource).After(l.clock.Now()) {
				l.leave(resource)
				return false
			}
			return true
		case <-timer.C():
		}
	}
	return false
}

func (l *lanes) leave(resource *decide.Resource) { <-l.moved(resource).slots }

func (l *lanes) moved(resource *decide.Resource) *lane {
	return l.with(resource, func(lane *lane) { lane.movedAt = l.clock.Now() })
}

func (l *lanes) pause(resource *decide.Resource, duration time.Duration) {
	l.with(resource, func(lane *lane) { lane.pausedUntil = latest(lane.pausedUntil, l.clock.Now().Add(duration)) })
}
