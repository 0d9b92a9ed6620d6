package decide

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func wrote(manager string, at time.Time, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{Manager: manager, Time: new(metav1.NewTime(at)), FieldsV1: metav1.NewFieldsV1(fields)}
}

func ownsLabel(key string) string { return fmt.Sprintf(`{"f:metadata":{"f:labels":{"f:%s":{}}}}`, key) }

const ownsRenewal = `{"f:metadata":{"f:annotations":{"f:` + RenewedAtAnnotation + `":{}}}}`

func (s *subject) follow(seen Sighting, record *Record) *Record {
	s.guards.RelabelGrace = time.Minute
	seen.ManagedFields = func() []metav1.ManagedFieldsEntry { return s.object.ManagedFields }
	return s.guards.Following(seen, record)
}

func (s *subject) renew(at time.Time) {
	if delete(s.object.Annotations, RenewedAtAnnotation); !at.IsZero() {
		s.object.Annotations[RenewedAtAnnotation] = at.Format(time.RFC3339)
	}
}

func TestADurationThatAChangeMakesOverdueCountsFromThatChange(t *testing.T) {
	now := created.Add(day)
	for name, test := range map[string]struct {
		before, after               string
		renewedBefore, renewedAfter time.Time
		want                        time.Time
	}{
		"shortened":                {before: "1w", after: "2h", want: now.Add(2 * time.Hour)},
		"corrected":                {before: "2", after: "2h", want: now.Add(2 * time.Hour)},
		"no longer never":          {before: "never", after: "2h", want: now.Add(2 * time.Hour)},
		"shorter than the grace":   {before: "1w", after: "5s", want: now.Add(time.Minute)},
		"a renewal that vanishes":  {before: "2h", after: "2h", renewedBefore: now.Add(week), want: now.Add(2 * time.Hour)},
		"a renewal that goes back": {before: "2h", after: "2h", renewedBefore: now.Add(week), renewedAfter: created.Add(time.Hour), want: now.Add(2 * time.Hour)},
		"unchanged":                {before: "2h", after: "2h", want: created.Add(2 * time.Hour)},
		"zero":                     {before: "1w", after: "0", want: created},
		"zero with a unit":         {before: "1w", after: "0s", want: created},
		"a past instant":           {before: "1w", after: "2020-01-01", want: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)},
		"not yet overdue":          {before: "1w", after: "2d", want: created.Add(2 * day)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject()
			s.object.Labels[TTLLabel] = test.before
			s.renew(test.renewedBefore)
			previous := s.record()
			s.object.Labels[TTLLabel] = test.after
			s.renew(test.renewedAfter)
			record := s.follow(Sighting{Previous: previous, Now: now}, s.record())
			assert.Equal(t, test.want, s.deadline(record).UTC())
			assert.Equal(t, !test.want.Equal(s.deadline(s.record())), len(record.Warnings()) == 1)
		})
	}
}

func TestAnObjectThatIsFirstSeenOverdueGoesByWhatIsKnownOfItsPast(t *testing.T) {
	now, written := created.Add(day), created.Add(day-10*time.Minute)
	fromCreation, fromWrite, fromNow := created.Add(time.Hour), written.Add(time.Hour+time.Second), now.Add(time.Hour)
	pinned := Mark{TTL: "1h", Changed: now.Add(-30 * time.Minute).UnixMilli()}
	for name, test := range map[string]struct {
		entry  metav1.ManagedFieldsEntry
		beside bool // the entry of a creation with the label
		seen   Sighting
		want   time.Time
	}{
		"labelled at its creation":           {entry: wrote("helm", created, ownsLabel(TTLLabel)), want: fromCreation},
		"labelled before it was due":         {entry: wrote("helm", created.Add(time.Minute), ownsLabel(TTLLabel)), want: fromCreation},
		"labelled late":                      {entry: wrote("kubectl-label", written, ownsLabel(TTLLabel)), want: fromWrite},
		"labelled within this second":        {entry: wrote("kubectl-label", now, ownsLabel(TTLLabel)), want: fromNow},
		"its renewal was written late":       {entry: wrote("kubectl-rollout", written, ownsRenewal), want: fromWrite},
		"replaced":                           {entry: wrote("kubectl-replace", written, `{"f:data":{}}`), want: fromWrite},
		"busy":                               {entry: wrote("operator", written, ownsLabel("other")), beside: true, want: fromCreation},
		"added by a webhook":                 {entry: wrote("operator", written, ownsLabel("other")), want: fromWrite},
		"only its template is":               {entry: wrote("operator", written, `{"f:spec":{"f:template":`+ownsLabel(TTLLabel)+`}}`), beside: true, want: fromCreation},
		"our command's renewal is lost":      {entry: wrote(CommandManager, created, ownsLabel(TTLLabel)), want: fromNow},
		"a stored renewal is lost":           {entry: wrote("helm", created, ownsLabel(TTLLabel)), seen: Sighting{Remembered: Mark{TTL: "1h", Renewed: now.UnixMilli()}}, want: fromNow},
		"a stored change, and busy":          {entry: wrote("helm", written, ownsLabel(TTLLabel)), seen: Sighting{Remembered: pinned}, want: now.Add(30 * time.Minute)},
		"a stored change, and labelled anew": {entry: wrote("helm", written, ownsLabel(TTLLabel)), seen: Sighting{Remembered: pinned, Live: true}, want: fromNow},
		"a stored change of another label": {
			entry: wrote("helm", written, ownsLabel(TTLLabel)), seen: Sighting{Remembered: Mark{TTL: "2h", Changed: pinned.Changed}}, want: fromWrite,
		},
		"labelled again after a stored change ran out": {
			entry: wrote("helm", written, ownsLabel(TTLLabel)), seen: Sighting{Remembered: Mark{TTL: "1h", Changed: created.Add(2 * time.Hour).UnixMilli()}}, want: fromWrite,
		},
		"no managedFields": {want: fromNow},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject()
			if test.seen.Now = now; test.entry.Time != nil {
				s.object.ManagedFields = []metav1.ManagedFieldsEntry{test.entry}
			}
			if test.beside {
				s.object.ManagedFields = append(s.object.ManagedFields, wrote("helm", created, ownsLabel(TTLLabel)))
			}
			assert.Equal(t, test.want, s.deadline(s.follow(test.seen, s.record())).UTC())
		})
	}
}

