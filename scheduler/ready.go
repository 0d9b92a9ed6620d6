package scheduler

import (
	"time"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// freshFor is how long past its deadline a key still goes ahead of the backlog.
	freshFor = time.Second
	// backlogTurn gives the backlog every so many hand-offs, however many fresh keys wait.
	backlogTurn = 4
)

// readyQueue holds the keys that are due until the workers can take them. Fresh keys go first. Within either class the rules
// take turns, and within a rule its namespaces, so that no busy one starves another.
type readyQueue struct {
	// waiting says which keys it has. A key that is cancelled stays in its queue, and is skipped there.
	waiting        map[decide.Key]waiter
	fresh, backlog class
	handOffs       int
}

type waiter struct {
	rule *decide.Rule
	// since is the deadline or, if that is later, when it became known. Both are in Unix milliseconds.
	deadline, since int64
}

type class struct {
	rules rotation[*decide.Rule, rotation[string, []decide.Key]]
}

// add puts the key at the end of its queue. One that is queued keeps its place.
func (q *readyQueue) add(key decide.Key, w waiter, now time.Time) {
	if _, queued := q.waiting[key]; queued {
		return
	}
	if q.waiting == nil {
		q.waiting = map[decide.Key]waiter{}
	}
	if q.waiting[key] = w; w.late(now) {
		q.backlog.push(key, w.rule)
	} else {
		q.fresh.push(key, w.rule)
	}
}

func (w waiter) late(now time.Time) bool { return now.Sub(time.UnixMilli(w.deadline)) > freshFor }

// leave follows next.
func (q *readyQueue) leave(key decide.Key) waiter {
	w := q.waiting[key]
	if delete(q.waiting, key); len(q.waiting) == 0 {
		*q = readyQueue{} // a map never gives back the room that a backlog took
	}
	return w
}

// next returns the key whose turn it is, of the backlog only if that is allowed.
func (q *readyQueue) next(now time.Time, mayBeLate bool) (key decide.Key, late, ok bool) {
	if q.handOffs++; q.handOffs%backlogTurn == 0 && mayBeLate {
		if key, ok = q.pop(&q.backlog); ok {
			return key, true, true
		}
	}
	for key, ok = q.pop(&q.fresh); ok; key, ok = q.pop(&q.fresh) {
		w := q.waiting[key]
		if !w.late(now) {
			return key, false, true
		}
		q.backlog.push(key, w.rule)
	}
	if mayBeLate {
		key, ok = q.pop(&q.backlog)
	}
	return key, true, ok
}

func (c *class) push(key decide.Key, rule *decide.Rule) {
	queue := c.rules.member(rule).member(key.Namespace())
	*queue = append(*queue, key)
}

func (q *readyQueue) pop(from *class) (key decide.Key, ok bool) {
	ok = from.rules.serve(func(namespaces *rotation[string, []decide.Key]) bool {
		return namespaces.serve(func(queue *[]decide.Key) bool {
			for len(*queue) > 0 {
				first := (*queue)[0]
				(*queue)[0], *queue = decide.Key{}, (*queue)[1:]
				if _, queued := q.waiting[first]; queued {
					key = first
					return true
				}
			}
			return false
		})
	})
	return key, ok
}

// rotation has its members take turns.
type rotation[K comparable, V any] struct {
	order   []K
	members map[K]*V
}

// member adds a new one at the end.
func (r *rotation[K, V]) member(name K) *V {
	if r.members[name] == nil {
		if r.members == nil {
			r.members = map[K]*V{}
		}
		r.members[name], r.order = new(V), append(r.order, name)
	}
	return r.members[name]
}

// serve offers the turn to one member after another until one takes it. Those that do not are dropped.
func (r *rotation[K, V]) serve(takes func(*V) bool) bool {
	for len(r.order) > 0 {
		name := r.order[0]
		if r.order = r.order[1:]; takes(r.members[name]) {
			r.order = append(r.order, name)
			return true
		}
		delete(r.members, name)
	}
	return false
}
