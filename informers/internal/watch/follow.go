package watch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
)

const (
	// A request lasts for minSeconds and up to spreadSeconds more, so that the watches do not all end together.
	minSeconds, spreadSeconds = 18, 4
	// SilenceLimit is how long a watch may give neither an event nor its end.
	SilenceLimit = 27 * time.Second
)

var (
	// errSilentWatch is that of a watch that has passed SilenceLimit.
	errSilentWatch = fmt.Errorf("it has been silent for %s", SilenceLimit)
	// errInterrupted is that of a watch that cannot go on from where it was.
	errInterrupted = errors.New("the watch was interrupted and is starting over")
)

// Opener starts one request.
type Opener func(context.Context, metav1.ListOptions) (apiwatch.Interface, error)

// following is what follow needs.
type following struct {
	Open Opener
	// Selector and Version are those of the list that came before.
	Selector, Version string
	// MaxGap is how long a request may take to open.
	MaxGap time.Duration
	// Opened is called for each request that has.
	Opened func()
	// Take hears of each change and bookmark.
	Take  func(apiwatch.Event)
	Clock clock.WithDelayedExecution
}

// follow hands over every change after the version, until it fails or ctx ends. It never returns nil.
//
// A quiet watch and a dead one look alike, and the API server sends no bookmark while a resource does not change. So
// each request asks to be ended soon, and that end is the sign of life.
func follow(ctx context.Context, config following) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := config.Clock.AfterFunc(SilenceLimit, func() { cancel(errSilentWatch) })
	defer silence.Stop()
	for {
		gap := config.Clock.AfterFunc(config.MaxGap, func() { cancel(errInterrupted) })
		source, err := config.Open(ctx, metav1.ListOptions{
			LabelSelector: config.Selector, ResourceVersion: config.Version, AllowWatchBookmarks: true,
			TimeoutSeconds: new(minSeconds + rand.Int64N(spreadSeconds+1)),
		})
		if gap.Stop(); err == nil {
			config.Opened()
			err = config.drain(ctx, source, func() { silence.Reset(SilenceLimit) })
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
	}
}

// drain returns nil if the server has ended the request.
func (c *following) drain(ctx context.Context, source apiwatch.Interface, heard func()) error {
	defer source.Stop()
	for began, from := c.Clock.Now(), c.Version; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case event, open := <-source.ResultChan():
			heard()
			switch object, err := meta.Accessor(event.Object); {
			case !open && c.Version == from && c.Clock.Since(began) < time.Second: // how the client reports a lost connection
				return errInterrupted
			case !open:
				return nil
			case event.Type == apiwatch.Error || err != nil:
				return apierrors.FromObject(event.Object)
			default:
				c.Version = object.GetResourceVersion()
				c.Take(event)
			}
		}
	}
}
