package preview

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
)

// A detail is free text, and many are made of errors. So where it could name what is outside a tenant's namespace, or
// hold what a policy has read, only the parts that these patterns pick are passed on.
var (
	partPattern   = regexp.MustCompile(`^its (?:member|record) \S+ (\S+): `)
	unreadPattern = regexp.MustCompile(`cannot (?:watch|list|get) ([a-z][a-z0-9.-]*[a-z0-9])(?:[ :]|$)`)
	ownPattern    = regexp.MustCompile(`^the annotation |^its members may have renewed it|^its uses are still being read$|^its workloads are still being read$`)
)

// Discreet takes out of a verdict all that a user of the namespace alone may not learn.
func (v *Verdict) Discreet(namespace string) {
	if v.Unsure {
		v.Detail = "when it goes cannot be known for now, as lapse " + strings.TrimPrefix(discreetDetail(decide.Unknown, "", v.Detail, namespace), "lapse ")
	} else {
		v.Detail = discreetDetail(v.Reason, v.Rule, v.Detail, namespace)
	}
	if !v.With.isWithin(namespace) {
		if v.With = (&Member{}); !isOfCluster(v.Rule) && v.Rule != decide.LabelRule().Name {
			v.Rule = ""
		}
		v.Detail = "it goes " + v.Along()
	}
	if v.Held != nil {
		v.Held = new(*v.Held)
		v.Held.Detail = discreetDetail(v.Held.Reason, "", v.Held.Detail, namespace)
	}
	outside := func(member Member) bool { return member.Namespace != namespace }
	v.Members, v.LeftBehind = slices.DeleteFunc(slices.Clone(v.Members), outside), slices.DeleteFunc(slices.Clone(v.LeftBehind), outside)
}

// Discreet is that of each part.
func (e *Explanation) Discreet(namespace string) {
	e.Verdict.Discreet(namespace)
	e.Unhalted.Discreet(namespace)
	for i, finding := range e.Rules {
		e.Rules[i].Detail = discreetDetail(finding.Reason, finding.Rule, finding.Detail, namespace)
	}
	for i, finding := range e.Guards {
		if finding.Keeps {
			e.Guards[i].Detail = discreetDetail(finding.Guard, "", finding.Detail, namespace)
		}
	}
	e.Guards = slices.Compact(e.Guards)
}

func isOfCluster(rule string) bool { return strings.Count(rule, "/") == 1 }

func discreetDetail(reason decide.Reason, rule, detail, namespace string) string {
	if part := partPattern.FindStringSubmatch(detail); part != nil {
		if !strings.HasPrefix(part[1], namespace+"/") {
			return "one of its members outside this namespace keeps it"
		}
		return part[0] + discreetDetail(reason, "", detail[len(part[0]):], namespace)
	}
	switch {
	case reason == decide.EvaluationError:
		return "the policy fails on it: its status says how"
	case reason == decide.Unknown && ownPattern.MatchString(detail) && !unreadPattern.MatchString(detail):
		return detail
	case reason == decide.Unknown:
		if unread := unreadPattern.FindStringSubmatch(detail); unread != nil {
			return "lapse cannot read " + unread[1] + ", which could keep it"
		}
		return "lapse cannot read all that bears on it: its administrator can see what"
	case isOfCluster(rule) && (reason == decide.Forbidden || reason == decide.InvalidPolicy):
		return "lapse cannot run the policy on it: its administrator can see why"
	case reason == decide.ConditionFalse && strings.HasSuffix(detail, " spares it"):
		return "an exception spares it"
	case reason == decide.Retained && isOfCluster(rule):
		return "it is among the newest of its group"
	default:
		return detail
	}
}
