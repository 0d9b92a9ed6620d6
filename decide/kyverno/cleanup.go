package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/body"
)

// cleanupSpec is that of CleanupPolicy and ClusterCleanupPolicy.
type cleanupSpec struct {
	commonSpec
	Match      blockSpec      `json:"match"`
	Exclude    *blockSpec     `json:"exclude"`
	Context    []contextSpec  `json:"context"`
	Conditions conditionsSpec `json:"conditions"`
}

type cleanup struct {
	namespaced     bool
	match, exclude block
	context        []*contextEntry
	all, any       []*condition
}

func compileCleanup(c *common, content map[string]any) (*cleanup, commonSpec, error) {
	var spec cleanupSpec
	p := &cleanup{namespaced: c.namespace != ""}
	err := body.Spec(content, &spec)
	if err == nil {
		err = p.compile(c, spec)
	}
	return p, spec.commonSpec, err
}

func (p *cleanup) compile(c *common, spec cleanupSpec) (err error) {
	if p.match, err = c.compileBlock("match", spec.Match); err != nil {
		return err
	}
	c.selector, c.namespaces = p.match.labelSelector(), p.match.namespaces()
	if spec.Exclude != nil {
		if p.exclude, err = c.compileBlock("exclude", *spec.Exclude); err != nil {
			return err
		}
		for _, excluded := range spec.Exclude.Any {
			if slices.ContainsFunc(spec.Match.Any, func(matched entrySpec) bool { return reflect.DeepEqual(matched, excluded) }) {
				c.inadmissible = errors.New("an entry is the same in match and exclude: remove it from one of them")
			}
		}
	}
	c.inadmissible = cmp.Or(c.inadmissible, checkStandardSchedule(spec.Schedule))
	if p.context, err = c.compileContext(spec.Context); err != nil {
		return err
	}
	if p.all, err = c.compileConditions("all", spec.Conditions.All, p.context); err != nil {
		return err
	}
	if p.any, err = c.compileConditions("any", spec.Conditions.Any, p.context); err != nil {
		return err
	}
	return c.checkFixedLookups(p.context)
}

func (p *cleanup) resolve(b *binding, served []*decide.Resource) error {
	for _, e := range p.match.entries {
		for _, kind := range e.kinds {
			switch resource, err := kind.resolve(served); {
			case err != nil:
				return fmt.Errorf("match: %w", err)
			case p.namespaced && !resource.Namespaced:
				return fmt.Errorf("match: %s is cluster-scoped, and a CleanupPolicy reaches only its own namespace: use a ClusterCleanupPolicy", resource.Kind)
			case !kind.selects(resource):
				b.skip("the kind %q matches nothing in Kyverno (write %s)", kind.text, resource.Kind)
			case kind.version == "*":
				b.add(resource, resource.Version)
			default:
				b.add(resource, kind.version)
			}
		}
	}
	return nil
}

func (p *cleanup) names(resource *decide.Resource) []string { return p.match.names(resource) }

func (p *cleanup) evaluate(l *look) (decide.Outcome, error) {
	if !p.match.holds(l) || p.exclude.holds(l) {
		return decide.Outcome{Reason: decide.NotMatched}, nil
	}
	variables := &variables{look: l, entries: p.context, loaded: l.object.KyvernoRun}
	for _, each := range p.all {
		if holds, err := each.holds(variables); !holds {
			return decide.Outcome{Reason: decide.ConditionFalse, Detail: each.name + " is false"}, err
		}
	}
	for _, each := range p.any {
		if holds, err := each.holds(variables); holds || err != nil {
			return applies(), err
		}
	}
	if len(p.any) > 0 {
		return decide.Outcome{Reason: decide.ConditionFalse, Detail: "each of conditions.any is false"}, nil
	}
	return applies(), nil
}
