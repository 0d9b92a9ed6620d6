package preview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

// Explanation is one object's verdict with all that went into it.
type Explanation struct {
	Verdict
	// Protected is set if the object has a protection of its own, even one that has ended.
	Protected bool           `json:"protected,omitempty"`
	Rules     []RuleFinding  `json:"rules,omitempty"`
	Guards    []GuardFinding `json:"guards,omitempty"`
	// Mistakes are those in the object's own labels and annotations.
	Mistakes []string `json:"mistakes,omitempty"`
	// Changes are what would change the verdict.
	Changes []string `json:"changes,omitempty"`
	Notes   []string `json:"notes,omitempty"`

	// Unhalted is the verdict without the controller's dry run and emergency stop.
	Unhalted Verdict `json:"-"`
}

// RuleFinding is what one rule makes of an object, whatever the guards say.
type RuleFinding struct {
	Rule     string        `json:"rule"`
	Reason   decide.Reason `json:"reason"`
	Deadline time.Time     `json:"deadline,omitzero"`
	Detail   string        `json:"detail,omitempty"`
	// After is the duration that a policy counts from a renewal, if it does, and Cap the time past which none carries it.
	After *metav1.Duration `json:"after,omitempty"`
	Cap   time.Time        `json:"cap,omitzero"`
}

// GuardFinding says whether a guard keeps an object.
type GuardFinding struct {
	Guard  decide.Reason `json:"guard"`
	Keeps  bool          `json:"keeps"`
	Detail string        `json:"detail,omitempty"`
}

// inquiry is the work on one object.
type inquiry struct {
	*Preview
	key    decide.Key
	change *Change
	// given stands for the object's metadata if the controller may not read that.
	given *metav1.ObjectMeta
	// brief is set if only the forecast is wanted.
	brief bool

	meta    *metav1.ObjectMeta
	own     *decide.Record // what the object's own metadata says
	records []*decide.Record
	misread []*decide.Rule
	rules   []RuleFinding
	// stopped is the first policy that matches the object, but does not run.
	stopped *runnable
}

// gather asks each rule.
func (q *inquiry) gather(ctx context.Context) error {
	err := q.read(ctx, nil, q.config.Now, func(object *decide.Object) { q.askLabel(ctx, object) })
	for _, policy := range q.policies {
		if err == nil {
			err = q.askPolicy(ctx, policy)
		}
	}
	return err
}

// Explain reads the object.
func (p *Preview) Explain(ctx context.Context, question Question) (*Explanation, error) {
	key, err := p.key(question.Resource, question.Namespace, question.Name)
	if err != nil {
		return nil, err
	}
	q := &inquiry{Preview: p, key: key, change: question.Change, given: question.Metadata}
	if err := q.gather(ctx); err != nil {
		return nil, err
	}
	forecast := p.decider.Forecast(q.records, p.config.Now)
	if len(q.records) == 0 {
		forecast = decide.Verdict{Reason: decide.NotMatched, Record: q.own}
	}
	ties := decide.TiesOf(key.Resource, q.meta)
	ending := decide.NewEndings(p.newKin(ctx, nil), p.config.Now).Of(ties, forecast)
	e := &Explanation{Verdict: p.describe(ties, q.records, ending), Rules: q.rules, Guards: q.guards(forecast.Rule), Mistakes: decide.StrayKeys(q.meta)}
	e.Protected, e.ProtectedUntil = q.own.Protected(), q.own.ProtectedUntil().UTC()
	e.addMembers(p.survey.Release(q.own), true)
	p.noteReach(key, p.survey.Release(q.own))
	if !ending.Along {
		e.SoonerThanKyverno = p.soonerThanKyverno(forecast, slices.Contains(q.misread, forecast.Rule))
	}
	if e.Reason == decide.NotMatched {
		e.Detail = "no rule gives it a deadline"
		if q.stopped != nil {
			e.Rule, e.Reason, e.Detail = q.stopped.name, q.stopped.Stopped.Reason, q.stopped.Stopped.Detail
		}
	}
	if end := q.own.ProtectedUntil(); !end.IsZero() && !end.After(p.config.Now) {
		e.Mistakes = append(e.Mistakes, fmt.Sprintf(`its protection ended at %s, so the label protects nothing: "lapse protect" gives it a new one`, Stamp(end)))
	}
	for _, warning := range q.own.Warnings() {
		e.Mistakes = append(e.Mistakes, warning.Message)
	}
	p.qualify(&e.Verdict, ending)
	e.Unhalted = e.Verdict
	switch halt := p.config.Halt; {
	case !e.Deletes:
	case halt.Reason != "":
		e.Deletes, e.Reason, e.Detail = false, halt.Reason, halt.Detail
	case p.config.DryRun:
		e.Deletes, e.Reason, e.Detail = false, decide.DryRun, "it would be deleted without --dry-run"
	}
	e.Changes, e.Notes = q.changes(e, ending), q.remarks(ending)
	return e, nil
}

func (q *inquiry) read(ctx context.Context, rule *decide.Rule, at time.Time, visit func(*decide.Object)) error {
	amended := func(object *decide.Object) {
		if q.change != nil {
			before := object.Meta.Labels[decide.TTLLabel]
			if q.change.amend(object); before != object.Meta.Labels[decide.TTLLabel] {
				object.Meta.ManagedFields = []metav1.ManagedFieldsEntry{decide.WrittenByHand()}
			}
		}
		visit(object)
	}
	err := q.survey.One(ctx, q.key, rule, at, amended)
	if apierrors.IsForbidden(err) && q.given != nil && q.config.Live != nil { // so no rule runs on it
		if rule == nil {
			amended(&decide.Object{Resource: q.key.Resource, Meta: q.given.DeepCopy()})
		}
		return nil
	}
	return err
}

