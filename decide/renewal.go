package decide

import "time"

// NamespaceRenewalName is that of the one NamespaceRenewal in a namespace.
const NamespaceRenewalName = "namespace"

// IsRenewals reports whether the resource's objects are NamespaceRenewals.
func (r *Resource) IsRenewals() bool { return r.is("lapse.dev", "namespacerenewals") }

// IsReviews reports whether the resource is that of ExpiryReviews, of which none is ever stored.
func (r *Resource) IsReviews() bool { return r.is("lapse.dev", "expiryreviews") }

// Cap returns the time past which no renewal carries the object's deadline under the rule, or zero.
func (r *Rule) Cap(record *Record) time.Time {
	if r.Max == 0 {
		return time.Time{}
	}
	return record.Created().Add(r.Max)
}

// renewedTo returns the expiry that a renewal gives, or zero if there is none.
func (r *Rule) renewedTo(record *Record, renewal time.Time) time.Time {
	if renewal.IsZero() {
		return renewal
	}
	return Earliest(renewal.Add(r.After), r.Cap(record))
}

// outlivesRenewals reports whether an object goes at the rule's cap even if its renewal cannot be read: whatever that
// was meant to say, it is over by then. The rule may be nil.
func (r *Rule) outlivesRenewals() bool { return r != nil && r.Max > 0 && r.KeepNewest == 0 }

// renew moves a result of the record, which is not yet shared, by the object's own renewal.
func (r *Record) renew(held *result) {
	if held.deadline == 0 || !held.rule.Renewable {
		return
	}
	renewed := held.rule.renewedTo(r, r.rare().renewed)
	if r.traits.Value().unreadableRenewal != "" {
		renewed = held.rule.Cap(r)
	}
	if !renewed.IsZero() {
		held.deadline = max(held.deadline, ceilMillis(renewed))
	}
}

// RenewableInside reports whether the verdict is on a Namespace, and its members can move the deadline.
func (v Verdict) RenewableInside() bool {
	return v.Rule != nil && v.Rule.Max > 0 && v.Record.resource().IsNamespaces()
}

// renewInside moves the deadline of a Namespace by its members' renewal.
func (d *Decider) renewInside(claim Verdict) Verdict {
	if claim.RenewableInside() && !claim.Deadline.IsZero() {
		renewal, _ := d.Lookup.RenewedInside(claim.Record) // a doubt matters once it is due
		claim.Deadline = Latest(claim.Deadline, claim.Rule.tickAfter(claim.Rule.renewedTo(claim.Record, renewal)))
	}
	return claim
}

// withinCaps keeps the time that a change gives an overdue object from being a way past a cap: whoever may renew could
// otherwise take the renewal off and put it on again, for ever. An object that has only now come under the rule keeps all
// of that time. moved is record itself, or a copy from countFrom.
func (s Sighting) withinCaps(record, moved *Record) *Record {
	if moved == record {
		return record
	}
	for plain, each := record.results, moved.results; each != nil; plain, each = plain.next, each.next {
		before := s.Previous.resultBefore(each.rule)
		had := before != nil && before.deadline != 0
		if each.rule.Max == 0 || !had && (s.Previous != nil || !s.Remembered.Capped) {
			continue
		}
		limit, earlier := max(plain.deadline, millis(each.rule.Cap(record))), int64(0)
		if had && before.rule.Schedule != nil {
			earlier = before.deadline - 1 // so that it comes to the same tick
		} else if had {
			earlier = before.deadline
		}
		if each.deadline > max(limit, earlier) {
			each.deadline, moved.extras.capped = max(limit, earlier), earlier <= limit
			if earlier > limit && moved.results.next == nil { // the time is still that which an earlier change gave
				moved.extras.changed = s.Previous.rare().changed
			}
		}
	}
	return moved
}
