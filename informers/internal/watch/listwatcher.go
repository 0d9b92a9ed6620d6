package watch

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

	"github.com/kube-lapse/lapse/informers/internal/source"
)

const (
	// listSilence is how long a first list may make no progress, or a closed watch take to reopen.
	listSilence = 10 * time.Second
	// urgentGap takes its place for reopening a watch that is urgent.
	urgentGap = time.Second
)

// errUseList makes the reflector fall back from a streaming list to LIST. Given the real error it might instead sleep
// past a cancellation, or stream again without end.
var errUseList = errors.New("the streaming list did not complete")

// listWatcher is the dynamic client of one informer. It hands over entries in place of objects, and ends the
// informer at the first gap in what it has seen.
type listWatcher[T Entry] struct {
	dynamic.ResourceInterface // nil: an informer calls only List and Watch

	watcher      *Watcher[T]
	ctx          context.Context // the informer's
	cancel       context.CancelCauseFunc
	firstListOut chan struct{} // closed once the handler has had the first list
	pumps        sync.WaitGroup

	mu         sync.Mutex
	listed     bool
	watching   bool               // a watch has followed the list
	stopStream context.CancelFunc // set by the one attempt at a streaming list
	silence    clock.Timer
}

func newListWatcher[T Entry](ctx context.Context, w *Watcher[T], cancel context.CancelCauseFunc) *listWatcher[T] {
	l := &listWatcher[T]{
		watcher:      w,
		ctx:          ctx,
		cancel:       cancel,
		firstListOut: make(chan struct{}),
	}
	l.silence = w.clock.AfterFunc(listSilence, l.onSilence)
	return l
}

func (l *listWatcher[T]) Resource(schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return l
}

func (l *listWatcher[T]) Namespace(string) dynamic.ResourceInterface { return l }

// List pages by itself and keeps only the entries. The reflector's own LIST would hold every object at once.
func (l *listWatcher[T]) List(ctx context.Context, _ metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	if l.hasListed() {
		return nil, l.fail(errInterrupted)
	}
	list := &unstructured.UnstructuredList{}
	version, err := l.watcher.list(ctx, func(read source.Item) {
		if entry, keep := l.reduce(read); keep {
			list.Items = append(list.Items, wrap(entry))
		}
	})
	if err == nil {
		err = l.ctx.Err() // an object may have been left out
	}
	if err != nil {
		return nil, l.fail(err)
	}
	list.SetResourceVersion(version)
	l.finishList()
	return list, nil
}

