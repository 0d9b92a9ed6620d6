package expiry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/uses"
)

// evaluation is one policy's look at one object.
type evaluation struct {
	*Policy
	object        *decide.Object
	budget        budget.Budget
	readNamespace bool
}

func (p *Policy) evaluate(object *decide.Object) decide.Outcome {
	e := evaluation{Policy: p, object: object, budget: budget.Budget{Checkpoint: object.Checkpoint}}
	outcome := e.run()
	if err := e.budget.Err(); err != nil && outcome.Reason != decide.EvaluationError {
		outcome = decide.Outcome{Reason: decide.EvaluationError, Detail: "matching fails: " + err.Error()}
	}
	if e.readNamespace && object.Namespace == nil {
		outcome = decide.Outcome{Reason: decide.Unknown, Detail: "its Namespace has not been seen"}
	}
	outcome.ReadNamespace = e.readNamespace
	return outcome
}

func (e *evaluation) run() decide.Outcome {
	if e.namespace != "" && e.object.Meta.Namespace != e.namespace || !e.picks(e.match) || slices.ContainsFunc(e.exclude, e.picks) {
		return decide.Outcome{Reason: decide.NotMatched}
	}
	for _, condition := range e.conditions {
		switch holds, err := valueOf[bool](e, condition); {
		case err != nil:
			return decide.Outcome{Reason: decide.EvaluationError, Detail: err.Error()}
		case !holds:
			return decide.Outcome{Reason: decide.ConditionFalse, Detail: condition.name + " is false"}
		}
	}
	if e.from() == v1alpha1.Unused {
		if use := uses.Unnamed(e.object); use != "" {
			return decide.Outcome{Reason: decide.InUse, Detail: use}
		}
	}
	outcome := e.expiry()
	if outcome.Reason == decide.NotYetDue && e.Spec.Keep != nil {
		outcome = e.grouped(outcome, e.object.Meta)
	}
	if e.anyOwner || outcome.Reason != decide.NotYetDue {
		return outcome
	}
	if kind, foreign := e.foreignOwner(); foreign {
		outcome.Reason, outcome.Detail = decide.ForeignOwner, fmt.Sprintf("it has an owner of kind %q, which allowedOwners does not list", kind)
	} else if mark := keepMark(e.object.Meta); mark != "" {
		outcome.Reason, outcome.Detail = decide.ForeignOwner, fmt.Sprintf(`it has %s, and allowedOwners does not list "*"`, mark)
	}
	return outcome
}

func (e *evaluation) picks(s selection) bool {
	holds, readNamespace := s.holds(&e.budget, e.object)
	e.readNamespace = e.readNamespace || readNamespace
	return holds
}

func (e *evaluation) expiry() decide.Outcome {
	start := e.object.Meta.CreationTimestamp.Time
	var end ending
	var err error
	if e.readsEnding(e.object.Resource) {
		end, err = finisherOf(e.object.Resource)(e.object)
	}
	switch wanted := cmp.Or(e.Spec.Expire, &v1alpha1.Expire{}).Outcome; {
	case err != nil:
	case end.outcome == "" && (end.isRun || e.from() == v1alpha1.Finished):
		return decide.Outcome{Reason: decide.NotFinished, Detail: "it has not finished"}
	case wanted != "" && wanted != end.outcome:
		return decide.Outcome{Reason: decide.ConditionFalse, Detail: fmt.Sprintf("it has %s, and the policy is for runs that have %s", end.outcome, wanted)}
	case e.at != nil:
		start, err = valueOf[time.Time](e, e.at)
		// Year 1 and the Unix epoch are what programs write for a time that was never set.
		if err == nil && start.Unix() <= 0 {
			err = fmt.Errorf("%s gives a time that is not after 1970-01-01", e.at.name)
		}
	case e.from() == v1alpha1.Finished && end.at.Unix() <= 0:
		err = errors.New("its status says that it has finished, and not when")
	case e.from() == v1alpha1.Finished:
		start = end.at
	}
	if err != nil {
		return decide.Outcome{Reason: decide.EvaluationError, Detail: err.Error()}
	}
	return decide.Outcome{Reason: decide.NotYetDue, Expiry: start.Add(e.after), LacksStatus: end.mayBeRun}
}

func (e *evaluation) foreignOwner() (kind schema.GroupKind, found bool) {
	found = !e.budget.Spend(budget.Product(len(e.object.Meta.OwnerReferences), 1+len(e.owners)), 0) || slices.ContainsFunc(e.object.Meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
		kind = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		return !slices.ContainsFunc(e.owners, func(name decide.ResourceName) bool { return name.NamesKind(kind) })
	})
	return kind, found
}
