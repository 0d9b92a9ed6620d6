package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	catchUpTimeout = 5 * time.Second
	// sampleSize is how many objects a catch-up lists.
	sampleSize = 100
)

var errBehind = fmt.Errorf("it has not caught up within %s", catchUpTimeout)

// position is how far an attempt has come.
type position struct {
	moved wake.Signal

	mu      sync.Mutex
	version string // of the last event that has gone to the feed
}

func (p *position) set(version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.version = version
	p.moved.Send()
}

func (p *position) get() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.version
}

// atLeast holds for versions that are no numbers only if they are equal.
func atLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return version == other || err == nil && order >= 0
}

// CatchUp returns nil once the handler has had every change that the API server made before the call. Being live
// shows only that the watch has not broken: it may lag, or have fallen silent a moment ago. Without history, it may
// lack an object that has come and gone.
func (w *Watcher[T]) CatchUp(ctx context.Context, history bool) error {
	w.catchingUp.Lock()
	defer w.catchingUp.Unlock()
	a := w.following.Load()
	if health := w.Health(); a == nil || !health.Live() {
		return errors.New(health.Problem())
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer w.clock.AfterFunc(catchUpTimeout, func() { cancel(errBehind) }).Stop()
	defer context.AfterFunc(a.ctx, func() { cancel(errInterrupted) })()
	err := a.catchUp(ctx, history)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("the watch on %s may be out of date: %v", w.Area, err) //nolint:errorlint // a 404 here must not pass for that of a due object
	}
	return nil
}

// catchUp finds the version of the last change. A list has that of the whole cluster, which a watch on one resource
// need never reach.
func (a *attempt[T]) catchUp(ctx context.Context, history bool) error {
	from := a.config.Source.JustMetadata()
	sample, err := from.Sample(ctx, a.Selector, sampleSize)
	if err != nil {
		return err
	} else if atLeast(a.position.get(), sample.Version) {
		return a.deliverUpTo(ctx, sample.Version)
	}
	if sample.Complete {
		// Most custom resources have no object at all, and there may be hundreds.
		if agrees, err := a.agreesWith(ctx, sample); err != nil || agrees && (!history || a.Resource.Custom && len(sample.Objects) == 0) {
			return err
		}
	}
	last := a.position.get()
	for quiet := false; !quiet && !atLeast(last, sample.Version); {
		if last, quiet, err = a.replay(ctx, from, last, sample.Version); err != nil {
			return err
		}
	}
	// Something that drops all events may still pass on the end of a request.
	if !atLeast(last, sample.Version) && len(sample.Objects) > 0 {
		known := sample.Objects[0]
		if delivers(ctx, from.In(known.Namespace).Only(known.Name).Watch) != nil {
			return errors.New("a probe has delivered nothing") // the cause may name another tenant's object
		}
	}
	return a.deliverUpTo(ctx, last)
}

// agreesWith waits for each version in a list of all objects. It reports false if the watch may still lack a removal.
func (a *attempt[T]) agreesWith(ctx context.Context, sample source.Sample) (bool, error) {
	listed := map[string]bool{}
	for _, object := range sample.Objects {
		listed[decide.KeyOf(a.Resource, object).Path] = true
		if _, err := resourceversion.CompareResourceVersion(object.ResourceVersion, sample.Version); err != nil {
			return false, nil //nolint:nilerr // such versions have no order
		} else if err := a.reach(ctx, object.ResourceVersion); err != nil {
			return false, err
		}
	}
	if err := a.feed.await(ctx); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(a.feed.store.All(), func(entry T) bool { return !listed[entry.Key().Path] && !atLeast(entry.Version(), sample.Version) }), nil
}

// replay makes a second watch, of one second. It returns the version of its last change, and whether it had none.
// After any, the server may have ended it with more to send.
func (a *attempt[T]) replay(ctx context.Context, from source.Source, version, enough string) (last string, quiet bool, err error) {
	began := a.clock.Now()
	stream, err := from.Watch(ctx, metav1.ListOptions{LabelSelector: a.Selector, ResourceVersion: version, TimeoutSeconds: new(int64(1))})
	if err != nil {
		return "", false, err
	}
	defer stream.Stop()
	for last = version; !atLeast(last, enough); {
		switch event, err := stream.Next(); {
		case errors.Is(err, source.ErrBroken) || errors.Is(err, io.EOF) && a.clock.Since(began) < time.Second:
			return "", false, source.ErrBroken
		case errors.Is(err, io.EOF):
			return last, last == version, ctx.Err()
		case err != nil:
			return "", false, err
		case event.Type != apiwatch.Bookmark:
			last = event.Meta.ResourceVersion
		}
	}
	return last, false, nil
}

func (a *attempt[T]) reach(ctx context.Context, version string) error {
	for !atLeast(a.position.get(), version) {
		if !a.position.moved.Await(ctx) {
			return ctx.Err()
		}
	}
	return nil
}

func (a *attempt[T]) deliverUpTo(ctx context.Context, version string) error {
	if err := a.reach(ctx, version); err != nil {
		return err
	}
	return a.feed.await(ctx)
}
