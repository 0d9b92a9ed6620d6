package watch

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/informers/internal/source"
)

// script is a stream of events and errors. Closing it is the server's end of the request.
type script struct {
	ctx   context.Context
	steps chan step
}

type step struct {
	event source.Event
	err   error
}

func newScript(ctx context.Context) script {
	return script{ctx, make(chan step, 1)}
}

func (s script) add(version string) {
	s.steps <- step{event: source.Event{Type: apiwatch.Added, Item: source.Item{Meta: &metav1.ObjectMeta{ResourceVersion: version}}}}
}

func (s script) end() { close(s.steps) }

func (s script) Stop() {}

func (s script) Next() (source.Event, error) {
	select {
	case next, open := <-s.steps:
		if !open {
			return source.Event{}, io.EOF
		}
		return next.event, next.err
	case <-s.ctx.Done():
		return source.Event{}, s.ctx.Err()
	}
}

func followed(ctx context.Context, open Opener) (taken int, err error) {
	err = follow(ctx, following{Open: open, Version: "1", MaxGap: time.Second, Opened: func() {}, Heard: func() {}, Take: func(source.Event) { taken++ }, Clock: clock.RealClock{}})
	return taken, err
}

func TestAQuietWatchGoesOnFromItsLastVersionAndASilentOneFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var versions []string
		var silentSince time.Time
		taken, err := followed(t.Context(), func(ctx context.Context, options metav1.ListOptions) (source.Stream, error) {
			stream := newScript(ctx)
			if versions = append(versions, options.ResourceVersion); len(versions) == 2 {
				stream.add("7")
			}
			if silentSince = time.Now(); len(versions) < 5 {
				time.AfterFunc(time.Duration(*options.TimeoutSeconds)*time.Second, stream.end)
			}
			return stream, nil
		})
		require.ErrorIs(t, err, errSilentWatch)
		assert.Equal(t, SilenceLimit, time.Since(silentSince))
		assert.Equal(t, []string{"1", "1", "7", "7", "7"}, versions)
		assert.Equal(t, 1, taken)
	})
}

func TestAWatchThatCannotGoOnSaysWhy(t *testing.T) {
	refused := errors.New("refused")
	for name, test := range map[string]struct {
		open Opener
		is   func(error) bool
	}{
		"refused": {func(context.Context, metav1.ListOptions) (source.Stream, error) { return nil, refused }, func(err error) bool { return errors.Is(err, refused) }},
		"slow to open": {func(ctx context.Context, _ metav1.ListOptions) (source.Stream, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}, func(err error) bool { return errors.Is(err, errInterrupted) }},
		"closed at once": {
			func(ctx context.Context, _ metav1.ListOptions) (source.Stream, error) {
				stream := newScript(ctx)
				stream.end()
				return stream, nil
			}, func(err error) bool { return errors.Is(err, errInterrupted) },
		},
		"never answered": {func(context.Context, metav1.ListOptions) (source.Stream, error) { return nil, io.EOF }, func(err error) bool { return errors.Is(err, errInterrupted) }},
		"too old": {func(ctx context.Context, _ metav1.ListOptions) (source.Stream, error) {
			stream := newScript(ctx)
			stream.steps <- step{err: apierrors.NewResourceExpired("too old")}
			return stream, nil
		}, apierrors.IsResourceExpired},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, err := followed(t.Context(), test.open)
			assert.True(t, test.is(err), "%s: %v", name, err)
		})
	}
}

func TestTheProbeNoticesWatchesThatEndOnTimeAndDeliverNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dropping, recovered atomic.Bool
		probe := NewProbe(clock.RealClock{})
		go probe.Run(t.Context(), func() Opener {
			return func(ctx context.Context, _ metav1.ListOptions) (source.Stream, error) {
				stream := newScript(ctx)
				if !dropping.Load() {
					stream.add("1")
				}
				stream.end()
				return stream, nil
			}
		}, func() { recovered.Store(true) })
		time.Sleep(time.Hour + time.Millisecond)
		assert.False(t, probe.Silent() || recovered.Load())
		dropping.Store(true)
		time.Sleep(SilenceLimit)
		assert.True(t, probe.Silent())
		dropping.Store(false)
		time.Sleep(2 * probeRetry)
		assert.False(t, probe.Silent())
		assert.True(t, recovered.Load())
	})
}
