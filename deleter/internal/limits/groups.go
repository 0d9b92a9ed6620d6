package limits

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
)

// stallAfter is how long a full group may go without a request ending before it counts as hung.
const stallAfter = time.Second

// Groups keeps one broken API group from stalling the rest. A group's requests may occupy three quarters of the
// workers, and while they hang, its other objects go back to the heap.
type Groups struct {
	clock clock.Clock
	width int

	mu      sync.Mutex
	byGroup map[string]*group
}

type group struct {
	slots       chan struct{}
	movedAt     time.Time
	pausedUntil time.Time
}

// NewGroups returns those for a pool of that many workers.
func NewGroups(clock clock.Clock, workers int) *Groups {
	return &Groups{clock: clock, width: GroupWidth(workers), byGroup: map[string]*group{}}
}

// GroupWidth returns how many requests one API group may have under way.
func GroupWidth(workers int) int { return workers - workers/4 }

// with runs use on the resource's group, under the lock.
func (l *Groups) with(resource *decide.Resource, use func(*group)) *group {
	l.mu.Lock()
	defer l.mu.Unlock()
	found := l.byGroup[resource.Group]
	if found == nil {
		found = &group{slots: make(chan struct{}, l.width)}
		l.byGroup[resource.Group] = found
	}
	use(found)
	return found
}

// OpensAt returns when the group is next worth a token. That is in the past unless it is paused or hung.
func (l *Groups) OpensAt(resource *decide.Resource) (at time.Time) {
	l.with(resource, func(group *group) {
		at = group.pausedUntil
		if now := l.clock.Now(); len(group.slots) == l.width && now.Sub(group.movedAt) >= stallAfter {
			at = decide.Latest(at, now.Add(stallAfter))
		}
	})
	return at
}

// Enter waits for a slot. It reports false if the group is paused or hangs, or ctx ends; otherwise Leave must follow.
func (l *Groups) Enter(ctx context.Context, resource *decide.Resource) bool {
	slots := l.with(resource, func(*group) {}).slots
	for !l.OpensAt(resource).After(l.clock.Now()) && ctx.Err() == nil {
		timer := l.clock.NewTimer(stallAfter / 4)
		select {
		case slots <- struct{}{}:
			timer.Stop()
			l.moved(resource)
			// The request that freed this slot may have paused the group.
			if l.OpensAt(resource).After(l.clock.Now()) {
				l.Leave(resource)
				return false
			}
			return true
		case <-timer.C():
		}
	}
	return false
}

// Leave frees the slot.
func (l *Groups) Leave(resource *decide.Resource) { <-l.moved(resource).slots }

func (l *Groups) moved(resource *decide.Resource) *group {
	return l.with(resource, func(group *group) { group.movedAt = l.clock.Now() })
}

// Pause closes the group for that long.
func (l *Groups) Pause(resource *decide.Resource, duration time.Duration) {
	l.with(resource, func(group *group) { group.pausedUntil = decide.Latest(group.pausedUntil, l.clock.Now().Add(duration)) })
}
