package informers

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// Refetch gets the current version of a tracked object, and makes of it what its watch would. That is one record, or
// none if the policies no longer match it.
func (c *Cluster) Refetch(ctx context.Context, known *decide.Record) ([]*decide.Record, error) {
	if known.FromPolicies() {
		record, err := c.matches.Reevaluate(ctx, known)
		if record == nil {
			return nil, err
		}
		return []*decide.Record{record}, nil
	}
	read, err := c.fetch(ctx, known.Key(), false)
	if err != nil {
		return nil, err
	}
	return []*decide.Record{c.memory.Following(known, c.config.Guards.Record(known.Key().Resource, read.Meta), read)}, nil
}

func (c *Cluster) fetch(ctx context.Context, key decide.Key, body bool) (source.Item, error) {
	return c.sources.Of(key.Area(), body).Fetch(ctx, key.Name(), c.snapshots.Load().VerbsOn(key.Target()))
}

// RefreshSurroundings brings up to date all that Facts and Inherited know by no watch. It comes before each DELETE.
func (c *Cluster) RefreshSurroundings(ctx context.Context, record *decide.Record) {
	namespace := record.Key().Namespace()
	if record.Key().Resource.IsNamespaces() {
		namespace = record.Key().Name()
	}
	// Admission lets a protection in as soon as lapse may list its resource, which is long before the next look.
	if c.access.CheckForNewRights(ctx, c.snapshots.Permissions, namespace) {
		c.cues.review.Send()
	}
	if c.relations.Refresh(ctx, record); record.Key().Resource.IsReleases() {
		c.releases.Refresh(ctx, record)
	}
	c.renewals.Refresh(ctx, record) // last, as it is the likeliest to change at this very moment
}

// Recheck reads again just what the verdict rests on by no watch. It is for an object that is kept, or is not due yet.
func (c *Cluster) Recheck(ctx context.Context, verdict decide.Verdict) {
	if verdict.Record.Key().Resource.IsReleases() {
		c.releases.Read(ctx, verdict.Record, nil)
		return
	}
	// Whichever rule has given the verdict, only the label's record shows whether its TTL is still a copy.
	if labelled := c.snapshots.Load().Record(verdict.Record.Key()); labelled != nil && verdict.Record.FromPolicies() && c.Inherited(labelled).Reason != "" {
		c.relations.Inspect(ctx, labelled, false)
	}
	c.relations.Recheck(ctx, verdict)
	if verdict.Reason == decide.Unknown {
		for _, record := range c.Records(verdict.Record.Key()) {
			c.renewals.Refresh(ctx, record)
		}
	}
}

// Ties returns nil for an object that does not exist. It reads only what no record shows.
func (c *Cluster) Ties(ctx context.Context, id decide.ObjectID) (*decide.Ties, error) {
	key := c.Key(id)
	if key.Resource == nil {
		return nil, nil
	}
	records := c.Records(key)
	if namespace := c.Namespace(id.Name); key.Resource.IsNamespaces() && namespace != nil {
		records = append(records, namespace.Record)
	}
	if len(records) > 0 {
		if ties, complete := records[0].Ties(); complete {
			return ties, nil
		}
	} else if key.Resource.IsReleases() || key.Resource.IsNamespaces() {
		return nil, nil
	}
	return c.relations.Ties(ctx, id)
}

// Resources asks the API server for those that can be listed, watched and deleted, by someone.
func (c *Cluster) Resources(ctx context.Context) ([]*decide.Resource, error) {
	served, err := c.access.Discover(ctx, c.snapshots.Load().Catalog)
	if err != nil {
		return nil, err
	}
	return served.Nameable(), nil
}

// Missing asks the API server for the rights that lapse lacks to run the rule.
func (c *Cluster) Missing(ctx context.Context, rule *decide.Rule) (missing decide.Rights, err error) {
	missing = c.config.Scope.MissingRights(rule, rule.Verbs, func(where decide.Target) (granted decide.Verbs) {
		if err == nil {
			var unsure decide.Verbs
			if granted, unsure, err = c.access.Review(ctx, where, rule.Verbs); unsure != 0 {
				err = fmt.Errorf("the authorizer cannot say whether lapse may %s %s", unsure, where.Area)
			}
		}
		return granted
	})
	return missing, err
}

// Username returns that of lapse's credentials, or "" if they may not ask.
func (c *Cluster) Username(ctx context.Context) (string, error) { return c.access.Username(ctx) }

// Body reads the whole object. It answers with a Conflict unless that is still the record's version.
func (c *Cluster) Body(ctx context.Context, record *decide.Record) (map[string]any, error) {
	key := record.Key()
	read, err := c.fetch(ctx, key, true)
	if err == nil && (read.Meta.UID != record.UID() || read.Meta.ResourceVersion != record.Version()) {
		err = apierrors.NewConflict(key.Resource.GroupResource(), key.Name(), fmt.Errorf("it has changed since version %s", record.Version()))
	}
	return read.Body, err
}

// Dependents returns what the garbage collector would delete after the object, or decide.ErrCensusPending.
func (c *Cluster) Dependents(ctx context.Context, record *decide.Record, due time.Time) (decide.Dependents, error) {
	return c.relations.Dependents(ctx, record, due)
}

// CurrentBody reads a whole object. It is nil if that is gone.
func (c *Cluster) CurrentBody(ctx context.Context, key decide.Key) (map[string]any, error) {
	read, err := c.fetch(ctx, key, true)
	if err != nil && !access.Gone(err, key.Name()) {
		return nil, fmt.Errorf("cannot get %s: %v", key, err) //nolint:errorlint // as in Contents
	}
	return read.Body, nil
}

// Contents hands over each object in a namespace, of the wanted resources that lapse may list. It stops at the first error.
func (c *Cluster) Contents(ctx context.Context, namespace string, wanted func(*decide.Resource) bool, take func(map[string]any) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	current := c.snapshots.Load()
	for _, resource := range current.SortedExpirable() {
		if !resource.Namespaced || !wanted(resource) || !current.Verbs(resource.In(namespace)).Has(decide.List) {
			continue
		}
		_, err := c.sources.Bodies(resource.In(namespace)).List(ctx, "", func(read source.Item) {
			if err := take(read.Body); err != nil {
				stop(err)
			}
		})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return fmt.Errorf("cannot list %s: %v", resource.In(namespace), err) //nolint:errorlint // a 404 here must not pass for the Namespace's own
		}
	}
	return nil
}

// Inventory returns the namespaced resources that lapse may not list in a namespace, and the names of the objects there
// of the wanted ones that it may. It reads only their metadata.
func (c *Cluster) Inventory(ctx context.Context, namespace string, wanted func(*decide.Resource) bool) (unlistable []*decide.Resource, names []string, err error) {
	current := c.snapshots.Load()
	for _, resource := range current.SortedExpirable() {
		switch {
		case !resource.Namespaced:
		case !current.Verbs(resource.In(namespace)).Has(decide.List):
			unlistable = append(unlistable, resource)
		case wanted(resource):
			if _, err := c.sources.Metadata(resource.In(namespace)).List(ctx, "", func(read source.Item) {
				names = append(names, read.Meta.Name)
			}); err != nil {
				return nil, nil, fmt.Errorf("cannot list %s: %v", resource.In(namespace), err) //nolint:errorlint // as in Contents
			}
		}
	}
	return unlistable, names, nil
}
