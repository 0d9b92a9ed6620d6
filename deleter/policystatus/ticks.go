package policystatus

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

func (s *Store) tickKey(policy types.UID) decide.Key {
	return decide.Key{Resource: s.ticks, Path: string(policy)}
}

// IsTick reports whether the key is that of a schedule, and of no object.
func (s *Store) IsTick(key decide.Key) bool { return key.Resource == s.ticks }

// Tick deals with such a key. It deletes nothing: the objects that go at a tick have that time as their own deadline.
// rescan is called for a rule that scans, and must not block.
func (s *Store) Tick(key decide.Key, rescan func(*decide.Rule)) (wait decide.Wait) {
	a, now := (*s.states.Load())[types.UID(key.Path)], s.config.Clock.Now()
	if a == nil {
		return wait
	}
	var rule *decide.Rule
	a.with(func() { rule, wait.Until = a.policy.Rule, a.nextTick })
	if wait.IsZero() || wait.Until.After(now) { // its rule has just been replaced
		return wait
	}
	if rule.Scans {
		rescan(rule) // first, so that the run does not count as ended
	}
	s.update(rule, func(a *policyState) {
		if a.policy.Rule == rule {
			a.tick, a.nextTick = now, rule.Schedule.Next(now)
		}
		wait.Until = a.nextTick
	})
	return wait
}

// OpenTick returns the first tick of the rule's policy whose run has not ended, or zero.
func (s *Store) OpenTick(rule *decide.Rule) (tick time.Time) {
	if a := s.stateOf(rule); a != nil {
		a.with(func() { tick = cmp.Or(a.status.NextRun, &metav1.Time{}).Time })
	}
	return tick
}

// endRun notes the latest tick as run. In a shared status the note says where whoever runs the policy next carries on,
// so it waits for the run's deletions, and a dry run makes none.
func (a *policyState) endRun(unfinished bool) {
	rule := a.policy.Rule
	if rule.SharesStatus && unfinished {
		return
	}
	if !rule.SharesStatus || !rule.DryRun {
		a.status.LastRun = stamp(a.tick)
	}
	a.status.NextRun, a.tick = stamp(rule.Schedule.Next(a.tick)), time.Time{}
}
