package preview

import (
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// kyvernoRun follows one run of a policy as Kyverno would make it.
type kyvernoRun struct {
	rule    *decide.Rule
	context map[string]any
}

func newKyvernoRun(rule *decide.Rule) kyvernoRun { return kyvernoRun{rule, map[string]any{}} }

// keeps reports whether Kyverno's evaluation would spare the object. It must see each object of the run.
func (r kyvernoRun) keeps(object *decide.Object) bool {
	// Only cleanup policies have JMESPath and a context.
	if !isKyvernos(r.rule) || r.rule.HeedsExceptions {
		return false
	}
	theirs := *object
	theirs.KyvernoRun = r.context
	return r.rule.Evaluate(&theirs).Reason != decide.NotYetDue
}

// soonerThanKyverno says why Kyverno would carry out a forecast later or never. misread is the answer of keeps.
func (p *Preview) soonerThanKyverno(forecast decide.Verdict, misread bool) string {
	record := forecast.Record
	switch {
	case !forecast.Deletes():
	case forecast.Rule.Policy == nil && record.Key().Resource.IsReleases():
		return "Kyverno deletes at most the records of a release, and never its members"
	case forecast.Rule.Policy == nil:
		theirs := kyverno.TTLDeadline(record.TTL(), record.Created())
		if theirs.IsZero() {
			return fmt.Sprintf("Kyverno cannot read the TTL %q, and keeps the object", record.TTL())
		} else if theirs.After(decide.Latest(forecast.Deadline, p.config.Now)) {
			return fmt.Sprintf("Kyverno reads the TTL %q as %s", record.TTL(), theirs.UTC().Format(time.RFC3339))
		}
	case misread:
		return "Kyverno's conditions fail here, as it takes no integer for a number and keeps the first object's context for the whole run"
	case isKyvernos(forecast.Rule) && record.Key().Resource.String() == "replicasets.apps" && !p.survey.HasFilters():
		return "Kyverno's default resourceFilters keep every ReplicaSet, and its ConfigMap is not there"
	}
	return ""
}

func isKyvernos(rule *decide.Rule) bool {
	return kyverno.IsPolicies(rule.Policy.Key().Resource.GroupResource())
}
