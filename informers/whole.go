package informers

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
)

// Body reads the whole object. It answers with a Conflict unless that is still the record's version.
func (c *Cluster) Body(ctx context.Context, record *decide.Record) (map[string]any, error) {
	key := record.Key()
	read, err := c.fetch(ctx, key, &decide.Rule{ReadsBody: true})
	if err == nil && (read.meta.UID != record.UID() || read.meta.ResourceVersion != record.Version()) {
		err = apierrors.NewConflict(key.Resource.GroupResource(), key.Name(), fmt.Errorf("it has changed since version %s", record.Version()))
	}
	return read.body, err
}

// Contents hands over each object in a namespace, of the wanted resources that lapse may list. It stops at the first error.
func (c *Cluster) Contents(ctx context.Context, namespace string, wanted func(*decide.Resource) bool, take func(map[string]any) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	current := c.layout.Load()
	for _, resource := range current.catalog.expirableResources() {
		if !resource.Namespaced || !wanted(resource) || !c.granted(area{resource, namespace}).has(verbList) {
			continue
		}
		_, err := c.source(area{resource, namespace}, true).list(ctx, "", func(read item) {
			if err := take(read.body); err != nil {
				stop(err)
			}
		})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return fmt.Errorf("cannot list %s: %v", area{resource, namespace}, err) //nolint:errorlint // a 404 here must not pass for the Namespace's own
		}
	}
	return nil
}

// Inventory returns the namespaced resources that lapse may not list in a namespace, and the names of the objects there
// of the wanted ones that it may. It reads only their metadata.
func (c *Cluster) Inventory(ctx context.Context, namespace string, wanted func(*decide.Resource) bool) (unlistable []*decide.Resource, names []string, err error) {
	current := c.layout.Load()
	for _, resource := range current.catalog.expirableResources() {
		switch {
		case !resource.Namespaced:
		case !c.granted(area{resource, namespace}).has(verbList):
			unlistable = append(unlistable, resource)
		case wanted(resource):
			if _, err := c.source(area{resource, namespace}, false).list(ctx, "", func(read item) {
				names = append(names, read.meta.Name)
			}); err != nil {
				return nil, nil, fmt.Errorf("cannot list %s: %v", area{resource, namespace}, err) //nolint:errorlint // as in Contents
			}
		}
	}
	return unlistable, names, nil
}
