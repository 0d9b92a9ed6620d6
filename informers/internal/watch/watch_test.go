package watch

import (
	"context"
	"errors"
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
)

func at(version string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}
}

func followed(ctx context.Context, open Opener) (taken int, err error) {
	err = follow(ctx, following{Open: open, Version: "1", MaxGap: time.Second, Opened: func() {}, Take: func(apiwatch.Event) { taken++ }, Clock: clock.RealClock{}})
	return taken, err
}

func TestAQuietWatchGoesOnFromItsLastVersionAndASilentOneFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var versions []string
		var silentSince time.Time
		taken, err := followed(t.Context(), func(_ context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
			source := apiwatch.NewRaceFreeFake()
			if versions = append(versions, options.ResourceVersion); len(versions) == 2 {
				source.Add(at("7"))
			}
			if silentSince = time.Now(); len(versions) < 5 {
				time.AfterFunc(time.Duration(*options.TimeoutSeconds)*time.Second, source.Stop)
			}
			return source, nil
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
		"refused": {func(context.Context, metav1.ListOptions) (apiwatch.Interface, error) { return nil, refused }, func(err error) bool { return errors.Is(err, refused) }},
		"slow to open": {func(ctx context.Context, _ metav1.ListOptions) (apiwatch.Interface, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}, func(err error) bool { return errors.Is(err, errInterrupted) }},
		"closed at once": {
			func(context.Context, metav1.ListOptions) (apiwatch.Interface, error) {
				return apiwatch.NewEmptyWatch(), nil
			}, func(err error) bool { return errors.Is(err, errInterrupted) },
		},
		"too old": {func(context.Context, metav1.ListOptions) (apiwatch.Interface, error) {
			source := apiwatch.NewRaceFreeFake()
			source.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
			return source, nil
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
			return func(context.Context, metav1.ListOptions) (apiwatch.Interface, error) {
				source := apiwatch.NewRaceFreeFake()
				if !dropping.Load() {
					source.Add(at("1"))
				}
				source.Stop()
				return source, nil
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
