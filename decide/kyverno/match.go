package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

type blockSpec struct {
	Any []entrySpec `json:"any"`
	All []entrySpec `json:"all"`
}

type entrySpec struct {
	Resources    resourcesSpec    `json:"resources"`
	Subjects     []rbacv1.Subject `json:"subjects"`
	Roles        []string         `json:"roles"`
	ClusterRoles []string         `json:"clusterRoles"`
}

type resourcesSpec struct {
	Kinds             []string              `json:"kinds"`
	Name              string                `json:"name"`
	Names             []string              `json:"names"`
	Namespaces        []string              `json:"namespaces"`
	Annotations       map[string]string     `json:"annotations"`
	Selector          *metav1.LabelSelector `json:"selector"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	Operations        []string              `json:"operations"`
}

// block is a compiled match or exclude.
type block struct {
	entries []entry
	all     bool
}

type entry struct {
	resourcesSpec
	excludes                    bool
	kinds                       []kindSelector
	selector, namespaceSelector *selector
}

func (c *common) compileBlock(field string, spec blockSpec) (b block, err error) {
	specs := slices.Concat(spec.Any, spec.All)
	b.all = len(spec.All) > 0
	switch {
	case len(specs) == 0 && field == "exclude":
		return b, errors.New("exclude is empty, which spares every object: remove it")
	case b.all && len(spec.Any) > 0:
		return b, fmt.Errorf("%s has both any and all: keep one", field)
	}
	kinds := 0
	for i, spec := range specs {
		kinds += len(spec.Resources.Kinds)
		compiled, err := c.compileEntry(spec, field == "exclude")
		if err != nil {
			return b, fmt.Errorf("%s, entry %d: %w", field, i+1, err)
		}
		b.entries = append(b.entries, compiled)
	}
	return b, cmp.Or(checkLength(field, len(specs)), checkNames(field, kinds))
}

func (c *common) compileEntry(spec entrySpec, excludes bool) (e entry, err error) {
	e = entry{resourcesSpec: spec.Resources, excludes: excludes}
	for _, text := range e.Kinds {
		e.kinds = append(e.kinds, parseKind(text))
	}
	switch {
	case len(spec.Subjects)+len(spec.Roles)+len(spec.ClusterRoles) > 0:
		return e, errors.New("subjects, roles and clusterRoles describe a request, and a cleanup has none: remove them")
	case e.Selector != nil && len(e.Selector.MatchLabels)+len(e.Selector.MatchExpressions) == 0:
		return e, errors.New("selector is empty: fill it in or remove it")
	case e.Name != "" && len(e.Names) > 0:
		c.inadmissible = errors.New("name and names cannot be combined: keep names")
	case c.namespace != "" && len(e.Namespaces) > 0:
		c.inadmissible = errors.New("a CleanupPolicy reaches only its own namespace: remove namespaces, or use a ClusterCleanupPolicy")
	}
	if e.selector, err = compileSelector(e.Selector); err != nil {
		return e, fmt.Errorf("selector: %w", err)
	}
	if e.namespaceSelector, err = compileSelector(e.NamespaceSelector); err != nil {
		return e, fmt.Errorf("namespaceSelector: %w", err)
	} else if e.namespaceSelector != nil {
		if c.namespaceParts.AddSelector(e.namespaceSelector.exact); len(e.namespaceSelector.globs) > 0 {
			c.namespaceParts.AddRead("labels", "")
		}
	}
	return e, nil
}

func (b block) holds(l *look) bool {
	return slices.ContainsFunc(b.entries, func(e entry) bool { return e.holds(l) != b.all }) != b.all
}

func (e entry) holds(l *look) bool {
	resource, meta := l.object.Resource, l.object.Meta
	namespace := meta.Namespace
	if resource.IsNamespaces() {
		namespace = meta.Name
	}
	switch {
	case e.isEmpty(),
		len(e.kinds) > 0 && !slices.ContainsFunc(e.kinds, func(k kindSelector) bool { return e.picks(k, resource) }),
		e.Name != "" && !value.GlobWithin(l.budget, e.Name, meta.Name),
		len(e.Names) > 0 && !value.AnyGlob(l.budget, e.Names, meta.Name),
		len(e.Namespaces) > 0 && !value.AnyGlob(l.budget, e.Namespaces, namespace),
		!fitAll(l.budget, e.Annotations, meta.Annotations),
		e.selector != nil && !e.selector.matches(l.budget, meta.Labels):
		return false
	case e.namespaceSelector == nil:
		return true
	default:
		// Kyverno skips the selector for a Namespace. In an exclusion that spares them all, and so it does here.
		return e.excludes && resource.IsNamespaces() || e.namespaceSelector.matches(l.budget, l.namespaceLabels())
	}
}

func (e entry) picks(kind kindSelector, resource *decide.Resource) bool {
	return kind.selects(resource) || e.excludes && kind.mayMean(resource)
}

func (e entry) isEmpty() bool {
	return len(e.Kinds)+len(e.Name)+len(e.Names)+len(e.Namespaces)+len(e.Annotations)+len(e.Operations) == 0 && e.selector == nil && e.namespaceSelector == nil
}

// labelSelector returns requirements that hold for every object that the block does.
func (b block) labelSelector() labels.Selector {
	var selectors []labels.Selector
	for _, e := range b.entries {
		selectors = append(selectors, cmp.Or(e.selector, &selector{exact: labels.Everything()}).exact)
	}
	if !b.all {
		return decide.CommonSelector(selectors)
	}
	joined := labels.NewSelector()
	for _, each := range selectors {
		requirements, _ := each.Requirements()
		joined = joined.Add(requirements...)
	}
	return joined
}

// namespaces returns the only ones in which the block can hold, or nil if they are not all known by name.
func (b block) namespaces() (names []string) {
	for _, e := range b.entries {
		switch known := len(e.Namespaces) > 0 && !strings.ContainsAny(strings.Join(e.Namespaces, ""), value.Wildcards); {
		case known && b.all:
			return e.Namespaces
		case known:
			names = append(names, e.Namespaces...)
		case !b.all:
			return nil
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// names is format.names.
func (b block) names(resource *decide.Resource) (names []string) {
	for _, e := range b.entries {
		own := e.Names
		if e.Name != "" {
			own = []string{e.Name}
		}
		switch {
		case len(e.kinds) > 0 && !slices.ContainsFunc(e.kinds, func(k kindSelector) bool { return e.picks(k, resource) }):
		case len(own) > 0 && b.all:
			return own
		case len(own) > 0:
			names = append(names, own...)
		case !b.all:
			return nil
		}
	}
	return names
}

// selector is a label selector with globs in matchLabels.
type selector struct {
	exact labels.Selector
	globs map[string]string
}

func compileSelector(spec *metav1.LabelSelector) (s *selector, err error) {
	if spec == nil {
		return nil, nil
	}
	s, exact := &selector{globs: maps.Clone(spec.MatchLabels)}, spec.DeepCopy()
	maps.DeleteFunc(exact.MatchLabels, func(key, text string) bool { return strings.ContainsAny(key+text, value.Wildcards) })
	maps.DeleteFunc(s.globs, func(key, text string) bool { return !strings.ContainsAny(key+text, value.Wildcards) })
	s.exact, err = decide.ParseSelector(exact)
	return s, err
}

func (s *selector) matches(b *budget.Budget, present map[string]string) bool {
	return s.exact.Matches(labels.Set(present)) && fitAll(b, s.globs, present)
}

// fitAll reports whether each pair of globs fits some pair that is present.
func fitAll(b *budget.Budget, globs, present map[string]string) bool {
	for keyGlob, textGlob := range globs {
		fits := false
		if !b.Spend(len(present), 0) {
			return false
		}
		for key, text := range present {
			fits = fits || value.GlobWithin(b, keyGlob, key) && value.GlobWithin(b, textGlob, text)
		}
		if !fits {
			return false
		}
	}
	return true
}
