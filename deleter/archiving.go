package deleter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
	return a.Secrets || resource.String() != "secrets"
}

// archive stores the very version that the DELETE will pin.
func (d *Deleter) archive(ctx context.Context, verdict decide.Verdict) error {
	err := d.store(ctx, verdict)
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return err
	}
	return fmt.Errorf("%w: %v", errUnarchived, err) //nolint:errorlint // the store's failures are not the API server's
}

func (d *Deleter) store(ctx context.Context, verdict decide.Verdict) error {
	record, key, timeout := verdict.Record, verdict.Record.Key(), archiveTimeout
	if key.Resource.IsNamespaces() {
		timeout = archive.LongestWrite
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	deletion := archive.Deletion{
		Time: d.config.Clock.Now().UTC(), Resource: key.Resource.String(), Namespace: key.Namespace(), Name: key.Name(), UID: record.UID(),
		Rule: verdict.Rule.Name, Reason: string(verdict.Reason), Deadline: verdict.Deadline.UTC(), Omitted: !d.config.Archiving.keeps(key.Resource),
	}
	if policy := verdict.Rule.Policy; policy != nil {
		deletion.Generation = policy.Generation()
	} else {
		deletion.TTL = record.TTL()
	}
	if deletion.Omitted {
		return d.config.Archiving.Write(ctx, deletion, func(func(map[string]any) error) error { return nil })
	}
	body, err := d.config.Reader.Body(ctx, record)
	if err != nil {
		return err
	}
	if key.Resource.IsNamespaces() {
		if deletion.NotArchived, err = d.omissions(ctx, key.Name()); err != nil {
			return err
		}
	}
	return d.config.Archiving.Write(ctx, deletion, func(add func(map[string]any) error) error {
		if err := add(body); err != nil || !key.Resource.IsNamespaces() {
			return err
		}
		wanted := func(resource *decide.Resource) bool {
			return d.config.Archiving.keeps(resource) && !resource.IsEvents()
		}
		if err := d.config.Reader.Contents(ctx, key.Name(), wanted, add); err != nil {
			return err
		}
		// An earlier DELETE may have arrived late, and what it has left must not replace the whole entry.
		_, err := d.config.Reader.Body(ctx, record)
		return err
	})
}

// omissions returns what a Namespace's entry will lack.
func (d *Deleter) omissions(ctx context.Context, namespace string) (*archive.Omissions, error) {
	unlistable, secrets, err := d.config.Reader.Inventory(ctx, namespace, func(resource *decide.Resource) bool { return !d.config.Archiving.keeps(resource) })
	omissions := &archive.Omissions{Secrets: secrets}
	for _, resource := range slices.DeleteFunc(unlistable, (*decide.Resource).IsEvents) {
		omissions.Resources = append(omissions.Resources, resource.String())
	}
	return omissions, err
}
