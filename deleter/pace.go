package deleter

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/kube-lapse/lapse/decide"
)

// pace is a policy's own rate limit. No worker waits for it: an object that comes too soon goes back to the heap, with
// a turn of its own so that it comes back once. The zero pace lets everything pass.
type pace struct {
	bucket   *rate.Limiter
	lastTurn time.Time
}

// newPace allows a second's worth at once.
func newPace(perSecond int) pace {
	if perSecond == 0 {
		return pace{}
	}
	return pace{bucket: rate.NewLimiter(rate.Limit(perSecond), perSecond)}
}

// take returns zero if the object may go now, and else its turn, which is the one it had if that is still ahead.
func (p *pace) take(now, had time.Time) (turn time.Time) {
	switch {
	case had.After(now) && p.bucket != nil:
		return had
	case p.bucket == nil || (!had.IsZero() || !p.lastTurn.After(now)) && p.bucket.AllowN(now, 1): // a newcomer takes no other's turn
		return time.Time{}
	default:
		p.lastTurn = latest(p.lastTurn, now).Add(time.Second / time.Duration(p.bucket.Burst()))
		return p.lastTurn
	}
}

// awaitTurn returns the time until which the policy's rate holds the object back, or zero.
func (d *Deleter) awaitTurn(verdict decide.Verdict, past history) (turn time.Time) {
	account := d.accounts.of(verdict.Rule)
	if account == nil || verdict.Rule.Limits.Rate == 0 {
		return turn
	}
	if past.turnUnder != verdict.Rule {
		past.turn = time.Time{}
	}
	account.with(func() { turn = account.pace.take(d.config.Clock.Now(), past.turn) })
	d.ledger.update(verdict.Record, func(history *history) { history.turn, history.turnUnder = turn, verdict.Rule })
	return turn
}
