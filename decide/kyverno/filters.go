package kyverno

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// Filters are the resourceFilters of Kyverno's ConfigMap. The zero value keeps nothing.
type Filters []filter

type filter struct {
	text            string
	kind            kindSelector
	namespace, name string
}

var filterPattern = regexp.MustCompile(`\[([^\[\]]*)\]`)

// ParseFilters reads entries such as [Kind,namespace,name]. A part that is left out or empty covers everything.
func ParseFilters(text string) (filters Filters) {
	for _, found := range filterPattern.FindAllStringSubmatch(text, -1) {
		parts := append(strings.Split(found[1], ","), "", "")
		for i := range parts {
			if parts[i] = strings.Trim(parts[i], " \t\r\n\"'"); parts[i] == "" && i > 0 {
				parts[i] = "*"
			}
		}
		filters = append(filters, filter{found[0], parseKind(parts[0]), parts[1], parts[2]})
	}
	return filters
}

// Veto applies the filters to an object that a rule makes due. The TTL label heeds only those that name a namespace.
func (filters Filters) Veto(rule *decide.Rule, key decide.Key) decide.Veto {
	namespace, name := key.Namespace(), key.Name()
	if key.Resource.IsNamespaces() {
		namespace = name
	}
	for _, f := range filters {
		reason := decide.ProtectedResource
		if f.kind.kind == "*" && f.namespace != "*" {
			reason = decide.ProtectedNamespace
		}
		if (rule.Filters == decide.AllFilters || reason == decide.ProtectedNamespace) && value.Glob(f.namespace, namespace) && value.Glob(f.name, name) && f.covers(key.Resource) {
			return decide.Veto{Reason: reason, Detail: fmt.Sprintf("Kyverno's resourceFilters have %.200q", f.text), On: decide.OnFilters}
		}
	}
	return decide.Veto{}
}

// covers takes a filter with no subresource as it is meant. Kyverno heeds only those whose subresource fits the kind.
func (f filter) covers(resource *decide.Resource) bool {
	kind := f.kind
	if value.Glob(kind.subresource, resource.Kind) {
		kind.subresource = ""
	}
	return kind.selects(resource)
}