func TestABusyObjectKeepsTheDeadlineOfItsChange(t *testing.T) {
	s, now := newSubject(), created.Add(day)
	first := s.follow(Sighting{Live: true, Now: now}, s.record())
	later := now.Add(2 * time.Hour)
	s.object.ManagedFields = []metav1.ManagedFieldsEntry{wrote("operator", later, ownsLabel(TTLLabel))}
	second := s.follow(Sighting{Previous: first, Now: later}, s.record())
	assert.Equal(t, now.Add(time.Hour), s.deadline(second).UTC())
	require.Equal(t, first.Warnings(), second.Warnings(), "so it is warned of once")
	assert.Equal(t, Mark{TTL: "1h", Changed: now.UnixMilli()}, second.Mark())

	s.object.UID = "another"
	assert.Equal(t, later.Add(time.Hour), s.deadline(s.follow(Sighting{Previous: second, Now: later}, s.record())).UTC(), "a new object inherits nothing")
}

func TestAPolicysDurationCountsFromAChangeToTheObjectAndNotFromItsOwnArrival(t *testing.T) {
	now := created.Add(day)
	s := newSubject()
	evaluate := func(policyMade time.Time) *Record {
		policy := NewDocument(s.resource, &metav1.ObjectMeta{UID: "policy", CreationTimestamp: metav1.NewTime(policyMade)}, nil)
		return s.guards.Evaluate(&Object{Resource: s.resource, Meta: &s.object}, []*Rule{{
			Policy: policy, After: time.Hour, Selector: labels.Set{"class": "doomed"}.AsSelector(),
			Evaluate: func(o *Object) Outcome {
				return Outcome{Reason: NotYetDue, Expiry: Latest(created, o.Renewed()).Add(time.Hour)}
			},
		}})
	}
	s.renew(now)
	renewed := evaluate(created)
	s.renew(time.Time{})
	assert.Equal(t, now.Add(time.Hour), s.deadline(s.follow(Sighting{Previous: renewed, Now: now}, evaluate(created))).UTC())

	s.object.ManagedFields = []metav1.ManagedFieldsEntry{wrote("kubectl-label", now.Add(-time.Minute-time.Second), ownsLabel("class"))}
	assert.Equal(t, now.Add(59*time.Minute), s.deadline(s.follow(Sighting{Now: now}, evaluate(created))).UTC())
	assert.Equal(t, created.Add(time.Hour), s.deadline(s.follow(Sighting{Now: now}, evaluate(now))).UTC())
	assert.Equal(t, created.Add(time.Hour), s.deadline(s.follow(Sighting{Previous: evaluate(created), Now: now}, evaluate(created))).UTC(), "it is merely busy")
}

func TestALabelThatMakesAPolicysConditionTrueIsAChangeAndItsStatusIsNot(t *testing.T) {
	s, now, holds := newSubject(), created.Add(day), false
	rule := &Rule{
		Policy: NewDocument(s.resource, &metav1.ObjectMeta{UID: "policy"}, nil), After: time.Hour, Selector: labels.Everything(),
		Evaluate: func(*Object) Outcome {
			return map[bool]Outcome{true: {Reason: NotYetDue, Expiry: created.Add(time.Hour)}, false: {Reason: ConditionFalse}}[holds]
		},
	}
	evaluate := func() *Record {
		return s.guards.Evaluate(&Object{Resource: s.resource, Meta: &s.object}, []*Rule{rule})
	}
	previous := evaluate()
	holds = true
	assert.Equal(t, created.Add(time.Hour), s.deadline(s.follow(Sighting{Previous: previous, Live: true, Now: now}, evaluate())).UTC())
	s.object.Labels["stage"] = "preview"
	assert.Equal(t, now.Add(time.Hour), s.deadline(s.follow(Sighting{Previous: previous, Live: true, Now: now}, evaluate())).UTC())
	assert.Equal(t, now.Add(time.Hour), s.deadline(s.follow(Sighting{Live: true, Now: now}, evaluate())).UTC(), "an exclusion has ended")
	rule.Basis = "same"
	rule = new(*rule)
	assert.Equal(t, now.Add(time.Hour), s.deadline(s.follow(Sighting{Previous: previous, Live: true, Now: now}, evaluate())).UTC(), "an edit has come between")
}

func TestTheTTLOfAnOrphanedReplicaSetCountsFromWhenItLostItsDeployment(t *testing.T) {
	s, now := newSubject(), created.Add(day)
	s.resource = resource("apps", "replicasets", "ReplicaSet")
	orphaned := s.record()
	s.ownedBy("apps/v1", "Deployment", true)
	assert.Equal(t, now.Add(time.Hour), s.deadline(s.follow(Sighting{Previous: s.record(), Now: now}, orphaned)).UTC())
}
