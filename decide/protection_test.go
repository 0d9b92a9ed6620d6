package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnEndInALabelThatCannotBeReadIsNoEnd(t *testing.T) {
	for end, want := range map[string]Reason{
		"2030-01-02T030405Z": Expired, "2030-01-02t030405z": Expired,
		"": Protected, "tomorrow": Protected, "2030-01-02": Protected, "2030-01-02T30405Z": Protected, "2029-02-30T030405Z": Protected, "1970-01-01T000000Z": Protected,
	} {
		s := newSubject()
		s.object.Labels[ProtectLabel], s.object.Labels[ProtectUntilAnnotation] = "true", end
		assert.Equal(t, want, s.judge(created.Add(day)).Reason, end)
		s.object.Annotations[ProtectUntilAnnotation] = "2030-01-02T03:04:05Z"
		assert.Equal(t, want, s.judge(created.Add(day)).Reason, "%s, beside an annotation that has passed", end)
	}
}

func TestEndpointsThatSayTheirProtectionHasNoEndDoNotTakeTheirServices(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*subject)
		copied bool
	}{
		"no end of its own": {func(*subject) {}, true},
		"never":             {func(s *subject) { s.object.Labels[ProtectUntilAnnotation] = "never" }, false},
		"an unreadable end": {func(s *subject) { s.object.Annotations[ProtectUntilAnnotation] = "soon" }, false},
	} {
		s := newSubject()
		s.resource = resource("", "endpoints", "Endpoints")
		s.object.Labels[ProtectLabel], s.object.Labels["endpoints.kubernetes.io/managed-by"] = "true", "endpoint-controller"
		test.change(s)
		assert.Equal(t, test.copied, s.record().ProtectedAsCopy(), name)
	}
}

type onTheHour struct{}

func (onTheHour) Next(after time.Time) time.Time { return after.Truncate(time.Hour).Add(time.Hour) }

func TestAProtectionThatEndsBetweenTicksMovesTheDeadlineToTheNext(t *testing.T) {
	end, tick := created.Add(90*time.Minute), created.Add(2*time.Hour)
	claim := Verdict{Reason: NotYetDue, Rule: &Rule{Schedule: onTheHour{}}, Deadline: created}
	verdict, held := claim.heldBy(vetoes{{Reason: Protected, Until: end}}, end)
	assert.False(t, held)
	assert.Equal(t, tick, verdict.Deadline)
	assert.Equal(t, tick, verdict.Next)
}
