package decide

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ErrNotServed marks the errors that another set of resources could cure. It begins their text.
var ErrNotServed = errors.New("the cluster serves no")

// Resource is a type of object that the API server serves. It is immutable, and keys compare it by address.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Aliases    []string // the singular and the short names
	Versions   []string // all that are served, the preferred one too
	Namespaced bool
	Custom     bool // not one of Kubernetes' own groups
	HasStatus  bool // as a subresource

	storedIn *Resource // nil but for Helm's releases
}

// String spells the resource as RBAC and kubectl do: "pods", "jobs.batch".
func (r *Resource) String() string { return r.GroupResource().String() }

// IsNamespaces reports whether the resource's objects are Namespaces.
func (r *Resource) IsNamespaces() bool { return r.is("", "namespaces") }

// IsDefinitions reports whether the resource's objects are CustomResourceDefinitions.
func (r *Resource) IsDefinitions() bool {
	return r.is("apiextensions.k8s.io", "customresourcedefinitions")
}

// DeletesNamespace reports whether deleting one of the resource's objects deletes the Namespace of that name.
func (r *Resource) DeletesNamespace() bool {
	return r.IsNamespaces() || r.is("project.openshift.io", "projects")
}

// UsuallyOwns reports whether the resource's objects commonly take others along.
func (r *Resource) UsuallyOwns() bool {
	return r.Custom || r.DeletesNamespace() || r.Group == "apps" || r.Group == "batch" || r.IsPods() || r.is("", "replicationcontrollers")
}

// IsPods reports whether the resource's objects are Pods.
func (r *Resource) IsPods() bool { return r.is("", "pods") }

// IsSecrets reports whether the resource's objects are Secrets.
func (r *Resource) IsSecrets() bool { return r.is("", "secrets") }

// IsClaims reports whether the resource's objects are PersistentVolumeClaims.
func (r *Resource) IsClaims() bool { return r.is("", "persistentvolumeclaims") }

// IsEvents reports whether the resource's objects are Events, which the API server itself expires.
func (r *Resource) IsEvents() bool { return r.is("", "events") }

func (r *Resource) is(group, plural string) bool { return r.Group == group && r.Resource == plural }

// InheritsLabels reports whether such an object's labels are always those that Kubernetes copies from another.
func (r *Resource) InheritsLabels(hasController bool) bool {
	return r.is("", "endpoints") ||
		hasController && (r.is("discovery.k8s.io", "endpointslices") || r.is("apps", "controllerrevisions") || r.is("apps", "replicasets"))
}

// ResourceName is a resource as people type it for kubectl: Job, job, jobs, jobs.batch or jobs.v1.batch, in any case.
// Without a group it names the resources of that name in every group.
type ResourceName struct {
	name, qualifier string
}

// ParseResourceName checks the spelling of a resource name. It cannot know whether a cluster serves it.
func ParseResourceName(text string) (ResourceName, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if len(validation.IsDNS1123Subdomain(lower)) > 0 {
		return ResourceName{}, fmt.Errorf("%q is not the name of a resource or kind: write it as in Job, jobs or jobs.batch", text)
	}
	name, qualifier, _ := strings.Cut(lower, ".")
	return ResourceName{name, qualifier}, nil
}

func (n ResourceName) String() string { return strings.TrimSuffix(n.name+"."+n.qualifier, ".") }

// Names reports whether n is a spelling of the resource. Helm's releases need their group, as some CRDs have that name.
func (n ResourceName) Names(r *Resource) bool {
	return n.AllowsGroup(r.Group) && (n.qualifier != "" || !r.IsReleases()) && (n.name == r.Resource || strings.EqualFold(n.name, r.Kind) || slices.Contains(r.Aliases, n.name))
}

// NamesKind reports whether n is the kind or its plural, which is all that an owner reference lets one tell.
func (n ResourceName) NamesKind(kind schema.GroupKind) bool {
	plural, singular := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return n.AllowsGroup(kind.Group) && (n.name == singular.Resource || n.name == plural.Resource)
}

// AllowsGroup reports whether n could name a resource of the group. A version in n is ignored, since every version
// serves the same objects.
func (n ResourceName) AllowsGroup(group string) bool {
	if n.qualifier == "" || n.qualifier == group {
		return true
	}
	version, rest, _ := strings.Cut(n.qualifier, ".")
	return rest == group && len(version) > 1 && version[0] == 'v' && isDigit(rune(version[1]))
}

// Named returns the resources that pass the test. Kubernetes' own come before custom ones, as in kubectl: if there
// are any, they are all that is returned.
func Named(served []*Resource, test func(*Resource) bool) []*Resource {
	named := slices.DeleteFunc(slices.Clone(served), func(r *Resource) bool { return !test(r) })
	if own := slices.DeleteFunc(slices.Clone(named), func(r *Resource) bool { return r.Custom }); len(own) > 0 {
		return own
	}
	return named
}

// OnlyResource takes what Named found for a name as it was written, and refuses none or several.
func OnlyResource(name string, named []*Resource) (*Resource, error) {
	switch len(named) {
	case 0:
		if MayMeanReleases(name) {
			return nil, fmt.Errorf("%w %q: for Helm's, write releases.helm.sh", ErrNotServed, name)
		}
		return nil, fmt.Errorf(`%w %q that can be listed, watched and deleted: take the NAME or KIND from "kubectl api-resources"`, ErrNotServed, name)
	case 1:
		return named[0], nil
	default:
		return nil, fmt.Errorf("%q is ambiguous: write %s or %s", name, named[0], named[1])
	}
}

// MayMeanReleases reports whether a name that has no group is that of Helm's releases.
func MayMeanReleases(name string) bool {
	return strings.EqualFold(strings.TrimSpace(name), "release") || strings.EqualFold(strings.TrimSpace(name), "releases")
}

// ResourceNames is a list of resources from a flag.
type ResourceNames []ResourceName

// Include reports whether one of the names is a spelling of the resource.
func (names ResourceNames) Include(r *Resource) bool {
	return slices.ContainsFunc(names, func(n ResourceName) bool { return n.Names(r) })
}
