package state

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

// endKey is that of the mark of a protection whose end is past the site's cap: Renewed is that end, and Changed when
// lapse first saw it.
func endKey(uid types.UID) string { return markKey(uid) + "!" }

// renewalKey is that of the mark of a Namespace that its members have renewed.
func renewalKey(uid types.UID) string { return markKey(uid) + "#" }

// CapEnd is decide.Guards.CapEnd. Lost state only makes a protection last longer.
func (m *Memory) CapEnd(uid types.UID, end time.Time) time.Time {
	longest, key, now := m.config.Guards.MaxProtection, endKey(uid), m.config.Clock.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	known, had := m.marks[key]
	if had && known.Renewed == end.UnixMilli() {
		return decide.Earliest(end, time.UnixMilli(known.Changed).Add(longest))
	}
	since := now.Add(time.Second - 1).Truncate(time.Second)
	if !end.After(since.Add(longest)) {
		m.dropLocked(key)
		return end
	}
	m.marks[key] = seenMark{decide.Mark{Renewed: end.UnixMilli(), Changed: since.UnixMilli()}, now}
	m.config.Changed()
	return since.Add(longest)
}

// ForgetEnd is for an object that has lost its protection: the next one counts anew.
func (m *Memory) ForgetEnd(uid types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropLocked(endKey(uid))
}

// Renewal returns the latest time to which the members of a Namespace have been seen to renew it, or zero.
func (m *Memory) Renewal(namespace types.UID) time.Time {
	if renewed := m.mark(renewalKey(namespace)).Renewed; renewed != 0 {
		return time.UnixMilli(renewed)
	}
	return time.Time{}
}

// NoteRenewal never moves that back: those who can write a renewal may not be allowed to delete the Namespace.
func (m *Memory) NoteRenewal(namespace types.UID, at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if key := renewalKey(namespace); at.UnixMilli() > m.marks[key].Renewed {
		m.marks[key] = seenMark{decide.Mark{Renewed: at.UnixMilli()}, m.config.Clock.Now()}
		m.config.Changed()
	}
}
