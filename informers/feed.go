package informers

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// silenceLimit is how long a first list may make no progress, or a closed watch take to reopen.
	silenceLimit = 10 * time.Second
	// urgentGap takes its place for reopening the watches on Namespaces and on the stop, on which every deletion rests.
	urgentGap   = time.Second
	pageTimeout = 70 * time.Second // just past the API server's own
)

// errUseList makes the reflector fall back from a streaming list to LIST. Given the real error it might instead sleep
// past a cancellation, or stream again without end.
var errUseList = errors.New("the streaming list did not complete")

// feed is the dynamic client of one informer. It hands over compact records in place of objects, and ends the
// informer at the first gap in what it has seen.
type feed struct {
	dynamic.ResourceInterface // nil: an informer calls only List and Watch

	watcher *watcher
	client  source
	ctx     context.Context // the informer's
	cancel  context.CancelCauseFunc
	// known is set if an earlier informer has listed, so that a label in the first list can be told to be new.
	known        bool
	firstListOut chan struct{} // closed once the consumer has had the first list
	pumps        sync.WaitGroup

	mu         sync.Mutex
	listed     bool
	watching   bool               // a watch has followed the list
	stopStream context.CancelFunc // set by the one attempt at a streaming list
	silence    clock.Timer
}

func newFeed(ctx context.Context, w *watcher, cancel context.CancelCauseFunc) *feed {
	f := &feed{
		watcher:      w,
		client:       w.cluster.source(w.area, w.readsBodies()).only(w.name),
		ctx:          ctx,
		cancel:       cancel,
		known:        w.store.Load() != nil,
		firstListOut: make(chan struct{}),
	}
	f.silence = w.cluster.config.Clock.AfterFunc(silenceLimit, f.onSilence)
	return f
}

func (f *feed) Resource(schema.GroupVersionResource) dynamic.NamespaceableResourceInterface { return f }

func (f *feed) Namespace(string) dynamic.ResourceInterface { return f }

// List pages by itself and keeps only the records. The reflector's own LIST would hold every object at once.
func (f *feed) List(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	if f.hasListed() {
		return nil, f.fail(errRestarting)
	}
	list := &unstructured.UnstructuredList{}
	readAll := f.client.list
	if f.watcher.getsNamespace() {
		readAll = f.client.listByGet
	}
	version, err := readAll(ctx, options.LabelSelector, func(page []item) {
		for _, read := range page {
			f.silence.Reset(silenceLimit)
			if record := f.reduce(read, f.known); f.watcher.consumer.admits(record) {
				list.Items = append(list.Items, wrap(record))
			}
		}
	})
	if err != nil {
		return nil, f.fail(err)
	}
	list.SetResourceVersion(version)
	f.finishList()
	return list, nil
}

// Watch serves both the streaming list and each watch that follows a list.
func (f *feed) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	ctx, cancel := context.WithCancel(ctx)
	streaming := options.SendInitialEvents != nil && *options.SendInitialEvents
	var source watch.Interface
	var err error
	if streaming {
		source, err = f.stream(ctx, options, cancel)
	} else {
		source, err = f.resume(ctx, options)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	events := make(chan watch.Event)
	result := watch.NewProxyWatcher(events)
	f.pumps.Go(func() {
		defer close(events)
		defer cancel()
		defer source.Stop()
		f.pump(source, events, result.StopChan(), streaming)
	})
	return result, nil
}

func (f *feed) stream(ctx context.Context, options metav1.ListOptions, stop context.CancelFunc) (watch.Interface, error) {
	f.mu.Lock()
	refused := f.stopStream != nil || f.listed || f.watcher.listOnce
	f.stopStream = stop
	f.mu.Unlock()
	if refused {
		return nil, errUseList
	}
	source, err := f.client.watch(ctx, options)
	if err != nil {
		return nil, errUseList
	}
	return source, nil
}

func (f *feed) resume(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if f.watcher.listOnce {
		f.awaitFirstList()
		return nil, f.fail(errListedOnce)
	}
	source, err := f.client.watch(ctx, options)
	if err != nil {
		f.awaitFirstList() // it is the best that is known, so it is not thrown away
		return nil, f.fail(err)
	}
	f.opened()
	return source, nil
}

