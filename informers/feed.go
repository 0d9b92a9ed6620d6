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
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/watch"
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

	watcher      *watcher
	client       source
	ctx          context.Context // the informer's
	cancel       context.CancelCauseFunc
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
	version, err := readAll(ctx, options.LabelSelector, func(read item) {
		if record := f.reduce(read); record != nil && f.watcher.consumer.admits(record) {
			list.Items = append(list.Items, wrap(record))
		}
	})
	if err == nil {
		err = f.ctx.Err() // an object may have been left out
	}
	if err != nil {
		return nil, f.fail(err)
	}
	list.SetResourceVersion(version)
	f.finishList()
	return list, nil
}

// Watch serves both the streaming list and the watch that follows a list. To the reflector neither ever ends.
func (f *feed) Watch(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	ctx, cancel := context.WithCancel(ctx)
	var stream apiwatch.Interface
	if options.SendInitialEvents != nil && *options.SendInitialEvents {
		if stream = f.stream(ctx, options); stream == nil {
			cancel()
			return nil, errUseList
		}
	}
	events := make(chan apiwatch.Event)
	result := apiwatch.NewProxyWatcher(events)
	send := func(event apiwatch.Event) {
		select {
		case events <- event:
		case <-result.StopChan():
			cancel()
		}
	}
	f.pumps.Go(func() {
		defer close(events)
		defer cancel()
		version, listed := options.ResourceVersion, stream == nil
		if !listed {
			version, listed = f.pumpList(stream, send)
		}
		if listed {
			err := f.follow(ctx, options.LabelSelector, version, send)
			f.awaitFirstList() // it is the best that is known, so it is not thrown away
			_ = f.fail(err)
		}
	})
	return result, nil
}

// stream returns nil if the reflector is to use LIST instead.
func (f *feed) stream(ctx context.Context, options metav1.ListOptions) apiwatch.Interface {
	f.mu.Lock()
	refused := f.stopStream != nil || f.listed || f.watcher.listOnce
	if !refused {
		ctx, f.stopStream = context.WithCancel(ctx)
	}
	f.mu.Unlock()
	if refused {
		return nil
	}
	source, err := f.client.watch(ctx, options)
	if err != nil {
		return nil
	}
	return source
}

// pumpList translates the initial events, and returns the version at their end if that comes.
func (f *feed) pumpList(source apiwatch.Interface, send func(apiwatch.Event)) (version string, complete bool) {
	defer source.Stop()
	for event := range source.ResultChan() {
		read, isObject := asItem(event.Object)
		// A change amid the initial events shows a server that ignores sendInitialEvents, and will never mark their end.
		if !isObject || f.ctx.Err() != nil || event.Type != apiwatch.Added && event.Type != apiwatch.Bookmark {
			break
		}
		f.silence.Reset(silenceLimit)
		if complete = event.Type == apiwatch.Bookmark && read.meta.Annotations[metav1.InitialEventsAnnotationKey] == "true"; complete {
			f.finishList()
		}
		if f.translate(event.Type, read, send); complete {
			return read.meta.ResourceVersion, true
		}
	}
	return "", false
}

// follow translates the changes after the list, until it fails.
func (f *feed) follow(ctx context.Context, selector, version string, send func(apiwatch.Event)) error {
	w, gap := f.watcher, silenceLimit
	if w.listOnce {
		return errListedOnce
	} else if w.purpose == forStop || w.purpose == forNamespaces {
		gap = urgentGap
	}
	return watch.Follow(ctx, watch.Config{
		Open: f.client.watch, Selector: selector, Version: version, MaxGap: gap, Opened: f.opened, Clock: w.cluster.config.Clock,
		Take: func(event apiwatch.Event) {
			// Whether a label is new is told from the store, which must hold the first list by then.
			f.awaitFirstList()
			if read, isObject := asItem(event.Object); isObject {
				read.live = true
				f.translate(event.Type, read, send)
			}
		},
	})
}

func (f *feed) translate(change apiwatch.EventType, read item, send func(apiwatch.Event)) {
	switch w := f.watcher; change {
	case apiwatch.Bookmark:
		bookmark := &unstructured.Unstructured{}
		bookmark.SetResourceVersion(read.meta.ResourceVersion)
		bookmark.SetAnnotations(read.meta.Annotations)
		send(apiwatch.Event{Type: change, Object: bookmark})
	case apiwatch.Deleted:
		send(apiwatch.Event{Type: change, Object: wrapEvent(w.cluster.config.Guards.Record(w.resource, read.meta))})
	default:
		switch record := f.reduce(read); {
		case record == nil: // the informer is ending
		case w.consumer.admits(record):
			send(apiwatch.Event{Type: change, Object: wrapEvent(record)})
		case change != apiwatch.Added:
			send(apiwatch.Event{Type: apiwatch.Deleted, Object: wrapEvent(record)})
		}
	}
}

// reduce counts as progress of the first list, however long the policies wait for their turn.
func (f *feed) reduce(read item) *decide.Record {
	if !read.live {
		f.silence.Stop()
		defer f.silence.Reset(silenceLimit)
	}
	return f.watcher.reduce(f.ctx, read)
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

// onSilence lets the list go on: one that is merely slow must be able to finish.
func (f *feed) onSilence() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.listed && f.ctx.Err() == nil {
		f.watcher.setState(failing, errSilent)
		if f.stopStream != nil {
			f.stopStream()
		}
	}
}

func (f *feed) finishList() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listed = true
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
