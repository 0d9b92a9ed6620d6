package limits

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/kube-lapse/lapse/decide"
)

// Pace is a policy's own rate limit. No worker waits for it: an object that comes too soon goes back to the heap, with
// a turn of its own so that it comes back once. The zero Pace lets everything pass.
type Pace struct {
	bucket   *rate.Limiter
	lastTurn time.Time
}

// NewPace allows a second's worth at once.
func NewPace(perSecond int) Pace {
	if perSecond == 0 {
		return Pace{}
	}
	return Pace{bucket: rate.NewLimiter(rate.Limit(perSecond), perSecond)}
}

// Take returns zero if the object may go now, and else its turn, which is the one it had if that is still ahead.
func (p *Pace) Take(now, had time.Time) (turn time.Time) {
	switch {
	case had.After(now) && p.bucket != nil:
		return had
	case p.bucket == nil || (!had.IsZero() || !p.lastTurn.After(now)) && p.bucket.AllowN(now, 1): // a newcomer takes no other's turn
		return time.Time{}
	default:
		p.lastTurn = decide.Latest(p.lastTurn, now).Add(time.Second / time.Duration(p.bucket.Burst()))
		return p.lastTurn
	}
}

// Return gives back what Take has taken.
func (p *Pace) Return(now time.Time) {
	if p.bucket != nil {
		p.bucket.AllowN(now, -1)
	}
}
