package deleter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/archive"
)

const (
	archiveTimeout   = 30 * time.Second
	namespaceTimeout = 10 * time.Minute // for one with its contents
	// expiryGap is the wait between looks for old entries, which cost one list of the days.
	expiryGap = time.Hour
	// haltedGap is the wait between looks at the stop, which cost no request.
	haltedGap = time.Second
)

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
		timeout = namespaceTimeout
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

// expireEntries removes old ones until ctx ends. It waits while lapse is halted: whoever pulls the stop may need them,
// and a clock that is ahead would take them early.
func (d *Deleter) expireEntries(ctx context.Context) {
	halted := func() bool { return d.config.Reader.Halt().Reason != "" }
	for pause := time.Duration(0); d.config.Archiving.Archive != nil && sleep(ctx, d.config.Clock, pause); {
		if pause = haltedGap; halted() {
			continue
		}
		removed, err := d.config.Archiving.Expire(ctx, d.config.Clock.Now().Add(-d.config.Archiving.Retention), halted)
		if removed > 0 {
			d.config.Log.Info("removed old entries from the archive", slog.Int("entries", removed))
		}
		if errors.Is(err, archive.ErrHalted) {
			continue
		}
		if pause = expiryGap; err != nil && ctx.Err() == nil {
			d.config.Log.Warn("cannot remove the archive's old entries: check that lapse may list and delete there", slog.String("error", err.Error()))
		}
	}
}

// removeAbandoned clears up after the processes before this one. It looks again for what was too new to tell.
func (d *Deleter) removeAbandoned(ctx context.Context) {
	for pause := time.Duration(0); d.config.Archiving.Archive != nil && sleep(ctx, d.config.Clock, pause); pause = namespaceTimeout {
		removed, left, err := d.config.Archiving.RemoveAbandoned(ctx, d.config.Clock.Now().Add(-namespaceTimeout))
		if removed > 0 {
			d.config.Log.Info("removed abandoned temporary files from the archive", slog.Int("files", removed))
		}
		if err != nil && ctx.Err() == nil {
			d.config.Log.Warn("cannot remove abandoned temporary files from the archive", slog.String("error", err.Error()))
		}
		if !left {
			return
		}
	}
}
