// Package expiry compiles ExpiryPolicy and ClusterExpiryPolicy to a decide.Rule.
//
// It checks everything that the CRDs do, since they may be older than the program. Doubt never widens deletion: any
// mistake, in an exclusion too, refuses the whole policy.
package expiry

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/internal/body"
	"github.com/kube-lapse/lapse/decide/internal/budget"
)

const defaultPer = time.Hour

// Policy is a compiled policy. It is immutable, and knows nothing of a cluster.
type Policy struct {
	Spec      v1alpha1.PolicySpec
	namespace string

	match      selection
	exclude    []selection
	conditions []*expression
	after      time.Duration
	maxAge     time.Duration
	at         *expression
	schedule   decide.Schedule
	anyOwner   bool
	owners     decide.ResourceNames
	limits     decide.Limits
	basis      string
}

// Compile reads the spec of a policy's body. namespace is empty for a ClusterExpiryPolicy.
func Compile(b *budget.Budget, namespace string, content map[string]any) (*Policy, error) {
	p := &Policy{namespace: namespace}
	if err := cmp.Or(body.Spec(content, &p.Spec), CheckNulls(content), body.CheckSchedule(p.Spec.Schedule)); err != nil {
		return nil, err
	}
	for _, step := range []func() error{
		p.compileSelections, p.compileSchedule, func() error { return p.compileConditions(b) }, func() error { return p.compileExpire(b) },
		p.compileKeep, p.compileOwners, p.compileDeletion, p.findBasis,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Status reads the status of a policy's body.
func Status(content map[string]any) (status v1alpha1.PolicyStatus, err error) {
	err = body.Status(content, &status)
	return status, err
}

func (p *Policy) compileSelections() (err error) {
	match := p.Spec.Match
	switch {
	case len(match.Resources) == 0:
		return errors.New("match.resources is empty: name at least one")
	case p.namespace != "" && (match.Namespaces != nil || match.NamespaceSelector != nil):
		return errors.New("an ExpiryPolicy reaches only its own namespace: remove match.namespaces and match.namespaceSelector, or use a ClusterExpiryPolicy")
	}
	if p.match, err = newSelection("match", match.Resources, match.Filter); err != nil {
		return err
	}
	for i, entry := range p.Spec.Exclude {
		excluded, err := newSelection(fmt.Sprintf("exclude[%d]", i), entry.Resources, entry.Filter)
		if err != nil {
			return err
		}
		p.exclude = append(p.exclude, excluded.inAnyCase())
	}
	return nil
}

func (p *Policy) compileSchedule() (err error) {
	switch {
	case p.Spec.Schedule != "":
		p.schedule, err = parseSchedule(p.Spec.Schedule, p.Spec.TimeZone)
		return err
	case p.Spec.Expire == nil && p.Spec.Keep == nil:
		return errors.New("set expire, schedule or both, or else keep")
	case p.Spec.TimeZone != "":
		return errors.New("timeZone needs a schedule")
	default:
		return nil
	}
}

func (p *Policy) compileConditions(b *budget.Budget) error {
	for _, condition := range p.Spec.Conditions {
		compiled, err := compileCondition(b, condition)
		if err != nil {
			return err
		}
		if compiled.readsClock && p.schedule == nil {
			return fmt.Errorf("%s reads now, which needs a schedule: add one, or give the deadline in expire.at", compiled.name)
		}
		p.conditions = append(p.conditions, compiled)
	}
	return nil
}

func (p *Policy) compileExpire(b *budget.Budget) (err error) {
	switch expire := p.Spec.Expire; {
	case expire == nil:
		return nil
	case (expire.After == "") == (expire.At == "") || expire.At != "" && expire.From != "":
		return errors.New("expire: set either after, with or without from, or at")
	case !slices.Contains([]v1alpha1.Origin{"", v1alpha1.Created, v1alpha1.Finished, v1alpha1.Unused, v1alpha1.LastDeployed}, expire.From):
		return fmt.Errorf("expire.from is %q: write Created, Finished, Unused or LastDeployed", expire.From)
	case expire.Outcome != "" && expire.Outcome != v1alpha1.Succeeded && expire.Outcome != v1alpha1.Failed:
		return fmt.Errorf("expire.outcome is %q: write Succeeded or Failed", expire.Outcome)
	case expire.Outcome != "" && expire.From != v1alpha1.Finished:
		return errors.New("expire.outcome needs from: Finished")
	case expire.At != "" && expire.Max != "":
		return errors.New("expire.max needs after: no renewal moves expire.at")
	case expire.At != "":
		p.at, err = compileTimestamp(b, expire.At)
	default:
		if p.after, err = parseDuration("expire.after", expire.After); err == nil && expire.Max != "" {
			err = p.compileMax(expire)
		}
	}
	return err
}

func (p *Policy) compileMax(expire *v1alpha1.Expire) (err error) {
	switch p.maxAge, err = parseDuration("expire.max", expire.Max); {
	case err != nil:
		return err
	case p.maxAge == decide.Forever || p.maxAge == 0:
		return fmt.Errorf("expire.max is %q: give an age such as 30d, or leave it out for no cap", expire.Max)
	case p.maxAge < p.after:
		return fmt.Errorf("expire.max is %s, which is less than expire.after: it only bounds renewals, so give it %s or more", expire.Max, expire.After)
	default:
		return nil
	}
}

func (p *Policy) compileOwners() (err error) {
	isWildcard := func(text string) bool { return strings.TrimSpace(text) == "*" }
	p.anyOwner = slices.ContainsFunc(p.Spec.AllowedOwners, isWildcard)
	p.owners, err = parseResources("allowedOwners", slices.DeleteFunc(slices.Clone(p.Spec.AllowedOwners), isWildcard))
	return err
}

func (p *Policy) compileDeletion() (err error) {
	limits := cmp.Or(p.Spec.Limits, &v1alpha1.Limits{})
	if err := body.CheckPropagation("propagationPolicy", p.Spec.PropagationPolicy); err != nil {
		return err
	}
	switch grace := p.Spec.GracePeriodSeconds; {
	case grace != nil && *grace < 0 || limits.DeletesPerSecond < 0 || limits.MaxDeletes < 0:
		return errors.New("gracePeriodSeconds and limits cannot be negative")
	case limits.Per != "" && limits.MaxDeletes == 0:
		return errors.New("limits.per needs limits.maxDeletes")
	}
	p.limits = decide.Limits{Rate: int(limits.DeletesPerSecond), MaxDeletes: int64(limits.MaxDeletes)}
	if limits.MaxDeletes > 0 {
		if p.limits.Per, err = parseDuration("limits.per", cmp.Or(limits.Per, defaultPer.String())); err == nil && p.limits.Per < time.Second {
			return fmt.Errorf("limits.per is %q: give 1s or more", limits.Per)
		}
	}
	return err
}

// findBasis leaves out the fields that no evaluation reads, and the durations. One that is added to the spec stays in.
func (p *Policy) findBasis() error {
	spec, expire := p.Spec, *cmp.Or(p.Spec.Expire, &v1alpha1.Expire{})
	spec.Expire, expire.After, expire.Max, spec.Schedule, spec.TimeZone = &expire, "", "", "", ""
	spec.Limits, spec.PropagationPolicy, spec.GracePeriodSeconds, spec.SkipHooks, spec.DryRun = nil, "", nil, false, false
	encoded, err := json.Marshal(spec)
	p.basis = fmt.Sprintf("%x", sha256.Sum256(encoded))
	return err
}

func parseDuration(field, text string) (time.Duration, error) {
	duration, err := decide.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%s: %q %w", field, text, err)
	}
	return duration, nil
}
