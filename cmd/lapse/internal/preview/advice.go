package preview

import (
	"fmt"
	"slices"

	"github.com/kube-lapse/lapse/decide"
)

// changes says what would change the verdict.
func (q *inquiry) changes(e *Explanation, ending decide.Ending) (changes []string) {
	object := e.Spelling()
	switch {
	case e.Unsure:
		changes = append(changes, "a running controller answers for whoever may read the object, and an administrator can be answered without it")
	case e.Unhalted.Deletes && q.config.Live != nil && !e.With.isWithin(q.config.Namespace):
	case e.Unhalted.Deletes:
		if changes = append(changes, fmt.Sprintf(`"%s" puts it off`, ending.Postponement())); ending.Rule.Policy != nil {
			changes = append(changes, "an exclusion in "+e.Rule+" takes it out")
		}
	case e.Reason == decide.NotMatched && q.config.outOfScope(q.key) != "":
		changes = append(changes, "a wider scope, as "+q.config.outOfScope(q.key))
	case e.Reason == decide.NotMatched || e.Reason == decide.InvalidTTL:
		changes = append(changes, fmt.Sprintf(`"lapse ttl %s 2h" gives it a deadline`, object))
	}
	if e.Unhalted.Deletes {
		changes = append(changes, fmt.Sprintf(`"lapse protect %s" keeps it`, object))
	}
	for _, guard := range e.Guards {
		if guard.Keeps && q.key.Resource.IsReleases() && cureOfRelease(guard, object) != "" {
			changes = append(changes, cureOfRelease(guard, object))
		} else if guard.Keeps {
			changes = append(changes, q.cureOfGuard(guard.Guard, object))
		}
	}
	for _, rule := range e.Rules {
		// A member's guard takes out just the rule, and has had its cure.
		if cure := cureOfRule(rule); cure != "" && !slices.Contains(e.Guards, GuardFinding{rule.Reason, true, rule.Detail}) {
			changes = append(changes, cure)
		}
	}
	if e.Unhalted.Deletes && q.config.DryRun {
		changes = append(changes, "running lapse without --dry-run lets it go")
	}
	return slices.Compact(changes)
}

func (q *inquiry) cureOfGuard(guard decide.Reason, object string) string {
	switch guard {
	case decide.Terminating:
		_, finalizers := q.own.Deletion()
		return fmt.Sprintf("it goes once its grace period and its finalizers %q have ended, which lapse never touches", finalizers)
	case decide.Protected:
		if !q.own.Protected() {
			return fmt.Sprintf(`"lapse unprotect namespace/%s" ends its Namespace's protection, unless a --protect-selector gives that`, q.key.Namespace())
		} else if q.own.ProtectedByNever() {
			return fmt.Sprintf(`"lapse ttl %s 2h" replaces the TTL of never`, object)
		}
		return fmt.Sprintf(`"lapse unprotect %s" ends its protection, unless a --protect-selector gives that`, object)
	case decide.ProtectedNamespace:
		return "only a namespace of --protect-namespaces can be released, by taking it out of that flag"
	case decide.ProtectedResource:
		return fmt.Sprintf("taking %s out of --protect-resources releases it", q.key.Resource)
	case decide.InUse:
		return "it is released once no unfinished Pod mounts it, and no StatefulSet, Deployment or CronJob needs it"
	case decide.ForeignOwner:
		if q.own.IsHelmRecord() {
			return `"helm uninstall" removes it with its release`
		}
		return "taking its owner's kind out of --protect-owners releases it"
	case decide.ProtectedDependent:
		return "it is released once nothing that would go with it is protected"
	case decide.Forbidden:
		return fmt.Sprintf(`"lapse rbac %s | kubectl apply -f -" grants the missing rights`, q.key.Resource)
	case decide.Paused:
		return fmt.Sprintf(`"lapse resume --lapse-namespace %s" ends the emergency stop`, q.config.Own.Namespace)
	default:
		return "it is released once what is Unknown can be read"
	}
}

func cureOfRule(finding RuleFinding) string {
	cure := map[decide.Reason]string{
		decide.Inherited:       "deleting the object that it was made for takes it along, whatever %s says",
		decide.Forbidden:       `%s runs once lapse has the rights and the scope; "lapse rbac -f" prints the role for a policy`,
		decide.Suspended:       "%s applies once it is no longer suspended",
		decide.DryRun:          "%s applies once it is no longer a dry run",
		decide.LimitReached:    "%s applies again once it is edited",
		decide.NotFinished:     "%s gives it a deadline once it has finished",
		decide.InUse:           "%s gives it a deadline once it is no longer in use",
		decide.Retained:        "%s gives it a deadline once enough newer objects are in its group",
		decide.ConditionFalse:  "%s gives it a deadline once its conditions hold",
		decide.EvaluationError: "%s may give it a deadline once its expression no longer fails",
		decide.ForeignOwner:    "%s applies if its allowedOwners lists the owner's kind",
	}[finding.Reason]
	if cure == "" {
		return ""
	}
	return fmt.Sprintf(cure, finding.Rule)
}

// remarks says what may befall the object beyond its verdict.
func (q *inquiry) remarks(forecast decide.Ending) (notes []string) {
	if !forecast.Along {
		for _, owner := range q.meta.OwnerReferences {
			notes = append(notes, fmt.Sprintf("Kubernetes deletes it with its owner, the %s %s", owner.Kind, owner.Name))
		}
	}
	if !forecast.Deletes() || q.config.Live != nil && forecast.Record.Key().Namespace() != q.config.Namespace && forecast.Rule.Namespace != "" {
		return notes
	}
	if limits := forecast.Rule.Limits; limits.MaxDeletes > 0 {
		notes = append(notes, fmt.Sprintf(`%s stops if more than %d objects are due within %s: "lapse plan -A" shows whether they are`, forecast.Rule.Name, limits.MaxDeletes, limits.Per))
	}
	if uncovered := q.survey.Uncovered(); uncovered != "" && q.key.Resource.UsuallyOwns() {
		notes = append(notes, "lapse may not list these resources, so a protection on one of their objects does not keep this one: "+uncovered)
	}
	if !forecast.Deadline.After(q.config.Now) {
		notes = append(notes, "if it stays, see lapse's log and the object's Events: only its leader knows of RecreationLoop and failed attempts")
	}
	return notes
}
