package expiry

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// selection is a compiled match or exclusion. A nil part holds for everything.
type selection struct {
	field             string
	resources         decide.ResourceNames
	names, namespaces []string
	anyCase           bool
	selector          labels.Selector // never nil
	namespaceSelector labels.Selector
}

func newSelection(field string, resources []string, filter v1alpha1.Filter) (s selection, err error) {
	s.field, s.selector = field, labels.Everything()
	if s.resources, err = parseResources(field+".resources", resources); err != nil {
		return s, err
	}
	if s.names, err = parseGlobs(field+".names", filter.Names, isNameGlob); err != nil {
		return s, err
	}
	if s.namespaces, err = parseGlobs(field+".namespaces", filter.Namespaces, isNamespaceGlob); err != nil {
		return s, err
	}
	s.namespaces = lowerCase(s.namespaces)
	if filter.Selector != nil {
		if s.selector, err = decide.ParseSelector(filter.Selector); err != nil {
			return s, fmt.Errorf("%s.selector: %w", field, err)
		}
	}
	if filter.NamespaceSelector != nil {
		if s.namespaceSelector, err = decide.ParseSelector(filter.NamespaceSelector); err != nil {
			return s, fmt.Errorf("%s.namespaceSelector: %w", field, err)
		}
	}
	return s, nil
}

// inAnyCase is for exclusions, where "Baseline-*" must not fail to keep baseline-1.
func (s selection) inAnyCase() selection {
	s.names, s.anyCase = lowerCase(s.names), true
	return s
}

func parseResources(field string, texts []string) (names decide.ResourceNames, err error) {
	for _, text := range texts {
		name, err := decide.ParseResourceName(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
		names = append(names, name)
	}
	return names, nil
}

// parseGlobs refuses what looks like a list or a regular expression, as that would silently match nothing.
func parseGlobs(field string, texts []string, valid func(string) bool) (globs []string, err error) {
	if texts != nil && len(texts) == 0 {
		return nil, fmt.Errorf("%s is empty: name at least one, or leave it out for all", field)
	}
	for _, text := range texts {
		glob := strings.TrimSpace(text)
		if !valid(glob) {
			return nil, fmt.Errorf("%s: %q is not a name: write one to an entry, with * for any text and ? for one character", field, text)
		}
		globs = append(globs, glob)
	}
	return globs, nil
}

func isNameGlob(glob string) bool { return glob != "" && !strings.ContainsAny(glob, `/\,|^$[]{}() `) }

func isNamespaceGlob(glob string) bool {
	return len(validation.IsDNS1123Label(strings.NewReplacer("*", "x", "?", "x").Replace(strings.ToLower(glob)))) == 0
}

func lowerCase(texts []string) (lower []string) {
	for _, text := range texts {
		lower = append(lower, strings.ToLower(text))
	}
	return lower
}

func matchesAny(b *budget.Budget, globs []string, name string) bool {
	return globs == nil || slices.ContainsFunc(globs, func(glob string) bool {
		if !b.Glob(glob, name) {
			return false
		}
		matched, _ := path.Match(glob, name) // parseGlobs lets no bad pattern through
		return matched
	})
}

func (s selection) needsNamespace() bool { return s.namespaces != nil || s.namespaceSelector != nil }

// holds reports whether the selection picks the object, and whether that rests on the object's Namespace.
// If it does and the Namespace is unknown, the first result means nothing.
func (s selection) holds(b *budget.Budget, object *decide.Object) (holds, readNamespace bool) {
	name, namespace := object.Meta.Name, object.Meta.Namespace
	if s.anyCase {
		name = strings.ToLower(name)
	}
	if object.Resource.IsNamespaces() {
		namespace = name
	}
	switch {
	case s.needsNamespace() && namespace == "",
		s.resources != nil && !s.resources.Include(object.Resource),
		!matchesAny(b, s.names, name), !matchesAny(b, s.namespaces, namespace), !s.selector.Matches(labels.Set(object.Meta.Labels)):
		return false, false
	case s.namespaceSelector == nil:
		return true, false
	case object.Resource.IsNamespaces():
		return s.namespaceSelector.Matches(labels.Set(object.Meta.Labels)), false
	default:
		return object.Namespace != nil && s.namespaceSelector.Matches(labels.Set(object.Namespace.Labels)), true
	}
}
