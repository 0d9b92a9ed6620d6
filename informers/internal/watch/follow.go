package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/scheduler/wake"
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
type Opener func(context.Context, metav1.ListOptions) (source.Stream, error)

// following is what follow needs.
type following struct {
	Open Opener
	// Selector and Version are those of the list that came before.
	Selector, Version string
	// MaxGap is how long a request may take to open.
	MaxGap time.Duration
	// Opened is called for each request that has, and Heard for each sign of life.
	Opened, Heard func()
	// Take hears of each change and bookmark.
	Take  func(source.Event)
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
	heard := func() {
		silence.Reset(SilenceLimit)
		config.Heard()
	}
	for config.Heard(); ; {
		gap := config.Clock.AfterFunc(config.MaxGap, func() { cancel(errInterrupted) })
		stream, err := config.open(ctx)
		if gap.Stop(); err == nil {
			config.Opened()
			err = config.drain(ctx, stream, heard)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
	}
}

// open tries again each second while the connection is lost.
func (c *following) open(ctx context.Context) (source.Stream, error) {
	for {
		stream, err := c.Open(ctx, metav1.ListOptions{
			LabelSelector: c.Selector, ResourceVersion: c.Version, AllowWatchBookmarks: true,
			TimeoutSeconds: new(minSeconds + rand.Int64N(spreadSeconds+1)),
		})
		if !errors.Is(err, io.EOF) || !wake.Sleep(ctx, c.Clock, time.Second) {
			return stream, err
		}
	}
}

// drain returns nil if the server has ended the request.
func (c *following) drain(ctx context.Context, stream source.Stream, heard func()) error {
	defer stream.Stop()
	for began, from := c.Clock.Now(), c.Version; ctx.Err() == nil; {
		event, err := stream.Next()
		if ctx.Err() == nil && (err == nil || errors.Is(err, io.EOF)) {
			heard()
		}
		switch {
		case errors.Is(err, io.EOF) && c.Version == from && c.Clock.Since(began) < time.Second: // a lost connection
			return errInterrupted
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		c.Version = event.Version()
		c.Take(event)
	}
	return ctx.Err()
}
