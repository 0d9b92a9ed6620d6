// Package rules compiles policies and binds them to a cluster, for the controller and the commands alike. It knows
// nothing of flags.
package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers"
)

// Name returns that of a policy's rule.
func Name(policy *decide.Document) string {
	return policy.Key().Resource.Kind + "/" + policy.Key().Path
}

// Compiled is one generation of a policy, with its exceptions. It is immutable.
type Compiled struct {
	Document *decide.Document
	// Policy is nil if it does not compile, and Invalid then says why.
	Policy     *policy.Policy
	Invalid    error
	exceptions []*decide.Document
	bytes      int
}

// Compile takes those of the exceptions that name the policy. If known, which may be nil, is the same, it returns that.
func Compile(compiler policy.Compiler, document *decide.Document, exceptions []*decide.Document, known *Compiled) *Compiled {
	if known.isOf(document, exceptions) {
		return known
	}
	c := &Compiled{Document: document, exceptions: kyverno.ExceptionsTo(document, exceptions)}
	if c.Policy, c.Invalid = compiler.Compile(document.Body, c.exceptions); c.Invalid == nil {
		c.bytes = c.Policy.Bytes
	}
	return c
}

func (c *Compiled) isOf(document *decide.Document, exceptions []*decide.Document) bool {
	return c != nil && document.SamePolicy(c.Document) && slices.EqualFunc(kyverno.ExceptionsTo(document, exceptions), c.exceptions, (*decide.Document).SamePolicy)
}

// Binder holds the settings that bear on every policy.
type Binder struct {
	Scope  decide.Scope
	Guards decide.Guards
	// MaxDeletes and MaxDeletesPer are the breaker of the policies that set none. 0 leaves them without.
	MaxDeletes    int64
	MaxDeletesPer time.Duration
}

// Binding is what becomes of a policy in a cluster.
type Binding struct {
	// Rule is what the policy does or, if it is suspended or lacks a right, would do. It lacks only Since.
	Rule *decide.Rule
	// Stopped is why it does not run, if it does not.
	Stopped decide.Veto
	// Stored is its status.
	Stored v1alpha1.PolicyStatus
	// wantsMore is set if the cluster lacks a resource or a right that the policy could use.
	wantsMore bool
	// needs is where it could use a right that the whole cluster does not grant.
	needs []decide.Target
}

// Bind holds a version of a compiled policy against the cluster.
func (b Binder) Bind(document *decide.Document, compiled *Compiled, view informers.View) (bound Binding) {
	stop := func(reason decide.Reason, err error) Binding {
		if bound.Stopped.Reason == "" {
			bound.Stopped = decide.Veto{Reason: reason, Detail: err.Error()}
		}
		return bound
	}
	var unreadable error
	switch bound.Stored, unreadable = policy.Status(document); {
	case unreadable != nil || compiled.Invalid != nil:
		return stop(decide.InvalidPolicy, cmp.Or(unreadable, compiled.Invalid))
	case document.Meta.DeletionTimestamp != nil:
		return stop(decide.Terminating, errors.New("the policy is being deleted"))
	case compiled.Policy.Suspended:
		stop(decide.Suspended, errors.New("the policy is suspended"))
	}
	rule, err := compiled.Policy.Rule(view.Resources)
	if err != nil {
		bound.wantsMore = errors.Is(err, decide.ErrNotServed)
		return stop(decide.InvalidPolicy, err)
	} else if err := b.Scope.Admit(rule); err != nil {
		return stop(decide.Forbidden, err)
	}
	if missing := b.Scope.MissingRights(rule, rule.Verbs, view.Granted); missing != nil {
		bound.wantsMore = true
		stop(decide.Forbidden, fmt.Errorf("lapse cannot %s: grant that %s", missing, missing.Advice()))
	} else if unread := rule.MissingReads(view.Granted); unread != "" {
		bound.wantsMore = true
		stop(decide.Forbidden, errors.New(unread))
	} else if b.fitReads(rule, view) {
		bound.wantsMore = true
	}
	if !compiled.Policy.Suspended {
		bound.needs = b.needs(compiled.Policy, rule, view)
	}
	bound.wantsMore = bound.wantsMore || len(rule.Notes) > 0 || len(bound.needs) > 0 // with notes, it may have passed over a kind
	rule.Notes = append(rule.Notes, b.Guards.Notes(rule, compiled.Policy.Namespaces())...)
	if rule.Name, rule.Policy, bound.Rule = Name(document), document, rule; rule.Limits.MaxDeletes == 0 && b.MaxDeletes > 0 {
		rule.Limits.MaxDeletes, rule.Limits.Per = b.MaxDeletes, b.MaxDeletesPer
	}
	return bound
}

// fitReads has a rule scan where lapse may not watch, and reports whether there is such a place.
func (b Binder) fitReads(rule *decide.Rule, view informers.View) (unwatched bool) {
	rule.ListsByName = map[decide.Area]bool{}
	for _, where := range b.Scope.AreasOf(rule) {
		granted := view.Granted(decide.Target{Area: where})
		if unwatched = unwatched || !granted.Has(decide.VerbsToRead); !granted.Has(decide.List) {
			rule.ListsByName[where] = true
		}
	}
	rule.Scans = rule.Scans || unwatched
	return unwatched
}

// needs returns where a Role, or a right by name, could give the policy what it lacks in the whole cluster.
func (b Binder) needs(compiled *policy.Policy, rule *decide.Rule, view informers.View) (targets []decide.Target) {
	everywhere := func(resource *decide.Resource) decide.Verbs {
		return view.Granted(decide.Target{Area: resource.Everywhere()})
	}
	for _, where := range b.Scope.AreasOf(rule) {
		if where.Namespace != "" && !everywhere(where.Resource).Has(rule.Verbs|decide.Watch) {
			targets = append(targets, decide.Target{Area: where})
		}
		for _, name := range rule.Names[where.Resource] {
			if !view.Granted(decide.Target{Area: where}).Has(rule.Verbs & rule.VerbsByName(where.Resource)) {
				targets = append(targets, decide.Target{Area: where, Name: name})
			}
		}
	}
	// The controller simply tries a lookup, but the commands go by the rights that it publishes.
	for _, reach := range compiled.Reach() {
		i := slices.IndexFunc(view.Resources, func(r *decide.Resource) bool { return r.Namespaced && r.GroupResource() == reach.GroupResource })
		if rule.Namespace != "" && i >= 0 && !everywhere(view.Resources[i]).Has(decide.VerbsNamed([]string{reach.Verb})) {
			targets = append(targets, decide.Target{Area: view.Resources[i].In(rule.Namespace)})
		}
	}
	return targets
}
