package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// idealWorkers is as many as lapse has by default.
const idealWorkers = 32

// Trial is objects that fall due on whole seconds, as deadlines in Kubernetes do.
type Trial struct {
	Kind    Kind
	Subject Subject
	// EachSecond objects fall due at once, for so many Seconds in a row.
	EachSecond, Seconds int
	// Align makes the first deadline a multiple of it. The default is a second.
	Align time.Duration
	// Made is called, if not nil, once the objects exist.
	Made func(first time.Time)
}

// Outcome is what became of a Trial.
type Outcome struct {
	// Lateness runs from each deadline until a watch shows the object as deleted or terminating, in milliseconds.
	Lateness []float64
	// Gone runs from the first deadline until the last object is gone altogether.
	Gone time.Duration
	// Writes is the API server's count from when the objects existed, or NaN.
	Writes float64
}

var errOverrun = errors.New("the objects could not be made before their deadline, even with eight times the estimate")

// Measure makes the objects and waits until they are gone.
func (s *Site) Measure(ctx context.Context, trial Trial) (outcome Outcome, err error) {
	lead := s.creation.estimate(trial.EachSecond*trial.Seconds*trial.Kind.requests)*5/4 + 750*time.Millisecond
	for range 4 {
		if outcome, err = s.attempt(ctx, trial, lead); !errors.Is(err, errOverrun) {
			break
		}
		s.Say("making the objects took until their deadline, so that run is repeated")
		lead *= 2
	}
	return outcome, err
}

func (s *Site) attempt(ctx context.Context, trial Trial, lead time.Duration) (outcome Outcome, err error) {
	align := cmp.Or(trial.Align, time.Second)
	first := time.Now().Add(lead + align).Truncate(align)
	batch := Batch{Name: "bench-" + rand.String(8), Kind: trial.Kind, Subject: trial.Subject, Count: trial.EachSecond * trial.Seconds}
	batch.Deadline = func(i int) time.Time { return first.Add(time.Duration(i/trial.EachSecond) * time.Second) }
	observer, err := s.Observe(ctx, batch)
	if err != nil {
		return outcome, err
	}
	defer observer.Stop()
	if err := s.Create(ctx, batch); err != nil {
		return outcome, err
	}
	before := s.Requests(ctx)
	overrun := time.Until(first) < 100*time.Millisecond
	if !overrun && trial.Made != nil {
		trial.Made(first)
	}
	if trial.Subject == Ideal {
		if err := s.deleteOnTime(ctx, batch); err != nil {
			return outcome, err
		}
	}
	deleted, gone, err := observer.Await(ctx)
	if err != nil || overrun {
		return outcome, cmp.Or(err, errOverrun)
	}
	for i := range batch.Count {
		outcome.Lateness = append(outcome.Lateness, float64(deleted[batch.objectName(i)].Sub(batch.Deadline(i)).Microseconds())/1000)
	}
	// The API server counts a request once it has answered, which can be after a watch has shown its effect.
	outcome.Gone = gone.Sub(first)
	for range 10 {
		outcome.Writes = s.Requests(ctx).Writes(trial.Kind.Resource) - before.Writes(trial.Kind.Resource)
		if uncounted := outcome.Writes < float64(batch.Count); !uncounted || Sleep(ctx, 100*time.Millisecond) != nil {
			break
		}
	}
	return outcome, nil
}

// deleteOnTime is the ideal client: it knows every deadline, sleeps until it, and sends a bare DELETE.
// It has lapse's credentials where there are any, since the API server checks far less for an administrator.
func (s *Site) deleteOnTime(ctx context.Context, batch Batch) error {
	own, err := dynamic.NewForConfig(cmp.Or(s.account, s.REST))
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(idealWorkers)
	client := own.Resource(batch.Kind.GroupVersionResource).Namespace(s.namespaceOf(batch.Kind))
	for i := 0; i < batch.Count && Sleep(ctx, time.Until(batch.Deadline(i))) == nil; i++ {
		group.Go(func() error {
			return client.Delete(ctx, batch.objectName(i), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		})
	}
	return group.Wait()
}

// Observer notes when the objects of a batch go.
type Observer struct {
	site    *Site
	batch   Batch
	watch   *watchtools.RetryWatcher
	ended   chan struct{}
	deleted map[string]time.Time
	gone    time.Time
	err     error
}

// Observe comes before the batch is made. Stop must follow.
func (s *Site) Observe(ctx context.Context, batch Batch) (*Observer, error) {
	list, err := s.metadataOf(batch.Kind).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	o := &Observer{site: s, batch: batch, ended: make(chan struct{}), deleted: map[string]time.Time{}}
	if o.watch, err = s.watchBatch(ctx, batch, list.ResourceVersion); err != nil {
		return nil, err
	}
	go func() {
		defer close(o.ended)
		o.err = o.follow()
	}()
	return o, nil
}

func (s *Site) metadataOf(kind Kind) metadata.ResourceInterface {
	return s.metadata.Resource(kind.GroupVersionResource).Namespace(s.namespaceOf(kind))
}

func (s *Site) watchBatch(ctx context.Context, batch Batch, version string) (*watchtools.RetryWatcher, error) {
	return watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = batch.selector()
			return s.metadataOf(batch.Kind).Watch(ctx, options)
		},
	})
}

func (o *Observer) follow() error {
	const sayEvery = 10 * time.Second
	ticks, last := time.Tick(sayEvery), o.batch.Deadline(o.batch.Count-1)
	for left, moved := o.batch.Count, time.Now(); left > 0; {
		select {
		case event, open := <-o.watch.ResultChan():
			moved = time.Now()
			object, isObject := event.Object.(*metav1.PartialObjectMetadata)
			if !open {
				return context.Canceled
			} else if !isObject {
				return fmt.Errorf("cannot watch %s: %w", o.batch.Kind.Resource, apierrors.FromObject(event.Object))
			}
			if _, known := o.deleted[object.Name]; !known && (event.Type == watch.Deleted || object.DeletionTimestamp != nil) {
				o.deleted[object.Name] = moved
			}
			if event.Type == watch.Deleted {
				left, o.gone = left-1, moved
			}
		case <-ticks:
			if time.Since(last) > patience/2 && time.Since(moved) > patience/2 {
				return fmt.Errorf("%d %s are still there, long after their deadline: check that %s runs, and may delete them", left, o.batch.Kind.Resource, o.batch.Subject)
			} else if time.Since(last) > sayEvery {
				o.site.Say("%d of %d %s are left", left, o.batch.Count, o.batch.Kind.Resource)
			}
		}
	}
	return nil
}

// Await returns when each object was deleted, by name, and when the last was gone.
func (o *Observer) Await(ctx context.Context) (deleted map[string]time.Time, gone time.Time, err error) {
	<-o.ended // the watch ends with ctx
	return o.deleted, o.gone, cmp.Or(context.Cause(ctx), o.err)
}

// Stop ends the watch.
func (o *Observer) Stop() {
	o.watch.Stop()
	<-o.ended
}
