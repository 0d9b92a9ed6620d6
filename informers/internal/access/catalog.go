package access

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// Catalog is what the API server served at one time. It is immutable.
type Catalog struct {
	TakenAt time.Time
	// Resources holds one version of each resource. A resource that has not changed keeps its address.
	Resources map[schema.GroupResource]*decide.Resource
	// Kinds also has each in lower case, as the garbage collector does.
	Kinds map[schema.GroupKind]*decide.Resource
	// Expirable holds those that offer list, watch and delete.
	Expirable map[*decide.Resource]bool
	// Releases is that of Helm's, or nil. It is among Resources, and no request names it.
	Releases *decide.Resource
	// Unwatchable holds those that offer list and delete alone. They still go with their Namespace.
	Unwatchable []*decide.Resource
	// Versions holds each group's, named as their APIServices are.
	Versions map[string]bool
	// FailedGroups are unknown, not gone: they keep the resources that they last had.
	FailedGroups map[string]bool
}

// Discover asks what is served. A resource of the previous catalog keeps its address if it has not changed.
func (c *Client) Discover(ctx context.Context, previous *Catalog) (*Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	next := &Catalog{
		TakenAt:      c.clock.Now(),
		Resources:    map[schema.GroupResource]*decide.Resource{},
		Kinds:        map[schema.GroupKind]*decide.Resource{},
		Expirable:    map[*decide.Resource]bool{},
		Versions:     map[string]bool{},
		FailedGroups: map[string]bool{},
	}
	groups, lists, err := discovery.ServerGroupsAndResourcesWithContext(ctx, c.discovery)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("discovering resources: %w", err)
	}
	for version := range failed {
		next.FailedGroups[version.Group] = true
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			next.Versions[version.Version+"."+group.Name] = true
		}
	}
	for _, resource := range previous.Resources {
		if next.FailedGroups[resource.Group] && !resource.IsReleases() {
			next.add(resource, previous.Expirable[resource])
		}
	}
	served := servedVersions(groups, lists)
	for name, versions := range served {
		if !strings.Contains(name.Resource, "/") {
			next.addServed(name, versions, served[schema.GroupResource{Group: name.Group, Resource: name.Resource + "/status"}] != nil, previous)
		}
	}
	// The client reads a 404 from /api as "no core group". Believing that would end every protection.
	if next.Namespaces() == nil {
		return nil, fmt.Errorf("discovering resources: %s does not serve namespaces", c.host)
	}
	for resource := range previous.Expirable {
		if next.Resources[resource.GroupResource()] == nil && c.stillAnswers(ctx, resource) {
			next.add(resource, true)
		}
	}
	next.addReleases(previous)
	return next, nil
}

// addReleases gives way to a CRD of that very name.
func (c *Catalog) addReleases(previous *Catalog) {
	secrets := c.Resources[schema.GroupResource{Resource: "secrets"}]
	releases := previous.Releases
	if releases.Stored() != secrets {
		releases = decide.ReleasesIn(secrets)
	}
	if c.Expirable[secrets] && c.Resources[releases.GroupResource()] == nil {
		c.Releases, c.Resources[releases.GroupResource()] = releases, releases
	}
}

// Nameable returns what policies and commands can name.
func (c *Catalog) Nameable() []*decide.Resource {
	if c.Releases == nil {
		return c.SortedExpirable()
	}
	return append(c.SortedExpirable(), c.Releases)
}

// stillAnswers reports whether a resource that has left discovery may be served all the same.
func (c *Client) stillAnswers(ctx context.Context, resource *decide.Resource) bool {
	_, err := c.metadata.Resource(resource.GroupVersionResource).List(ctx, metav1.ListOptions{Limit: 1})
	return !apierrors.IsNotFound(err) && !Denied(err)
}

// IsBuiltIn reports whether the API group is one of Kubernetes' own.
func IsBuiltIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// Namespaces returns that resource. It is nil only in the empty catalog.
func (c *Catalog) Namespaces() *decide.Resource {
	return c.Resources[schema.GroupResource{Resource: "namespaces"}]
}

// ConfigMaps returns that resource, or nil.
func (c *Catalog) ConfigMaps() *decide.Resource {
	return c.Resources[schema.GroupResource{Resource: "configmaps"}]
}

// Renewals returns the resource of NamespaceRenewals, or nil.
func (c *Catalog) Renewals() *decide.Resource {
	return c.Resources[schema.GroupResource{Group: v1alpha1.Group, Resource: v1alpha1.NamespaceRenewals}]
}

// HasGroup reports whether some resource of the group is served.
func (c *Catalog) HasGroup(group string) bool {
	for name := range c.Resources {
		if name.Group == group {
			return true
		}
	}
	return false
}

// SortedExpirable returns the keys of Expirable, by name.
func (c *Catalog) SortedExpirable() []*decide.Resource {
	return slices.SortedFunc(maps.Keys(c.Expirable), func(a, b *decide.Resource) int { return strings.Compare(a.String(), b.String()) })
}

// servedVersions returns each resource and subresource in each of its versions, with the group's preferred version first.
func servedVersions(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) map[schema.GroupResource][]metav1.APIResource {
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	all := map[schema.GroupResource][]metav1.APIResource{}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, served := range byVersion[version.GroupVersion] {
				name := schema.GroupResource{Group: group.Name, Resource: served.Name}
				served.Version = version.Version
				all[name] = append(all[name], served)
			}
			delete(byVersion, version.GroupVersion)
		}
	}
	return all
}

func (c *Catalog) addServed(name schema.GroupResource, inEachVersion []metav1.APIResource, hasStatus bool, previous *Catalog) {
	if c.Resources[name] != nil {
		return
	}
	var versions []string
	for _, served := range inEachVersion {
		versions = append(versions, served.Version)
	}
	served, resource := inEachVersion[0], previous.Resources[name]
	if resource == nil || !slices.Equal(resource.Versions, versions) || resource.Kind != served.Kind || resource.Namespaced != served.Namespaced || resource.HasStatus != hasStatus {
		resource = &decide.Resource{
			GroupVersionResource: name.WithVersion(served.Version),
			Kind:                 served.Kind,
			Aliases:              append(served.ShortNames, served.SingularName),
			Versions:             versions,
			Namespaced:           served.Namespaced,
			Custom:               !IsBuiltIn(name.Group),
			HasStatus:            hasStatus,
		}
	}
	deletable, watchable := slices.Contains(served.Verbs, "list") && slices.Contains(served.Verbs, "delete"), slices.Contains(served.Verbs, "watch")
	if c.add(resource, deletable && watchable); deletable && !watchable {
		c.Unwatchable = append(c.Unwatchable, resource)
	}
}

func (c *Catalog) add(resource *decide.Resource, expirable bool) {
	c.Resources[resource.GroupResource()] = resource
	c.Kinds[schema.GroupKind{Group: resource.Group, Kind: resource.Kind}] = resource
	c.Kinds[schema.GroupKind{Group: resource.Group, Kind: strings.ToLower(resource.Kind)}] = resource
	// events.k8s.io serves the core group's Events a second time, and discovery does not reveal that.
	if expirable && !resource.IsReviews() && resource.GroupResource() != (schema.GroupResource{Group: "events.k8s.io", Resource: "events"}) {
		c.Expirable[resource] = true
	}
}
