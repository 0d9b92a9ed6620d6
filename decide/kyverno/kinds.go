package kyverno

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// kindSelector is an entry of kinds: [[group/]version/]Kind[/subresource]. Each part is a glob.
type kindSelector struct {
	text                              string
	group, version, kind, subresource string
}

var versionPattern = regexp.MustCompile(`^(\*|v\d((alpha|beta)\d)?)$`)

// parseKind never fails: what it cannot read selects nothing.
func parseKind(text string) kindSelector {
	parts := strings.Split(text, "/")
	parts = append(parts[:len(parts)-1], strings.Split(parts[len(parts)-1], ".")...)
	switch startsWithVersion := versionPattern.MatchString(parts[0]); {
	case len(parts) == 2 && parts[0] == "*" && parts[1] == strings.ToLower(parts[1]), len(parts) <= 2 && (len(parts) == 1 || !startsWithVersion):
		parts = append([]string{"*", "*"}, parts...)
	case len(parts) <= 3 && startsWithVersion:
		parts = append([]string{"*"}, parts...)
	case len(parts) > 4:
		return kindSelector{text: text}
	}
	parts = append(parts, "")
	return kindSelector{text, parts[0], parts[1], parts[2], parts[3]}
}

// selects ignores the version, since every version serves the same objects.
func (k kindSelector) selects(resource *decide.Resource) bool {
	return k.subresource == "" && value.Glob(k.group, resource.Group) && value.Glob(k.kind, resource.Kind)
}

// mayMean is selects for exclusions, where "pod", "pods", "apps/Deployment" and "Pod/*" must not fail to keep.
func (k kindSelector) mayMean(resource *decide.Resource) bool {
	names := func(text string) bool {
		text = strings.ToLower(strings.TrimSpace(text))
		return value.Glob(text, strings.ToLower(resource.Kind)) || text == resource.Resource
	}
	name, err := decide.ParseResourceName(k.text)
	switch {
	case err == nil && name.Names(resource):
		return true
	case k.subresource == "" || k.subresource == "*":
		return value.Glob(k.group, resource.Group) && names(k.kind)
	default:
		return strings.EqualFold(k.subresource, resource.Kind)
	}
}

// resolve finds the one resource that Kyverno lists for an entry of match. That may be none that it ever matches.
func (k kindSelector) resolve(served []*decide.Resource) (*decide.Resource, error) {
	group := k.group
	if group == "*" && k.version != "*" {
		group = "" // v1/Kind is the core group's
	}
	found := decide.Named(served, func(r *decide.Resource) bool {
		return (r.Kind == k.kind || strings.ToLower(r.Kind) == k.kind) && (group == "*" || group == r.Group) &&
			(k.version == "*" || slices.Contains(r.Versions, k.version))
	})
	if core := slices.IndexFunc(found, func(r *decide.Resource) bool { return r.Group == "" }); core >= 0 {
		return found[core], nil
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf(`%w kind %.100q that can be listed and deleted: write Kind or group/version/Kind as in "kubectl api-resources", with no wildcard`, decide.ErrNotServed, k.text)
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("the kind %q is ambiguous: write %s/%s or %s/%[3]s", k.text, found[0].GroupVersion(), found[0].Kind, found[1].GroupVersion())
	}
}
