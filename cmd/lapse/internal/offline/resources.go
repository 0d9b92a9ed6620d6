// Package offline stands in for a cluster: it knows the resources of a plain one, checks files as its admission would,
// and serves the objects of files.
package offline

import (
	_ "embed" // for the table
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/manifest"
)

//go:embed resources.txt
var table string

// Resources returns Kubernetes' own that can expire, the kinds of policy, and those that the CRDs among the objects define.
func Resources(objects []*manifest.Object) (resources []*decide.Resource) {
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] != "#" {
			resources = append(resources, newResource(schema.ParseGroupResource(fields[0]), fields[1], fields[2], strings.Split(fields[3], ","), fields[4:]))
		}
	}
	for _, object := range objects {
		if object.GetKind() != "CustomResourceDefinition" {
			continue
		}
		if defined := definedBy(object.Object); defined != nil && resourceOf(resources, schema.GroupKind{Group: defined.Group, Kind: defined.Kind}) == nil {
			resources = append(resources, defined)
		}
	}
	return resources
}

func newResource(name schema.GroupResource, kind, scope string, versions, shortNames []string) *decide.Resource {
	return &decide.Resource{
		GroupVersionResource: name.WithVersion(versions[0]), Kind: kind, Aliases: append(shortNames, strings.ToLower(kind)), Versions: versions,
		Namespaced: scope == "Namespaced", Custom: !scheme.Scheme.IsGroupRegistered(name.Group),
	}
}

// definedBy returns nil for a CRD that is not complete.
func definedBy(definition map[string]any) *decide.Resource {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(definition, append([]string{"spec"}, path...)...)
		return value
	}
	var versions []string
	var hasStatus bool
	entries, _, _ := unstructured.NestedSlice(definition, "spec", "versions")
	for _, entry := range entries {
		if fields, _ := entry.(map[string]any); fields["served"] == true {
			name, _ := fields["name"].(string)
			_, has, _ := unstructured.NestedFieldNoCopy(fields, "subresources", "status")
			versions, hasStatus = append(versions, name), hasStatus || has
		}
	}
	name := schema.GroupResource{Group: text("group"), Resource: text("names", "plural")}
	if len(versions) == 0 || name.Group == "" || name.Resource == "" {
		return nil
	}
	shortNames, _, _ := unstructured.NestedStringSlice(definition, "spec", "names", "shortNames")
	resource := newResource(name, text("names", "kind"), text("scope"), versions, shortNames)
	resource.HasStatus = hasStatus
	return resource
}

// resourceOf returns nil for a kind that is not among them.
func resourceOf(resources []*decide.Resource, kind schema.GroupKind) *decide.Resource {
	i := slices.IndexFunc(resources, func(r *decide.Resource) bool { return r.Group == kind.Group && r.Kind == kind.Kind })
	if i < 0 {
		return nil
	}
	return resources[i]
}
