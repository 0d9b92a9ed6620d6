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
// to be judged again at the time returned.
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
	if err := d.reserve(ctx, account, rule); err != nil {
		retryAt = d.config.Clock.Now().Add(reserveRetry)
		account.with(func() { account.breaker.retryAt = retryAt })
		return false, retryAt
	}
	account.with(func() {
		delete(account.breaker.admitted, uid)
		if account.breaker.inFlight == nil {
			account.breaker.inFlight = map[types.UID]bool{}
		}
		account.breaker.inFlight[uid] = true
	})
	return true, retryAt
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
		_ = d.writeStatus(ctx, account) // if that fails, the next pass writes it
		d.accounts.touch()
	}
	return admitted
}

// reserve makes sure that the stored status accounts for one more deletion than are in flight.
func (d *Deleter) reserve(ctx context.Context, account *account, rule *decide.Rule) error {
	var more int64
	account.with(func() {
		if account.status.Breaker.Reserved <= int64(len(account.breaker.inFlight)) {
			more = max(1, min(int64(len(account.breaker.admitted)), rule.Limits.MaxDeletes/reservationParts))
			account.status.Breaker.Reserved += more
		}
	})
	if more == 0 {
		return nil
	}
	err := d.writeStatus(ctx, account)
	if err != nil {
		account.with(func() { account.status.Breaker.Reserved -= more })
	}
	return err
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
