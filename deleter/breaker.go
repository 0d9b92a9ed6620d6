package deleter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/deleter/notify"
)

const (
	// windowSteps is how finely status remembers the window. A deletion counts for at most one step too long.
	windowSteps = 60
	// A reservation covers at most this part of the limit, which is what a crash can count too much.
	reservationParts = 10
	// reserveRetry is how long a policy waits after failing to write a reservation.
	reserveRetry = 5 * time.Second
)

// breaker is the part of limits.maxDeletes that lives in memory. Before any DELETE, status holds a reservation for
// it, so the count there is never too low, however the process ends.
type breaker struct {
	admitted map[types.UID]bool // due objects that passed a check together
	// inFlight holds the objects that have a reserved deletion in hand. status.Breaker.Reserved counts them too.
	inFlight map[types.UID]bool
	// unstored is the part of status.Breaker.Reserved whose write is under way, and waiting has the objects that need it.
	unstored int64
	waiting  map[decide.Key]bool
	retryAt  time.Time
}

// TakenOver implements decide.Breakers.
func (d *Deleter) TakenOver(rule *decide.Rule) bool {
	account := d.accounts.of(rule)
	return account != nil && account.term == d.config.Term()
}

// Tripped implements decide.Breakers.
func (d *Deleter) Tripped(rule *decide.Rule) (tripped bool) {
	if account := d.accounts.of(rule); account != nil {
		account.with(func() { tripped = account.status.Breaker.Tripped != "" })
	}
	return tripped
}

// admit reports whether the rule's breaker lets the object go, and settle must then follow. Otherwise the object is
// to be judged again at the time returned. It never waits for the API server, so that one policy's status holds up no
// worker.
func (d *Deleter) admit(ctx context.Context, verdict decide.Verdict) (admitted bool, retryAt time.Time) {
	rule, uid, account := verdict.Rule, verdict.Record.UID(), d.accounts.of(verdict.Rule)
	if account == nil {
		return false, retryAt
	}
	account.admitting.Lock()
	defer account.admitting.Unlock()
	var open, checked bool
	account.with(func() {
		open, checked, retryAt = account.isOpenTo(rule), account.breaker.admitted[uid], account.breaker.retryAt
	})
	if !open || retryAt.After(d.config.Clock.Now()) || !checked && !d.check(ctx, account, verdict) {
		return false, retryAt
	}
	var more int64
	account.with(func() { admitted, more = account.takeReservation(verdict) })
	if admitted {
		return true, retryAt
	}
	d.returnTurn(account, verdict)
	if more > 0 {
		d.accounts.writers.Go(func() { d.storeReservation(ctx, account) })
	}
	return false, d.config.Clock.Now().Add(statusTimeout + reserveRetry) // the end of the write brings it back sooner
}

func (a *account) isOpenTo(rule *decide.Rule) bool {
	return a.policy.Rule == rule && a.status.Breaker.Tripped == ""
}

// check admits all the objects that are due under the verdict's rule, or trips the breaker.
func (d *Deleter) check(ctx context.Context, account *account, verdict decide.Verdict) (admitted bool) {
	rule, now := verdict.Rule, d.config.Clock.Now()
	due := map[types.UID]bool{verdict.Record.UID(): true}
	for record := range d.config.Reader.Matches(rule) {
		// The ledger is read before the verdict, because it forgets an object only after that has gone.
		if record.DueUnder(rule, now) && !d.ledger.wasSent(record) {
			if other := d.judge(record.Key()); other.Rule == rule && (other.Deletes() || other.Reason == decide.Unknown || other.Reason.Halts()) {
				due[record.UID()] = true
			}
		}
	}
	var tripped string
	account.with(func() {
		if !account.isOpenTo(rule) {
			return
		}
		maps.DeleteFunc(due, func(uid types.UID, _ bool) bool { return account.breaker.inFlight[uid] })
		recent := account.recentDeletions(now) + int64(len(account.breaker.inFlight))
		if admitted = int64(len(due))+recent <= rule.Limits.MaxDeletes; admitted {
			account.breaker.admitted = due
			return
		}
		tripped = fmt.Sprintf("%d objects are due and %d were deleted within %s, which passes the limit of %d: "+
			"the policy deletes nothing until it is edited, so correct what it matches or raise limits.maxDeletes",
			len(due), recent, rule.Limits.Per, rule.Limits.MaxDeletes)
		account.status.Breaker.Tripped = tripped
	})
	if tripped != "" {
		d.Warn(rule.Policy, decide.Warning{Reason: decide.LimitReached, Message: tripped})
		d.notify(notify.Tripped, decide.Verdict{Record: rule.Policy, Rule: rule, Detail: tripped})
		d.accounts.writers.Go(func() { _ = d.writeStatus(ctx, account) }) // if that fails, the next pass writes it
		d.accounts.touch()
	}
	return admitted
}

