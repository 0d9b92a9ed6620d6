package deleter

import (
	"sync"

	"k8s.io/client-go/util/workqueue"

	"github.com/kube-lapse/lapse/decide"
)

// intake is the workers' queue. It counts the keys of the backlog that have been handed on and have no token yet. They may occupy a quarter of
// the workers, so that a fresh deadline finds one that is not asleep.
type intake struct {
	freed chan struct{}

	mu   sync.Mutex
	due  workqueue.TypedInterface[decide.Key]
	late map[decide.Key]bool
}

func newIntake() *intake {
	return &intake{freed: make(chan struct{}, 1), due: workqueue.NewTyped[decide.Key](), late: map[decide.Key]bool{}}
}

func (i *intake) queue() workqueue.TypedInterface[decide.Key] {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.due
}

// reopen replaces a queue that has been shut down and drained.
func (i *intake) reopen() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.due = workqueue.NewTyped[decide.Key]()
}

func (i *intake) isLate(key decide.Key) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.late[key]
}

func (i *intake) done(key decide.Key) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.late[key] {
		delete(i.late, key)
		i.free()
	}
}

func (i *intake) free() {
	select {
	case i.freed <- struct{}{}:
	default:
	}
}

// Room reports whether the workers can take a key now, and whether it may be one of the backlog.
func (d *Deleter) Room() (some, forLate bool) {
	d.intake.mu.Lock()
	defer d.intake.mu.Unlock()
	some = d.intake.due.Len() < d.config.Workers
	return some, some && len(d.intake.late) < max(1, d.config.Workers/4)
}

// Freed is sent to when Room may have a better answer.
func (d *Deleter) Freed() <-chan struct{} { return d.intake.freed }

// Take hands a due key to the workers. late says that it is one of the backlog.
func (d *Deleter) Take(key decide.Key, late bool) {
	d.intake.mu.Lock()
	defer d.intake.mu.Unlock()
	if late {
		d.intake.late[key] = true
	}
	d.intake.due.Add(key)
	d.config.Metrics.QueueDepth.Set(float64(d.intake.due.Len()))
}
