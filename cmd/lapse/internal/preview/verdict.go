package preview

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// Verdict is one object's, as the commands print it.
type Verdict struct {
	Resource  string        `json:"resource"`
	Namespace string        `json:"namespace,omitempty"`
	Name      string        `json:"name"`
	UID       string        `json:"uid,omitempty"`
	Reason    decide.Reason `json:"reason"`
	// Deletes is set if the object goes at Deadline, or at once if that has passed.
	Deletes  bool      `json:"deletes"`
	Rule     string    `json:"rule,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	Detail   string    `json:"detail,omitempty"`
	// With is the object whose deletion takes this one along, if one does. Rule and Deadline are then that one's.
	With *Member `json:"with,omitempty"`
	// Held is set while a protection keeps an object whose time is up.
	Held *Hold `json:"held,omitempty"`
	// ProtectedUntil is the end of the object's own protection, if that has one.
	ProtectedUntil time.Time `json:"protectedUntil,omitzero"`
	// Unsure is set if the reason is Unknown only for what the user cannot read.
	Unsure bool `json:"unsure,omitempty"`
	// SoonerThanKyverno says why Kyverno would delete the object later, or never.
	SoonerThanKyverno string `json:"soonerThanKyverno,omitempty"`
	// Members go with a release, in that order and before its records. LeftBehind stays.
	Members    []Member `json:"members,omitempty"`
	LeftBehind []Member `json:"leftBehind,omitempty"`
}

// Hold is a protection at work.
type Hold struct {
	Reason decide.Reason `json:"reason"`
	Detail string        `json:"detail"`
	// Since is the deadline that the object has outlived. Until is zero if the protection has no end.
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"`
}

// ID returns that of the object.
func (v Verdict) ID() decide.ObjectID {
	return decide.ObjectID{Resource: schema.ParseGroupResource(v.Resource), Namespace: v.Namespace, Name: v.Name}
}

// Spelling names the object as the commands take it.
func (v Verdict) Spelling() string { return v.ID().Spelling() }

// Along completes a sentence about an object that goes with another. It is empty for one that does not.
func (v Verdict) Along() string {
	if v.With == nil {
		return ""
	}
	return decide.With(v.With.ID(), v.ID())
}

// When completes "it goes" for a verdict that deletes.
func (v Verdict) When(now time.Time) string {
	if v.With == nil {
		return Relative(v.Deadline, now)
	}
	return Relative(v.Deadline, now) + " " + v.Along()
}

// Keep turns the verdict into one that keeps the object.
func (v *Verdict) Keep(reason decide.Reason, detail string) {
	v.Deletes, v.Reason, v.Detail, v.With, v.SoonerThanKyverno, v.Members, v.LeftBehind = false, reason, detail, nil, "", nil, nil
}

// doubt takes back all that the verdict promises. No rule and no owner can undo what a protection without an end does.
func (v *Verdict) doubt(cause string) {
	if !v.Deletes && v.ProtectedUntil.IsZero() && (v.Reason == decide.Protected && (v.Held == nil || v.Held.Until.IsZero()) || v.Reason == decide.ProtectedNamespace || v.Reason == decide.Terminating) {
		return
	}
	detail := "when it goes cannot be known, as " + cause
	if v.Deletes {
		detail += fmt.Sprintf("; %s alone would give it until %s", v.Rule, Stamp(v.Deadline))
	} else if v.Reason != decide.NotMatched {
		detail += fmt.Sprintf("; what can be read says %s: %s", v.Reason, v.Detail)
	}
	v.Keep(decide.Unknown, detail)
	v.Deadline, v.Unsure = time.Time{}, true
}

// describe takes an object's forecast, whose reason is that of its deadline, and how it will really go.
func (p *Preview) describe(ties *decide.Ties, records []*decide.Record, ending decide.Ending) Verdict {
	id, now := ties.ID, p.config.Now
	verdict := Verdict{
		Resource: id.Resource.String(), Namespace: id.Namespace, Name: id.Name, UID: string(ties.UID),
		Reason: ending.Reason, Deletes: ending.Deletes(), Deadline: ending.Deadline.UTC(), Detail: ending.Detail,
	}
	if ending.Rule != nil {
		verdict.Rule = ending.Rule.Name
	}
	if ending.Along {
		verdict.With = new(memberOf(ending.Record.Key().ID(), ""))
		verdict.Detail = "it goes " + verdict.Along()
	} else if verdict.Deletes {
		verdict.addMembers(ending.Release, false)
	}
	if verdict.Deletes && verdict.Deadline.After(now) {
		verdict.Reason = decide.NotYetDue
	}
	if len(records) > 0 {
		verdict.ProtectedUntil = records[0].ProtectedUntil().UTC()
	}
	if deadline, _ := p.decider.Deadline(records, now); !deadline.IsZero() && !deadline.After(now) {
		if held := p.decider.Judge(records, now); held.Reason == decide.Protected || held.Reason == decide.ProtectedDependent {
			verdict.Held = &Hold{held.Reason, held.Detail, deadline.UTC(), held.Until.UTC()}
		}
	}
	return verdict
}

// qualify takes back what the verdict promises if the user cannot read all that it rests on.
func (p *Preview) qualify(verdict *Verdict, ending decide.Ending) {
	switch unread := p.survey.Unread(); {
	case !p.config.Drafts.IsEmpty(): // they are shown alone, which promises nothing anyway
	case unread != "":
		verdict.doubt(fmt.Sprintf("%s cannot be read", unread))
	case ending.Doubt != nil:
		verdict.doubt(ending.Doubt.Error())
	}
}
