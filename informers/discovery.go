package informers

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

// catalog is what the API server served at one time. It is immutable.
type catalog struct {
	takenAt time.Time
	// resources holds one version of each resource. A resource that has not changed keeps its address.
	resources map[schema.GroupResource]*decide.Resource
	// kinds also has each in lower case, as the garbage collector does.
	kinds map[schema.GroupKind]*decide.Resource
	// expirable holds those that offer list, watch and delete.
	expirable map[*decide.Resource]bool
	// unwatchable holds those that offer list and delete alone. They still go with their Namespace.
	unwatchable []*decide.Resource
	// versions holds each group's, named as their APIServices are.
	versions map[string]bool
	// failedGroups are unknown, not gone: they keep the resources that they last had.
	failedGroups map[string]bool
}

func (c *Cluster) discover(ctx context.Context, previous *catalog) (*catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	next := &catalog{
		takenAt:      c.config.Clock.Now(),
		resources:    map[schema.GroupResource]*decide.Resource{},
		kinds:        map[schema.GroupKind]*decide.Resource{},
		expirable:    map[*decide.Resource]bool{},
		versions:     map[string]bool{},
		failedGroups: map[string]bool{},
	}
	groups, lists, err := discovery.ServerGroupsAndResourcesWithContext(ctx, c.discovery)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("discovering resources: %w", err)
	}
	for version := range failed {
		next.failedGroups[version.Group] = true
	}
	for _, group := range groups {
		for _, version := range group.Versions {
			next.versions[version.Version+"."+group.Name] = true
		}
	}
	for _, resource := range previous.resources {
		if next.failedGroups[resource.Group] {
			next.add(resource, previous.expirable[resource])
		}
	}
	for name, versions := range servedVersions(groups, lists) {
		next.addServed(name, versions, previous)
	}
	// The client reads a 404 from /api as "no core group". Believing that would end every protection.
	if next.resources[namespacesResource()] == nil {
		return nil, fmt.Errorf("discovering resources: %s does not serve namespaces", c.config.REST.Host)
	}
	for resource := range previous.expirable {
		if next.resources[resource.GroupResource()] == nil && c.stillAnswers(ctx, resource) {
			next.add(resource, true)
		}
	}
	return next, nil
}

// stillAnswers reports whether a resource that has left discovery may be served all the same.
func (c *Cluster) stillAnswers(ctx context.Context, resource *decide.Resource) bool {
	_, err := c.metadata.Resource(resource.GroupVersionResource).List(ctx, metav1.ListOptions{Limit: 1})
	return !apierrors.IsNotFound(err) && !access.Denied(err)
}

func isBuiltIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

func namespacesResource() schema.GroupResource { return schema.GroupResource{Resource: "namespaces"} }

// servedVersions returns each resource in each of its versions, with the group's preferred version first.
func servedVersions(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) map[schema.GroupResource][]metav1.APIResource {
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	all := map[schema.GroupResource][]metav1.APIResource{}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, served := range byVersion[version.GroupVersion] {
				if name := (schema.GroupResource{Group: group.Name, Resource: served.Name}); !strings.Contains(served.Name, "/") {
					served.Version = version.Version
					all[name] = append(all[name], served)
				}
			}
			delete(byVersion, version.GroupVersion)
		}
	}
	return all
}

func (c *catalog) addServed(name schema.GroupResource, inEachVersion []metav1.APIResource, previous *catalog) {
	if c.resources[name] != nil {
		return
	}
	var versions []string
	for _, served := range inEachVersion {
		versions = append(versions, served.Version)
	}
	served, resource := inEachVersion[0], previous.resources[name]
	if resource == nil || !slices.Equal(resource.Versions, versions) || resource.Kind != served.Kind || resource.Namespaced != served.Namespaced {
		resource = &decide.Resource{
			GroupVersionResource: name.WithVersion(served.Version),
			Kind:                 served.Kind,
			Aliases:              append(served.ShortNames, served.SingularName),
			Versions:             versions,
			Namespaced:           served.Namespaced,
			Custom:               !isBuiltIn(name.Group),
		}
	}
	deletable, watchable := slices.Contains(served.Verbs, "list") && slices.Contains(served.Verbs, "delete"), slices.Contains(served.Verbs, "watch")
	if c.add(resource, deletable && watchable); deletable && !watchable {
		c.unwatchable = append(c.unwatchable, resource)
	}
}

func (c *catalog) add(resource *decide.Resource, expirable bool) {
	c.resources[resource.GroupResource()] = resource
	c.kinds[schema.GroupKind{Group: resource.Group, Kind: resource.Kind}] = resource
	c.kinds[schema.GroupKind{Group: resource.Group, Kind: strings.ToLower(resource.Kind)}] = resource
	// events.k8s.io serves the core group's Events a second time, and discovery does not reveal that.
	if expirable && resource.GroupResource() != (schema.GroupResource{Group: "events.k8s.io", Resource: "events"}) {
		c.expirable[resource] = true
	}
}

// checkNames holds the resource names in the configuration against the cluster, since a misspelt protection protects
// nothing. A name is a mistake if its group is served without it. A group that is absent may yet be installed.
func (c *Cluster) checkNames(served *catalog) error {
	namesKind := func(name decide.ResourceName, resource *decide.Resource) bool {
		return name.NamesKind(schema.GroupKind{Group: resource.Group, Kind: resource.Kind})
	}
	for _, setting := range []struct {
		flag    string
		names   decide.ResourceNames
		matches func(decide.ResourceName, *decide.Resource) bool
	}{
		{"--resources", c.config.Scope.Resources, decide.ResourceName.Names},
		{"--exclude-resources", c.config.Scope.ExcludeResources, decide.ResourceName.Names},
		{"--protect-resources", c.config.Guards.Resources, decide.ResourceName.Names},
		{"--protect-owners", c.config.Guards.Owners, namesKind},
	} {
		for _, name := range setting.names {
			var found, groupServed bool
			for _, resource := range served.resources {
				found = found || setting.matches(name, resource)
				groupServed = groupServed || name.AllowsGroup(resource.Group) && !served.failedGroups[resource.Group]
			}
			switch {
			case found:
			case groupServed:
				return fmt.Errorf("%s: the cluster serves no %q: take the NAME or KIND from \"kubectl api-resources\"; "+
					"a resource that is not installed yet needs its group, as in widgets.example.com", setting.flag, name)
			default:
				c.config.Log.Warn("a flag names an API group that the cluster does not serve now: check the spelling",
					slog.String("flag", setting.flag), slog.String("name", name.String()))
			}
		}
	}
	return nil
}
