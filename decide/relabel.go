package decide

import "time"

// relabelAge is the age past which an object is taken to have been labelled as an afterthought.
const relabelAge = time.Minute

// Following returns the record as seen by a running lapse that last knew the object as previous, nil if not at all.
//
// People label yesterday's Pod "2h" and mean two hours from now. So a new duration that makes an old object overdue
// starts a grace period, which later versions with the same label inherit.
func (g *Guards) Following(previous, record *Record, now time.Time) *Record {
	rare, traits := record.rare(), record.traits.Value()
	switch {
	case previous != nil && previous.UID() == record.UID() && previous.TTL() == record.TTL():
		rare.graceEnd = previous.rare().graceEnd
	case g.RelabelGrace > 0 && traits.ttl.kind == ttlDuration && traits.ttl.value > 0 && !traits.inherited &&
		now.Sub(record.Created()) > relabelAge && !now.Before(record.labelDeadline()):
		rare.graceEnd = now.Round(0).Add(g.RelabelGrace)
	}
	if rare.graceEnd.IsZero() {
		return record
	}
	graced := *record
	graced.extras = new(rare)
	return &graced
}
