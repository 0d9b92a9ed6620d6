package engine

import (
	"sync"

	"github.com/kube-lapse/lapse/decide"
)

// listener turns what the informers see into deadlines. It is the hot path.
type listener struct {
	*Engine
	// Several watches can see one object, and the deadline that is set last must be the one that was worked out last.
	mu sync.Mutex
}

func (l *listener) Changed(key decide.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scheduler.Set(key, l.deleter.Deadline(key))
}

func (l *listener) Sweep() {
	l.scheduler.Sweep(func(key decide.Key) bool { return !l.status.IsTick(key) && l.deleter.Deadline(key).IsZero() })
}

// ClockCorrected has the schedules start over, since ticks and scans went by the wrong clock.
func (l *listener) ClockCorrected() { l.status.StartOver() }