// pump translates events until the source closes or the reflector stops listening.
func (f *feed) pump(source watch.Interface, events chan<- watch.Event, stopped <-chan struct{}, listing bool) {
	for {
		var event watch.Event
		var open bool
		select {
		case event, open = <-source.ResultChan():
		case <-stopped:
			return
		}
		read, isObject := asItem(event.Object)
		isObject = isObject && event.Type != watch.Error
		switch {
		// A change amid the initial events shows a server that ignores sendInitialEvents, and will never mark their end.
		case listing && (!isObject || event.Type == watch.Modified || event.Type == watch.Deleted):
			return
		case !open:
			f.awaitReopening()
			return
		case !isObject:
			_ = f.fail(apierrors.FromObject(event.Object))
			return
		case event.Type == watch.Bookmark:
			bookmark := &unstructured.Unstructured{}
			bookmark.SetResourceVersion(read.meta.ResourceVersion)
			bookmark.SetAnnotations(read.meta.Annotations)
			event.Object = bookmark
			if listing && read.meta.Annotations[metav1.InitialEventsAnnotationKey] == "true" {
				listing = false
				f.finishList()
				f.opened()
			}
		default:
			var wanted bool
			if event, wanted = f.translate(event.Type, read, listing); !wanted {
				continue
			}
		}
		select {
		case events <- event:
		case <-stopped:
			return
		}
	}
}

func (f *feed) translate(change watch.EventType, read item, listing bool) (event watch.Event, wanted bool) {
	if listing {
		f.silence.Reset(silenceLimit)
	} else {
		// Whether a label is new is told from the store, which must hold the first list by then.
		f.awaitFirstList()
	}
	if change == watch.Deleted {
		return watch.Event{Type: change, Object: wrapEvent(f.watcher.cluster.config.Guards.Record(f.watcher.resource, read.meta))}, true
	}
	record := f.reduce(read, f.known || !listing)
	if !f.watcher.consumer.admits(record) {
		if change == watch.Added {
			return event, false
		}
		change = watch.Deleted
	}
	return watch.Event{Type: change, Object: wrapEvent(record)}, true
}

// reduce evaluates policies, so that no body gets as far as the informer. It also stamps the relabel grace here, before
// the store, so that no worker can find the record without it.
func (f *feed) reduce(read item, labelMayBeNew bool) *decide.Record {
	w, config := f.watcher, &f.watcher.cluster.config
	switch w.purpose {
	case forPolicies, forFilters, forStop:
		return decide.PolicyRecord(w.resource, read.meta, read.body)
	case forMatching:
		if record := w.cluster.evaluate(w.resource, read, w.plan.rules, nil); record != nil {
			return record
		}
	}
	record := config.Guards.Record(w.resource, read.meta)
	if labelMayBeNew && w.purpose == forExpiry {
		return config.Guards.Following(w.record(record.Key().Path), record, config.Clock.Now())
	}
	return record
}

// fail ends the informer. The error that it returns gives the reflector no cause to sleep.
func (f *feed) fail(err error) error {
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		err = errRestarting
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() == nil {
		f.watcher.setState(failing, err)
		f.cancel(err)
	}
	return context.Canceled
}

func (f *feed) onSilence() {
	f.mu.Lock()
	listed := f.listed
	if !listed && f.ctx.Err() == nil {
		// The list goes on: one that is merely slow must be able to finish.
		f.watcher.setState(failing, errSilent)
		if f.stopStream != nil {
			f.stopStream()
		}
	}
	f.mu.Unlock()
	if listed {
		_ = f.fail(errRestarting)
	}
}

// finishList also starts the wait for the watch that must follow.
func (f *feed) finishList() {
	f.mu.Lock()
	f.listed = true
	f.mu.Unlock()
	f.awaitReopening()
}

func (f *feed) awaitReopening() {
	if w := f.watcher; w.purpose == forStop || w.purpose == forNamespaces && !w.listOnce {
		f.silence.Reset(urgentGap)
	} else {
		f.silence.Reset(silenceLimit)
	}
}

func (f *feed) hasListed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.listed
}

// delivered is called once the consumer has had the first list.
func (f *feed) delivered() {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.firstListOut)
	f.goLiveLocked()
}

func (f *feed) opened() {
	f.silence.Stop()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watching = true
	f.goLiveLocked()
}

func (f *feed) goLiveLocked() {
	select {
	case <-f.firstListOut:
		if f.watching && f.ctx.Err() == nil {
			f.watcher.setState(live, nil)
		}
	default:
	}
}

func (f *feed) awaitFirstList() {
	select {
	case <-f.firstListOut:
	case <-f.ctx.Done():
	}
}

// close is called after the informer has ended.
func (f *feed) close() {
	f.pumps.Wait()
	f.silence.Stop()
}
