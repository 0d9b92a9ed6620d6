package share

import (
	"context"
	"time"
)

// Turn is the evaluation of one object. It belongs to one goroutine.
type Turn struct {
	share  *Share
	tenant *tenant
	ctx    context.Context

	joined, hasTurn bool
	hurries         bool
	large           place // nil unless it has that
	largeSince      time.Time
	began           time.Time // of its stretch; zero unless it has the CPU
	err             error
}

// Begin waits until the namespace may evaluate. prepared is the CPU time that it took to read the object. End must
// follow, even after an error.
func (s *Share) Begin(ctx context.Context, namespace string, prepared time.Duration) *Turn {
	t := &Turn{share: s, tenant: s.tenant(namespace), ctx: ctx}
	t.resume(prepared)
	return t
}

// Err returns that of the context, if its end has cut the evaluation short.
func (t *Turn) Err() error { return t.err }

// Hurry has the evaluation pay afterwards, and not by sleeping on the way. It is for one whose result does not keep.
func (t *Turn) Hurry() { t.hurries = true }

// Checkpoint lets others run. It is told the bytes that the evaluation has taken, or less than 0 as that of another rule begins.
func (t *Turn) Checkpoint(bytes int) error {
	switch {
	case t.err != nil:
	case bytes > largeBytes && t.large == nil:
		t.Grow()
	case bytes < 0 && t.large != nil:
		t.End()
		t.resume(0)
	case t.share.config.Clock.Since(t.began) >= stretch:
		t.run(t.yield())
	}
	return t.err
}

// Grow waits for the place of a large evaluation, unless it has that. Others wait for it in turn, so it then hurries.
func (t *Turn) Grow() {
	if t.large != nil || t.err != nil {
		return
	}
	used, wanted, clock := t.yield(), t.share.largeInNamespaces, t.share.config.Clock
	if t.tenant.name == "" {
		wanted = t.share.largeInCluster
	}
	began := clock.Now()
	if t.err = wanted.take(t.ctx); t.err == nil {
		t.large, t.largeSince = wanted, clock.Now()
		t.share.noteWait(t.tenant, t.largeSince.Sub(began))
		t.run(used)
	}
}

// Large reports whether it has that place, and for how long it has.
func (t *Turn) Large() (is bool, held time.Duration) {
	if t.large == nil {
		return false, 0
	}
	return true, t.share.config.Clock.Since(t.largeSince)
}

// Await makes way for others while wait runs, which must not take the CPU.
func (t *Turn) Await(wait func()) {
	t.pause()
	wait()
	t.resume(0)
}

// End gives back all that the evaluation has.
func (t *Turn) End() {
	if t.pause(); t.large != nil {
		<-t.large
		t.large = nil
	}
}

func (t *Turn) resume(used time.Duration) {
	if t.err != nil {
		return
	}
	t.share.join(t.tenant)
	// One that hurries does without the turn, whose holder may be asleep, or waiting for the large place.
	if t.joined = true; !t.inHaste() {
		t.err = t.tenant.turn.take(t.ctx)
		t.hasTurn = t.err == nil
	}
	t.run(used)
}

func (t *Turn) inHaste() bool { return t.hurries || t.large != nil }

// run pays for the last stretch, and begins the next.
func (t *Turn) run(used time.Duration) {
	if debt := t.share.charge(t.tenant, used); t.err == nil && debt > 0 && !t.inHaste() {
		t.err = t.share.sleep(t.ctx, t.tenant, debt+nap)
	}
	if t.err == nil {
		t.err = t.share.cpu.take(t.ctx)
	}
	if t.err == nil {
		t.began = t.share.config.Clock.Now()
	}
}

// yield ends the stretch, and returns its length.
func (t *Turn) yield() time.Duration {
	if t.began.IsZero() {
		return 0
	}
	used := t.share.config.Clock.Since(t.began)
	t.began = time.Time{}
	<-t.share.cpu
	return used
}

func (t *Turn) pause() {
	if used := t.yield(); t.joined {
		t.share.leave(t.tenant, used)
	}
	if t.hasTurn {
		<-t.tenant.turn
	}
	t.joined, t.hasTurn = false, false
}
