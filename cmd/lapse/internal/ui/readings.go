package ui

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/lru"
)

const (
	// A reading is repeated only while a page asks for it, and then rests for restFactor times as long as it took.
	leastRest  = 2 * time.Second
	restFactor = 4
	// longPause without a request makes an answer that has rested count as outdated.
	longPause = 10 * time.Second
	// readTimeout ends one that hangs.
	readTimeout = 5 * time.Minute
	maxReadings = 32
)

// readings holds the last answer to each question that a page has asked, so that no view waits for the cluster twice.
type readings struct {
	mu    sync.Mutex
	byKey *lru.Cache
	// changes counts the user's actions. An answer from before the last is not shown as current.
	changes int64
	slow    bool // some reading has taken longer than a view should
	closed  bool
	running sync.WaitGroup
}

func newReadings() *readings {
	return &readings{byKey: lru.NewWithEvictionFunc(maxReadings, func(_ lru.Key, each any) { each.(interface{ abandon() }).abandon() })}
}

// progress is how a reading stands.
type progress struct {
	// Loading is set while there is neither an answer nor a failure, and Read counts the objects so far.
	Loading bool
	Read    int64
	// Outdated is set while the answer is from before the user's last action, or from before a long pause.
	Outdated bool
	// At is when the answer was read. It is zero if there is none.
	At time.Time
	// Err is that of the last try. An earlier answer still stands.
	Err error
}

// reading is guarded by the lock of its readings.
type reading[T any] struct {
	progress
	value   T
	changes int64 // as of the start of the last try that has ended
	nextAt  time.Time
	// These are nil unless a try is under way.
	count  *atomic.Int64
	done   chan struct{}
	cancel context.CancelFunc
}

func (r *reading[T]) abandon() {
	if r.cancel != nil {
		r.cancel()
	}
}

// outdate follows an action.
func (all *readings) outdate() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.changes++
}

// patience is how long a view waits for all its answers before it says that it is loading.
func (all *readings) patience() time.Duration {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.slow {
		return 150 * time.Millisecond
	}
	return 2 * time.Second
}

// close returns once no try is under way.
func (all *readings) close() {
	all.mu.Lock()
	all.closed = true
	all.byKey.Clear()
	all.mu.Unlock()
	all.running.Wait()
}

// get returns the last answer under the key, and has it read again if it has rested. It waits, until ctx ends at most,
// only if there is none that is current.
func get[T any](ctx context.Context, all *readings, key string, read func(context.Context, *atomic.Int64) (T, error)) (T, progress) {
	all.mu.Lock()
	defer all.mu.Unlock()
	known, _ := all.byKey.Get(key)
	r, _ := known.(*reading[T])
	if r == nil {
		r = &reading[T]{progress: progress{Loading: true}, changes: -1}
		all.byKey.Add(key, r)
	} else if r.done == nil && time.Since(r.nextAt) > longPause {
		r.changes = -1
	}
	for {
		if r.done == nil && !all.closed && (r.changes != all.changes || !time.Now().Before(r.nextAt)) {
			r.startLocked(context.WithoutCancel(ctx), all, read)
		}
		if r.changes == all.changes || r.done == nil || ctx.Err() != nil {
			break
		}
		done := r.done
		all.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		all.mu.Lock()
	}
	now := r.progress
	if now.Outdated = r.changes != all.changes; r.count != nil {
		now.Read = r.count.Load()
	}
	return r.value, now
}

// last returns the answer under the key as it is, if there is one.
func last[T any](all *readings, key string) (value T, at time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if known, found := all.byKey.Get(key); found {
		r, _ := known.(*reading[T])
		return r.value, r.At
	}
	return value, at
}

func (r *reading[T]) startLocked(ctx context.Context, all *readings, read func(context.Context, *atomic.Int64) (T, error)) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	count, began, changes := new(atomic.Int64), time.Now(), all.changes
	r.count, r.done, r.cancel = count, make(chan struct{}), cancel
	all.running.Go(func() {
		defer cancel()
		value, err := read(ctx, count)
		took := time.Since(began)
		all.mu.Lock()
		defer all.mu.Unlock()
		if r.Err, r.nextAt = err, time.Now().Add(leastRest); err == nil {
			r.value, r.At, r.nextAt = value, began, time.Now().Add(max(leastRest, restFactor*took))
			all.slow = all.slow || took > time.Second
		}
		close(r.done)
		r.Loading, r.changes, r.count, r.done, r.cancel = false, changes, nil, nil, nil
	})
}