func (q *inquiry) askLabel(ctx context.Context, object *decide.Object) {
	q.meta, q.own = object.Meta, q.survey.Following(object, q.config.Guards.Record(object.Resource, object.Meta))
	if q.change != nil {
		if q.survey.Suppose(ctx, q.own); object.Resource.IsNamespaces() {
			q.survey.SupposeRenewal(q.own, q.change.RenewedInside)
		}
	}
	if object.Resource.IsReleases() && q.change != nil {
		q.survey.InspectRelease(ctx, q.own, func(record *metav1.ObjectMeta) { q.change.amend(&decide.Object{Meta: record}) })
	} else {
		q.survey.Inspect(ctx, q.own, !q.brief)
	}
	finding := RuleFinding{Rule: q.decider.Label.Name, Reason: decide.NotMatched}
	switch outside := q.config.outOfScope(q.key); {
	case !q.own.HasTTL():
		finding.Detail = "it has no label " + decide.TTLLabel
		if outside == "" && q.own.Protected() {
			q.records = append(q.records, q.own)
		}
	case outside != "":
		finding.Detail = outside
	default:
		q.records = append(q.records, q.own)
		finding = q.finding(finding.Rule, q.own)
		finding.Detail = cmp.Or(finding.Detail, fmt.Sprintf("its TTL is %q", q.own.TTL()))
		if renewed := object.Renewed(); renewed.After(q.own.Created()) {
			finding.Detail += ", and it was renewed at " + renewed.UTC().Format(time.RFC3339)
		}
	}
	q.rules = append(q.rules, finding)
}

func (q *inquiry) askPolicy(ctx context.Context, policy *runnable) (err error) {
	rule, finding := policy.Rule, RuleFinding{Rule: policy.name, Reason: decide.NotMatched}
	switch {
	case q.brief && !policy.runs():
		return nil
	case rule == nil:
		finding.Reason, finding.Detail = policy.Stopped.Reason, policy.Stopped.Detail
	case rule.Namespace != "" && rule.Namespace != q.key.Namespace():
		return nil
	case !slices.Contains(rule.Resources, q.key.Resource):
		finding.Detail = fmt.Sprintf("it does not name %s", q.key.Resource)
	default:
		if policy.runs() {
			q.relate(ctx, policy, true)
		}
		err = q.read(ctx, rule, policy.evaluatedAt(q.config.Now), func(object *decide.Object) {
			record := q.evaluate(object, rule)
			if record != nil {
				finding = q.finding(policy.name, record)
			}
			switch {
			case finding.Reason == decide.NotMatched:
				finding.Detail = "what it matches and excludes leaves the object out"
			case !policy.runs():
				finding.Reason, finding.Detail, q.stopped = policy.Stopped.Reason, policy.Stopped.Detail, cmp.Or(q.stopped, policy)
			default:
				if standing := q.survey.Describe(record, rule); standing != "" && (finding.Detail == "" || finding.Reason == decide.Retained) {
					finding.Detail = standing
				}
				if finding.Cap = rule.Cap(record).UTC(); rule.Renewable {
					finding.After = &metav1.Duration{Duration: rule.After}
				}
				if q.records = append(q.records, record); newKyvernoRun(rule).keeps(object) {
					q.misread = append(q.misread, rule)
				}
			}
		})
	}
	// A tenant hears of no cluster policy but those that match its object.
	if q.config.Live == nil || policy.namespace != "" || rule != nil && finding.Reason != decide.NotMatched {
		q.rules = append(q.rules, finding)
	}
	return err
}

// finding takes the record of one rule.
func (q *inquiry) finding(name string, record *decide.Record) RuleFinding {
	claim := q.decider.Claim(record, q.config.Now)
	if claim.Reason == decide.NotYetDue && !claim.Deadline.After(q.config.Now) {
		claim.Reason = decide.Expired
	}
	return RuleFinding{Rule: name, Reason: claim.Reason, Deadline: claim.Deadline.UTC(), Detail: claim.Detail}
}

func (q *inquiry) guards(rule *decide.Rule) (findings []GuardFinding) {
	// Each record has the object's own metadata. That of a policy has no right missing, as the policy runs.
	record := q.own
	if slices.ContainsFunc(q.records, (*decide.Record).FromPolicies) {
		record = q.records[len(q.records)-1]
	}
	vetoes := append(q.decider.Vetoes(record, rule, q.config.Now), q.config.Halt)
	guards := []decide.Reason{
		decide.Terminating, decide.Protected, decide.ProtectedNamespace, decide.ProtectedResource, decide.ForeignOwner,
		decide.ProtectedDependent, decide.InUse, decide.Forbidden, decide.Unknown, decide.Paused,
	}
	if q.key.Resource.IsReleases() {
		guards = append(guards, decide.DeleteHooks)
	}
	for _, guard := range guards {
		count := len(findings)
		for _, veto := range vetoes {
			if veto.Reason == guard {
				findings = append(findings, GuardFinding{guard, true, veto.Detail})
			}
		}
		if len(findings) == count {
			findings = append(findings, GuardFinding{Guard: guard})
		}
	}
	return findings
}
