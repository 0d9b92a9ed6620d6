package informers

import (
	"context"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// newRightsCost makes one rules review serve the deletions of two seconds.
	newRightsCost    = 200
	newRightsTimeout = time.Second
)

// awaitNewRights holds deletions until the next refresh if lapse may now list a resource that it was denied.
// Admission lets a protection in as soon as the right is granted, which is long before the interval ends.
func (c *Cluster) awaitNewRights(ctx context.Context, key decide.Key) {
	namespace := key.Namespace()
	if key.Resource.IsNamespaces() {
		namespace = key.Name()
	}
	if _, reviewed := c.layout.Load().hints[namespace]; !reviewed {
		namespace = ""
	}
	listable := c.newRights.Get(namespace, func() ([]*decide.Resource, int) { return c.findNewRights(ctx, namespace), newRightsCost })
	if known := c.layout.Load().permissions; slices.ContainsFunc(listable, func(r *decide.Resource) bool { return !known.hints[namespace].lists(r) }) {
		c.outdated.Store(known)
		c.refreshSoon.send()
	}
}

// findNewRights finds none if the review fails: the last answer was a plain no, and stands.
func (c *Cluster) findNewRights(ctx context.Context, namespace string) []*decide.Resource {
	known := c.layout.Load().permissions
	var denied []*decide.Resource
	for resource := range known.catalog.expirable {
		if !known.hints[namespace].lists(resource) && !c.granted(area{resource, namespace}).has(verbList) && (resource.Namespaced || namespace == "" || resource.BindsIntoNamespaces()) {
			denied = append(denied, resource)
		}
	}
	if len(denied) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, newRightsTimeout)
	defer cancel()
	now, _ := c.rights.rulesOf(ctx, namespace)
	return slices.DeleteFunc(denied, func(resource *decide.Resource) bool { return !now.lists(resource) })
}
