// Package edit sets, extends and removes TTLs and protections, and finds out beforehand what each change would do.
// It knows nothing of flags, and prints nothing.
package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
)

// Advisor gives the answers of the lapse that is to act on the objects. review.Advisor documents the methods.
type Advisor interface {
	Explain(context.Context, preview.Question) (*preview.Explanation, error)
	Controller(context.Context) (*preview.Controller, error)
	May(context.Context, authorizationv1.ResourceAttributes) bool
}

// Config is what an Editor needs.
type Config struct {
	Advisor Advisor
	// REST has the user's credentials.
	REST *rest.Config
	// Now is the API server's time.
	Now    func() time.Time
	DryRun bool
	// Changed hears of each object that has been changed, with what that has come to.
	Changed func(Target, Outcome) error
}

// Editor is not safe for concurrent use.
type Editor struct {
	config Config
	// rehearsing makes each write a dry run that nobody hears of.
	rehearsing bool
	notes      []string
}

// Change is what is to be done to each object.
type Change struct {
	make func(context.Context, *Editor, Target) error
	// partly lets it be made to some objects though it fails for others.
	partly bool
}

// New returns an Editor that has read nothing yet.
func New(config Config) *Editor {
	return &Editor{config: config}
}

// Apply changes the objects. Several are first tried as dry runs, so that a change that fails for one is made to none.
func (e *Editor) Apply(ctx context.Context, change Change, targets []Target) error {
	if len(targets) > 1 && !e.config.DryRun && !change.partly {
		e.rehearsing = true
		err := e.changeAll(ctx, change, targets)
		if e.rehearsing = false; err != nil {
			return fmt.Errorf("%w\nnone of the %d objects was changed", err, len(targets))
		}
	}
	return e.changeAll(ctx, change, targets)
}

// Notes says what the user should know of the changes so far.
func (e *Editor) Notes() []string { return e.notes }

// changeAll goes on after an object's failure, and tries again if the object has changed meanwhile.
func (e *Editor) changeAll(ctx context.Context, change Change, targets []Target) error {
	var failures []error
	for _, t := range targets {
		if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			err := change.make(ctx, e, t)
			if !apierrors.IsConflict(err) {
				return err
			}
			current, readErr := t.origin.reread(ctx)
			if readErr == nil {
				t.Unstructured = current
			}
			return cmp.Or(readErr, err)
		}); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", t, err))
		}
	}
	return errors.Join(failures...)
}

// foresee explains the object as it would be after the patch.
func (e *Editor) foresee(ctx context.Context, t Target, change patch) (*preview.Explanation, error) {
	return e.config.Advisor.Explain(ctx, preview.Question{
		Resource: t.resource, Namespace: t.GetNamespace(), Name: t.GetName(), Metadata: t.meta(),
		Change: &preview.Change{Labels: change.Labels, Annotations: change.Annotations, RenewedInside: change.renewedInside},
	})
}

func (e *Editor) write(ctx context.Context, t Target, change patch, outcome Outcome) (err error) {
	dryRun := e.config.DryRun || e.rehearsing
	if change.UID = t.GetUID(); change.renewedInside.IsZero() {
		err = t.origin.write(ctx, change, dryRun)
	} else {
		err = e.writeRenewal(ctx, t.GetName(), change.renewedInside, dryRun)
	}
	if err != nil || e.rehearsing {
		return err
	}
	for _, key := range t.deployed(change) {
		e.notes = append(e.notes, fmt.Sprintf("%s gets %s from its manifest, so the next deploy undoes this change", t, key))
	}
	outcome.terminating = t.GetDeletionTimestamp() != nil
	return e.config.Changed(t, outcome)
}
