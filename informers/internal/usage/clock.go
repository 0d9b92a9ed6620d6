package usage

import (
	"maps"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/clocks"
)

// A use can come and go while lapse is not watching. So an outage restarts a clock if it is as long as the rule's
// duration, or longOutage. A shorter one pauses the clock, unless it is too short to matter: a deadline that moves is
// warned of again.
const (
	longOutage       = 10 * time.Minute
	briefOutage      = 2 * time.Minute
	briefOutageShare = 100
	// maxStored keeps the clocks within a ConfigMap's megabyte.
	maxStored = 75_000
)

// parkedClock is one that no candidate has: the last process has stored it, or its policy has changed.
type parkedClock struct {
	since    int64
	observed time.Time
}

// bridge returns the start of a clock after an outage that has ended at that time.
func bridge(since int64, outage, after time.Duration, end time.Time) int64 {
	switch {
	case outage <= 0 || outage < min(after/briefOutageShare, briefOutage):
		return since
	case outage >= min(after, longOutage):
		return clocks.Seconds(end)
	default:
		return min(clocks.Seconds(time.Unix(since, 0).Add(outage)), clocks.Seconds(end))
	}
}

// review starts or stops the candidate's clock, and reports whether it did. The lock is held.
func (t *Tracker) review(c *candidate, now time.Time) bool {
	before := c.since
	if t.index.Uses(c.key) {
		c.since, c.wasUsed = 0, true
		delete(t.parked, c.id)
	} else if c.since == 0 && t.known {
		c.since, c.watchedSince = clocks.Seconds(now), now.UnixMilli()
		t.adopt(c)
	}
	return c.since != before
}

// adopt gives a candidate its parked clock.
func (t *Tracker) adopt(c *candidate) {
	seen := time.UnixMilli(c.watchedSince)
	earlier, has := t.parked[c.id]
	switch delete(t.parked, c.id); {
	case !has:
	case c.wasUsed || earlier.since > c.since:
		c.since = max(c.since, earlier.since)
	default:
		c.since = bridge(earlier.since, seen.Sub(earlier.observed), c.rule.After, seen)
	}
}

// Resume follows the first reading of all holders, with the zero time, and the end of each outage, with its start.
func (t *Tracker) Resume(blindSince time.Time) {
	t.edit(func(now time.Time) (changed []decide.Key) {
		first := !t.known
		t.known = true
		t.each(func(c *candidate) {
			before := c.since
			if !first && c.since != 0 {
				c.since, c.watchedSince = max(c.since, bridge(c.since, now.Sub(blindSince), c.rule.After, now)), now.UnixMilli()
			}
			if t.review(c, now); first || c.since != before {
				changed = append(changed, c.key)
			}
		})
		return changed
	})
}

// stop follows the end of the watches. The candidates leave with their rules.
func (t *Tracker) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.known = false
	observed := t.Holders.SeenUntil()
	t.each(func(c *candidate) {
		if c.since != 0 {
			t.parked[c.id], c.since = parkedClock{c.since, observed}, 0
		}
	})
}

// Restore takes the clocks that a leader has stored.
func (t *Tracker) Restore(stored clocks.Table) {
	t.edit(func(now time.Time) (changed []decide.Key) {
		for _, entry := range stored.Entries {
			if t.parked[entry.ID].observed.Before(stored.Observed) {
				t.parked[entry.ID] = parkedClock{entry.At, stored.Observed}
			}
		}
		t.dropOutdated(now)
		t.each(func(c *candidate) {
			if before := c.since; before != 0 {
				if t.adopt(c); c.since != before {
					changed = append(changed, c.key)
				}
			} else if t.known {
				delete(t.parked, c.id)
			}
		})
		return changed
	})
}

func (t *Tracker) dropOutdated(now time.Time) {
	maps.DeleteFunc(t.parked, func(_ clocks.ID, clock parkedClock) bool { return now.Sub(clock.observed) >= longOutage })
}

// Table returns the clocks to store: the oldest, if there are too many. It is the zero Table while they are not known.
func (t *Tracker) Table() (table clocks.Table) {
	// This comes first, so that the clocks take in all that it vouches for.
	observed := t.Holders.SeenUntil()
	t.mu.Lock()
	if t.known && !observed.IsZero() {
		table.Observed = observed
		t.each(func(c *candidate) {
			if c.since != 0 {
				table.Entries = append(table.Entries, clocks.Entry{ID: c.id, At: c.since})
			}
		})
		t.dropOutdated(t.config.Now())
	}
	t.mu.Unlock()
	table.Sort()
	table.Entries, table.Partial = table.Entries[:min(len(table.Entries), maxStored)], len(table.Entries) > maxStored
	return table
}
