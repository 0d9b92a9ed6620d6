package deleter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/archive"
)

const archiveTimeout = 30 * time.Second

var errUnarchived = errors.New("cannot archive it")

// Archiving says what is kept of the objects that are deleted. The zero value keeps nothing.
type Archiving struct {
	*archive.Archive
	Secrets   bool
	Retention time.Duration
}

func (a Archiving) keeps(resource *decide.Resource) bool {
	return a.Secrets || !resource.Stored().IsSecrets()
}

// archive stores the very version that the DELETE will pin.
func (d *Deleter) archive(ctx context.Context, verdict decide.Verdict) error {
	return asUnarchived(d.store(ctx, verdict))
}

func asUnarchived(err error) error {
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, decide.ErrCensusPending) {
		return err
	}
	return fmt.Errorf("%w: %v", errUnarchived, err) //nolint:errorlint // the store's failures are not the API server's
}

func (d *Deleter) deletionOf(verdict decide.Verdict) archive.Deletion {
	record, key := verdict.Record, verdict.Record.Key()
	deletion := archive.Deletion{
		Time: d.config.Clock.Now().UTC(), Resource: key.Resource.String(), Namespace: key.Namespace(), Name: key.Name(), UID: record.UID(),
		Rule: verdict.Rule.Name, Reason: string(verdict.Reason), Deadline: verdict.Deadline.UTC(), Omitted: !d.config.Archiving.keeps(key.Resource),
	}
	if policy := verdict.Rule.Policy; policy != nil {
		deletion.Generation = policy.Generation()
	} else {
		deletion.TTL = record.TTL()
	}
	return deletion
}

func (d *Deleter) store(ctx context.Context, verdict decide.Verdict) (err error) {
	record, key, deletion := verdict.Record, verdict.Record.Key(), d.deletionOf(verdict)
	var along decide.Dependents
	if verdict.Propagation != metav1.DeletePropagationOrphan {
		if along, err = d.config.Reader.Dependents(ctx, record, verdict.Deadline); err != nil {
			return err
		}
	}
	timeout := archiveTimeout
	if key.Resource.IsNamespaces() || len(along.Keys) > 0 {
		timeout = archive.LongestWrite
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if deletion.NotArchived, err = d.omissions(ctx, key, along); err != nil {
		return err
	} else if deletion.Omitted {
		return d.config.Archiving.Write(ctx, deletion, func(add func(map[string]any) error) error { return d.addAlong(ctx, key, along.Keys, add) })
	}
	body, err := d.config.Reader.Body(ctx, record)
	if err != nil {
		return err
	}
	return d.config.Archiving.Write(ctx, deletion, func(add func(map[string]any) error) error {
		if err := add(body); err != nil || !key.Resource.IsNamespaces() && len(along.Keys) == 0 {
			return err
		}
		if err := d.addAlong(ctx, key, along.Keys, add); err != nil {
			return err
		}
		// An earlier DELETE may have arrived late, and what it has left must not replace the whole entry.
		_, err := d.config.Reader.Body(ctx, record)
		return err
	})
}

// addAlong adds the dependents, and the contents of the object and of those among them that are Namespaces.
func (d *Deleter) addAlong(ctx context.Context, key decide.Key, dependents []decide.Key, add func(map[string]any) error) error {
	wanted := func(resource *decide.Resource) bool {
		return d.config.Archiving.keeps(resource) && !resource.IsEvents()
	}
	for _, each := range append([]decide.Key{key}, dependents...) {
		if each != key && wanted(each.Resource) {
			body, err := d.config.Reader.CurrentBody(ctx, each)
			if body != nil {
				err = add(body)
			}
			if err != nil {
				return err
			}
		}
		if each.Resource.IsNamespaces() {
			if err := d.config.Reader.Contents(ctx, each.Name(), wanted, add); err != nil {
				return err
			}
		}
	}
	return nil
}

// omissions returns what the entry will lack. That is nil for an object that owns nothing, and is of a kind that seldom does.
func (d *Deleter) omissions(ctx context.Context, key decide.Key, along decide.Dependents) (*archive.Omissions, error) {
	if !key.Resource.UsuallyOwns() && len(along.Keys) == 0 {
		return nil, nil
	}
	omitted := func(resource *decide.Resource) bool { return !d.config.Archiving.keeps(resource) }
	omissions, unlisted := &archive.Omissions{}, along.Unlisted
	if key.Resource.IsNamespaces() {
		unlisted = nil // few installs may list all that is cluster-scoped, and few Namespaces own any
	}
	for _, each := range append([]decide.Key{key}, along.Keys...) {
		if omitted(each.Resource) {
			omissions.Secrets = append(omissions.Secrets, each.Name())
		} else if each.Resource.IsNamespaces() {
			unlistable, secrets, err := d.config.Reader.Inventory(ctx, each.Name(), omitted)
			if err != nil {
				return nil, err
			}
			unlisted, omissions.Secrets = slices.Concat(unlisted, unlistable), append(omissions.Secrets, secrets...)
		}
	}
	for _, resource := range unlisted {
		if !resource.IsEvents() && !slices.Contains(omissions.Resources, resource.String()) {
			omissions.Resources = append(omissions.Resources, resource.String())
		}
	}
	return omissions, nil
}
