// Package edit sets, extends and removes TTLs and protections, and finds out beforehand what each change would do.
// It knows nothing of flags, and prints nothing.
package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
)

// Config is what an Editor needs.
type Config struct {
	// Controller finds the lapse that is to act on the objects, and returns what the user should know of it.
	Controller func(context.Context) (preview.Controller, []string, error)
	// Now is the API server's time.
	Now    func() time.Time
	DryRun bool
	// Changed hears of each object that has been changed, with its verdict since. That is zero for one that is protected.
	Changed func(Target, preview.Verdict) error
}

// Editor is not safe for concurrent use.
type Editor struct {
	config Config
	// rehearsing makes each write a dry run that nobody hears of.
	rehearsing bool
	controller *preview.Controller
	previews   map[string]*preview.Preview // by namespace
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
	return &Editor{config: config, previews: map[string]*preview.Preview{}}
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

// Notes says what limits the verdicts so far.
func (e *Editor) Notes() []string {
	notes := slices.Clone(e.notes)
	for _, taken := range e.previews {
		notes = append(notes, taken.Notes()...)
	}
	return notes
}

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

// foresee returns the verdict that the object would have after the patch.
func (e *Editor) foresee(ctx context.Context, t Target, change patch) (preview.Verdict, error) {
	if e.controller == nil {
		controller, notes, err := e.config.Controller(ctx)
		if err != nil {
			return preview.Verdict{}, err
		}
		e.controller, e.notes = &controller, notes
	}
	namespace := preview.Reach(t.GetNamespace() != "", t.resource.String(), t.GetNamespace(), t.GetName())
	if e.previews[namespace] == nil {
		taken, err := preview.Take(ctx, preview.Config{Controller: *e.controller, Namespace: namespace, Now: e.config.Now()})
		if err != nil {
			return preview.Verdict{}, err
		}
		e.previews[namespace] = taken
	}
	explained, err := e.previews[namespace].Explain(ctx, t.resource, t.GetNamespace(), t.GetName(), change.amend)
	if err != nil {
		return preview.Verdict{}, err
	}
	return explained.Unhalted, nil
}

func (e *Editor) write(ctx context.Context, t Target, change patch, outcome preview.Verdict) error {
	change.UID = t.GetUID()
	if err := t.origin.write(ctx, change, e.config.DryRun || e.rehearsing); err != nil || e.rehearsing {
		return err
	}
	return e.config.Changed(t, outcome)
}
