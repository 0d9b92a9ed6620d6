package expiry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// Admissible refuses a policy that may match more than its author meant. It binds only when a policy is written, as
// the CRDs' rules do: one that is stored runs, with this as a note.
func (p *Policy) Admissible() error {
	match := p.Spec.Match
	if err := cmp.Or(checkFilled("match.selector", match.Selector), checkFilled("match.namespaceSelector", match.NamespaceSelector)); err != nil {
		return err
	}
	// An exclusion and expire.at do not count: with them, a selector that a template has lost would go unnoticed.
	narrowed := match.Selector != nil || match.NamespaceSelector != nil || narrows(match.Names) || narrows(match.Namespaces) ||
		len(p.Spec.Conditions) > 0 || p.from() == v1alpha1.Finished || p.from() == v1alpha1.Unused
	if p.namespace == "" && !narrowed && !match.All {
		return errors.New("match takes every object of its resources in the cluster: narrow it with a selector, names, namespaces or a condition, or set match.all: true")
	}
	return nil
}

func checkFilled(field string, selector *metav1.LabelSelector) error {
	switch {
	case selector == nil:
		return nil
	case selector.MatchLabels == nil && selector.MatchExpressions == nil:
		return errEmpty(field)
	case selector.MatchLabels != nil && len(selector.MatchLabels) == 0:
		return errEmpty(field + ".matchLabels")
	case selector.MatchExpressions != nil && len(selector.MatchExpressions) == 0:
		return errEmpty(field + ".matchExpressions")
	default:
		return nil
	}
}

func errEmpty(field string) error {
	return fmt.Errorf("%.400s is empty, which would match everything: fill it in, or leave it out", field)
}

// narrows reports whether there are globs, and each has more than wildcards.
func narrows(globs []string) bool {
	return len(globs) > 0 && !slices.ContainsFunc(globs, func(glob string) bool { return strings.Trim(glob, " *?") == "" })
}

// CheckNulls refuses a null among the lists and selectors in a policy's match, in its keep, or as its outcome. That is
// what a template makes of an unset value, and a client or the API server may drop it, which widens the policy.
func CheckNulls(content map[string]any) error {
	spec, _ := content["spec"].(map[string]any)
	match, _ := spec["match"].(map[string]any)
	for _, field := range []string{"names", "selector", "namespaces", "namespaceSelector"} {
		if value, present := match[field]; present {
			if err := checkNull("match."+field, value); err != nil {
				return err
			}
		}
	}
	expire, _ := spec["expire"].(map[string]any)
	if outcome, present := expire["outcome"]; present && (outcome == nil || outcome == "") {
		return errors.New("expire.outcome is empty, which would take runs of both outcomes: fill it in, or leave it out")
	} else if keep, present := spec["keep"]; present && checkNull("keep", keep) != nil {
		return errors.New("keep, or a part of it, is empty, which would keep less: fill it in, or leave it out")
	}
	return nil
}

func checkNull(field string, value any) (err error) {
	switch value := value.(type) {
	case nil:
		return errEmpty(field)
	case []any:
		for i, item := range value {
			err = cmp.Or(err, checkNull(fmt.Sprintf("%s[%d]", field, i), item))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			// The operators that take no values are written without them, and the others are refused anyway.
			if key != "values" || value[key] != nil || strings.HasSuffix(field, ".matchLabels") {
				err = cmp.Or(err, checkNull(field+"."+key, value[key]))
			}
		}
	}
	return err
}