// takeReservation puts the object in flight if the stored status accounts for one more deletion. Otherwise the object
// waits for a write, which the caller must start if more is above 0.
func (a *account) takeReservation(verdict decide.Verdict) (taken bool, more int64) {
	b, uid := &a.breaker, verdict.Record.UID()
	if b.inFlight == nil {
		b.inFlight, b.waiting = map[types.UID]bool{}, map[decide.Key]bool{}
	}
	if a.status.Breaker.Reserved-b.unstored > int64(len(b.inFlight)) {
		delete(b.admitted, uid)
		b.inFlight[uid] = true
		return true, 0
	}
	if b.waiting[verdict.Record.Key()] = true; b.unstored > 0 {
		return false, 0
	}
	b.unstored = max(1, min(int64(len(b.admitted)), verdict.Rule.Limits.MaxDeletes/reservationParts))
	a.status.Breaker.Reserved += b.unstored
	return false, b.unstored
}

// storeReservation writes the status, and then has the objects that wait for it judged again.
func (d *Deleter) storeReservation(ctx context.Context, a *account) {
	err := d.writeStatus(ctx, a)
	now := d.config.Clock.Now()
	var waiting map[decide.Key]bool
	a.with(func() {
		if err != nil {
			a.status.Breaker.Reserved -= a.breaker.unstored
			a.breaker.retryAt = now.Add(reserveRetry)
		}
		waiting, a.breaker.waiting, a.breaker.unstored = a.breaker.waiting, map[decide.Key]bool{}, 0
	})
	for key := range waiting {
		d.config.Scheduler.NoLaterThan(key, now)
	}
}

// returnTurn gives back what an object that must wait has taken of its policy's rate, and keeps its place.
func (d *Deleter) returnTurn(a *account, verdict decide.Verdict) {
	if verdict.Rule.Limits.Rate == 0 {
		return
	}
	now := d.config.Clock.Now()
	a.with(func() {
		if a.pace.bucket != nil {
			a.pace.bucket.AllowN(now, -1)
		}
	})
	d.ledger.update(verdict.Record, func(history *history) { history.turn, history.turnUnder = now, verdict.Rule })
}

// settle turns the object's reservation into a deletion, or hands it back if no DELETE was sent.
func (d *Deleter) settle(verdict decide.Verdict, sent bool) {
	account := d.accounts.of(verdict.Rule)
	if account == nil {
		return
	}
	// A check must find the object either in flight or in the window.
	account.admitting.Lock()
	defer account.admitting.Unlock()
	account.with(func() {
		delete(account.breaker.inFlight, verdict.Record.UID())
		if sent {
			account.status.Breaker.Reserved = max(0, account.status.Breaker.Reserved-1)
			account.recordDeletions(1, d.config.Clock.Now())
		}
	})
}

func (a *account) recordDeletions(count int64, now time.Time) {
	recent := a.status.Breaker.Recent
	switch last := len(recent) - 1; {
	case count == 0:
	case last >= 0 && !recent[last].Until.Time.Before(now):
		recent[last].Count += count
	default:
		step := time.Second
		if a.policy.Rule != nil {
			step = max(step, (a.policy.Rule.Limits.Per / windowSteps).Truncate(time.Second))
		}
		a.status.Breaker.Recent = append(a.status.Breaker.Recent, v1alpha1.Deletions{Until: *stamp(now.Add(step)), Count: count})
	}
}

// recentDeletions also drops those that have left the window. The account's rule must have one.
func (a *account) recentDeletions(now time.Time) (count int64) {
	a.status.Breaker.Recent = slices.DeleteFunc(a.status.Breaker.Recent, func(step v1alpha1.Deletions) bool {
		return now.Sub(step.Until.Time) > a.policy.Rule.Limits.Per
	})
	for _, step := range a.status.Breaker.Recent {
		count += step.Count
	}
	return count
}