// Watch serves both the streaming list and the watch that follows a list. To the reflector neither ever ends.
func (l *listWatcher[T]) Watch(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	ctx, cancel := context.WithCancel(ctx)
	var stream apiwatch.Interface
	if options.SendInitialEvents != nil && *options.SendInitialEvents {
		if stream = l.stream(ctx, options); stream == nil {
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
	l.pumps.Go(func() {
		defer close(events)
		defer cancel()
		version, listed := options.ResourceVersion, stream == nil
		if !listed {
			version, listed = l.pumpList(stream, send)
		}
		if listed {
			err := l.follow(ctx, version, send)
			l.awaitFirstList() // it is the best that is known, so it is not thrown away
			_ = l.fail(err)
		}
	})
	return result, nil
}

// stream returns nil if the reflector is to use LIST instead.
func (l *listWatcher[T]) stream(ctx context.Context, options metav1.ListOptions) apiwatch.Interface {
	l.mu.Lock()
	refused := l.stopStream != nil || l.listed || l.watcher.Access != ByWatch
	if !refused {
		ctx, l.stopStream = context.WithCancel(ctx)
	}
	l.mu.Unlock()
	if refused {
		return nil
	}
	options.LabelSelector = l.watcher.Selector
	stream, err := l.watcher.config.Source.Watch(ctx, options)
	if err != nil {
		return nil
	}
	return stream
}

// pumpList translates the initial events, and returns the version at their end if that comes.
func (l *listWatcher[T]) pumpList(stream apiwatch.Interface, send func(apiwatch.Event)) (version string, complete bool) {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		read, isObject := source.AsItem(event.Object)
		// A change amid the initial events shows a server that ignores sendInitialEvents, and will never mark their end.
		if !isObject || l.ctx.Err() != nil || event.Type != apiwatch.Added && event.Type != apiwatch.Bookmark {
			break
		}
		l.silence.Reset(listSilence)
		if complete = event.Type == apiwatch.Bookmark && read.Meta.Annotations[metav1.InitialEventsAnnotationKey] == "true"; complete {
			l.finishList()
		}
		if l.translate(event.Type, read, send); complete {
			return read.Meta.ResourceVersion, true
		}
	}
	return "", false
}

// follow translates the changes after the list, until it fails.
func (l *listWatcher[T]) follow(ctx context.Context, version string, send func(apiwatch.Event)) error {
	w, gap := l.watcher, listSilence
	if w.Access != ByWatch {
		return errListedOnce
	} else if w.config.Urgent {
		gap = urgentGap
	}
	return follow(ctx, following{
		Open: w.config.Source.Watch, Selector: w.Selector, Version: version, MaxGap: gap, Opened: l.opened, Clock: w.clock,
		Take: func(event apiwatch.Event) {
			// Whether a label is new is told from the store, which must hold the first list by then.
			l.awaitFirstList()
			if read, isObject := source.AsItem(event.Object); isObject {
				read.Live = true
				l.translate(event.Type, read, send)
			}
		},
	})
}

func (l *listWatcher[T]) translate(change apiwatch.EventType, read source.Item, send func(apiwatch.Event)) {
	if change == apiwatch.Bookmark {
		bookmark := &unstructured.Unstructured{}
		bookmark.SetResourceVersion(read.Meta.ResourceVersion)
		bookmark.SetAnnotations(read.Meta.Annotations)
		send(apiwatch.Event{Type: change, Object: bookmark})
		return
	}
	read.Gone = change == apiwatch.Deleted
	switch entry, keep := l.reduce(read); {
	case entry == *new(T): // the informer is ending
	case keep:
		send(apiwatch.Event{Type: change, Object: wrapEvent(entry)})
	case change != apiwatch.Added:
		send(apiwatch.Event{Type: apiwatch.Deleted, Object: wrapEvent(entry)})
	}
}

// reduce counts as progress of the first list, however long the reducer waits.
func (l *listWatcher[T]) reduce(read source.Item) (T, bool) {
	if !read.Live {
		l.silence.Stop()
		defer l.silence.Reset(listSilence)
	}
	return l.watcher.config.Reduce(l.ctx, read, l.watcher.store.Load())
}

// fail ends the informer. The error that it returns gives the reflector no cause to sleep.
func (l *listWatcher[T]) fail(err error) error {
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		err = errInterrupted
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.watcher.setHealth(failing, err)
		l.cancel(err)
	}
	return context.Canceled
}

// onSilence lets the list go on: one that is merely slow must be able to finish.
func (l *listWatcher[T]) onSilence() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.listed && l.ctx.Err() == nil {
		l.watcher.setHealth(failing, errSilent)
		if l.stopStream != nil {
			l.stopStream()
		}
	}
}

func (l *listWatcher[T]) finishList() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listed = true
}

func (l *listWatcher[T]) hasListed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.listed
}

// delivered is called once the handler has had the first list.
func (l *listWatcher[T]) delivered() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.firstListOut)
	l.goLiveLocked()
}

func (l *listWatcher[T]) opened() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watching = true
	l.goLiveLocked()
}

func (l *listWatcher[T]) goLiveLocked() {
	select {
	case <-l.firstListOut:
		if l.watching && l.ctx.Err() == nil {
			l.watcher.setHealth(live, nil)
		}
	default:
	}
}

func (l *listWatcher[T]) awaitFirstList() {
	select {
	case <-l.firstListOut:
	case <-l.ctx.Done():
	}
}

// close is called after the informer has ended.
func (l *listWatcher[T]) close() {
	l.pumps.Wait()
	l.silence.Stop()
}
