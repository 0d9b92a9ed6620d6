// Package fresh lets the deletions of one moment share the reads that must come right before them.
package fresh

import (
	"maps"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const (
	// An answer serves for perRequest times the requests that it took, which keeps the rereading of one key near
	// 100 requests a second. maxAge bounds how long a change can go unnoticed for that.
	perRequest = 10 * time.Millisecond
	maxAge     = 3 * time.Second
)

// Worth returns the number of requests whose answer serves for that long.
func Worth(duration time.Duration) int { return int(duration / perRequest) }

// Cache is safe for concurrent use.
type Cache[K comparable, V any] struct {
	clock clock.PassiveClock

	mu      sync.Mutex
	entries map[K]*entry[V]
	purgeAt int // the number of entries at which the old ones are dropped
}

type entry[V any] struct {
	users int // guarded by the Cache's lock

	mu        sync.Mutex // held during a read
	value     V
	goodUntil time.Time
}

// New returns an empty Cache.
func New[K comparable, V any](clock clock.PassiveClock) *Cache[K, V] {
	return &Cache[K, V]{clock: clock, entries: map[K]*entry[V]{}}
}

// Get returns the answer of a read that began after the call, or a moment before. read counts its requests.
func (c *Cache[K, V]) Get(key K, read func() (value V, requests int)) V {
	return c.GetUnless(key, func(V) bool { return false }, read)
}

// GetUnless is Get for a caller that can tell an answer that is too old for it.
func (c *Cache[K, V]) GetUnless(key K, tooOld func(V) bool, read func() (value V, requests int)) V {
	asked, e := c.clock.Now(), c.use(key)
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		e.users--
	}()
	e.mu.Lock()
	defer e.mu.Unlock()
	if !asked.Before(e.goodUntil) || tooOld(e.value) {
		began := c.clock.Now()
		value, requests := read()
		e.value, e.goodUntil = value, began.Add(min(time.Duration(requests)*perRequest, maxAge))
	}
	return e.value
}

func (c *Cache[K, V]) use(key K) *entry[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.entries) > c.purgeAt {
		now := c.clock.Now()
		maps.DeleteFunc(c.entries, func(_ K, e *entry[V]) bool { return e.users == 0 && now.After(e.goodUntil) })
		c.purgeAt = 2 * len(c.entries)
	}
	if c.entries[key] == nil {
		c.entries[key] = &entry[V]{}
	}
	c.entries[key].users++
	return c.entries[key]
}

// Forget makes the next Get read.
func (c *Cache[K, V]) Forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, key)
}

// Clear is Forget for every key.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.entries)
}
