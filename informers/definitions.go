package informers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// notOfDefinitions leaves out the APIServices that Kubernetes registers for CRDs, which speak for themselves.
	notOfDefinitions = "kube-aggregator.kubernetes.io/automanaged!=true"
	// discoveryLag is how long a new CRD or APIService may be missing from discovery before that is worth a report.
	discoveryLag    = 10 * time.Second
	discoveryAdvice = "check the API server, and any proxy before it"
)

func apiServicesResource() schema.GroupResource {
	return schema.GroupResource{Group: "apiregistration.k8s.io", Resource: "apiservices"}
}

// findUndiscovered adds the resources that exist, or may, though discovery lacks them.
func (c *Cluster) findUndiscovered(found *coverage) {
	current := found.layout
	doubt := func(name schema.GroupResource, problem, cause string, brief bool) {
		if known := found.doubts[name.Group]; known.Reason == "" || known.Brief && !brief {
			found.doubts[name.Group] = decide.Veto{Reason: decide.Unknown, Detail: problem, Brief: brief}
		}
		if current.mayList(name) {
			found.undiscovered = found.undiscovered || cause != ""
			// The resources that a group had before are still watched, and their watches speak for them.
			holdsOwners := isBuiltIn(name.Group) && !current.catalog.hasGroup(name.Group) || c.memory.overflows(name.String())
			found.add(gap{resource: name, holdsOwners: holdsOwners, namespaced: true, problem: problem, cause: cause}, brief)
		}
	}
	for group := range current.catalog.failedGroups {
		doubt(schema.GroupResource{Group: group}, fmt.Sprintf("discovery of the API group %s fails: repair or remove its APIService", group), "", false)
	}
	// Without the APIServices to go by, the groups that every cluster has are taken to exist.
	if current.grants != nil && !slices.ContainsFunc(current.definitions, func(w *watcher) bool { return !w.resource.IsDefinitions() }) {
		for _, group := range []string{"apps", "batch", "networking.k8s.io", "rbac.authorization.k8s.io"} {
			if !current.catalog.hasGroup(group) && !current.catalog.failedGroups[group] {
				doubt(schema.GroupResource{Group: group}, fmt.Sprintf("discovery lacks the API group %s: %s", group, discoveryAdvice), "DiscoveryFailed", false)
			}
		}
	}
	for _, w := range current.definitions {
		for _, record := range w.all() {
			name := definedBy(record)
			if current.catalog.failedGroups[name.Group] || current.catalog.discovers(record) || current.idle[record.Key().Name()] == record.Version() {
				continue
			}
			deletion, _ := record.Deletion()
			doubt(name, fmt.Sprintf("discovery lacks what the %s %s serves: %s", w.resource.Kind, record.Key().Name(), discoveryAdvice),
				"DiscoveryFailed", current.catalog.takenAt.Sub(record.Created()) < discoveryLag || !deletion.IsZero())
		}
	}
}

// definedBy returns the resource of a CRD, or the group of an APIService.
func definedBy(definition *decide.Record) schema.GroupResource {
	first, group, _ := strings.Cut(definition.Key().Name(), ".")
	if !definition.Key().Resource.IsDefinitions() {
		first = ""
	}
	return schema.GroupResource{Group: group, Resource: first}
}

func (c *catalog) discovers(definition *decide.Record) bool {
	if definition.Key().Resource.IsDefinitions() {
		return c.resources[definedBy(definition)] != nil
	}
	return c.versions[definition.Key().Name()]
}

func (c *catalog) hasGroup(group string) bool {
	for name := range c.resources {
		if name.Group == group {
			return true
		}
	}
	return false
}

// knowsDefinitions reports whether the absence of a CRD can be trusted.
func (l *layout) knowsDefinitions() bool {
	return slices.ContainsFunc(l.definitions, func(w *watcher) bool { return w.resource.IsDefinitions() }) &&
		!slices.ContainsFunc(l.definitions, func(w *watcher) bool { return w.problem() != "" })
}

// defines reports whether the resource has a CRD.
func (l *layout) defines(resource schema.GroupResource) bool {
	return slices.ContainsFunc(l.definitions, func(w *watcher) bool { return w.resource.IsDefinitions() && w.record(resource.String()) != nil })
}

// idleDefinitions finds the CRDs that discovery lacks for a reason of their own: they are not established, or serve no
// version. One that cannot be read is not among them.
func (c *Cluster) idleDefinitions(ctx context.Context, current *layout, served *catalog) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	idle := map[string]string{}
	for _, w := range current.definitions {
		for _, record := range w.all() {
			name := record.Key().Name()
			if !w.resource.IsDefinitions() || served.discovers(record) {
				continue
			} else if current.idle[name] == record.Version() {
				idle[name] = record.Version()
			} else if read, err := c.fetch(ctx, record.Key(), &decide.Rule{ReadsBody: true}); err == nil && !servesObjects(read.body) {
				idle[name] = read.meta.ResourceVersion
			}
		}
	}
	return idle
}

func servesObjects(definition map[string]any) bool {
	has := func(holds func(map[string]any) bool, fields ...string) bool {
		found, _, _ := unstructured.NestedFieldNoCopy(definition, fields...)
		entries, _ := found.([]any)
		return slices.ContainsFunc(entries, func(entry any) bool {
			object, _ := entry.(map[string]any)
			return holds(object)
		})
	}
	return has(func(version map[string]any) bool { return version["served"] == true }, "spec", "versions") &&
		has(func(condition map[string]any) bool {
			return condition["type"] == "Established" && condition["status"] == "True"
		}, "status", "conditions")
}
