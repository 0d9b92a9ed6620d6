package watch

import (
	"context"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/kube-lapse/lapse/scheduler/wake"
)

// feedDepth is how many events may wait for the informer, so that reading and storing do not take turns at each.
const feedDepth = 128

// feed is the dynamic client of one informer, and its event handler. One goroutine calls send, flush and close.
//
// The informer starts with the first entry. Most watches never have one, and an informer has seven goroutines.
type feed[T Entry] struct {
	dynamic.ResourceInterface // nil: an informer calls only List and Watch

	watcher *Watcher[T]
	ctx     context.Context
	cancel  context.CancelFunc
	store   *Store[T]
	// The handler hears of nothing before the flush.
	flushed atomic.Bool

	// These are nil until the informer starts.
	events chan apiwatch.Event
	ended  chan struct{}
	// started publishes them to await.
	started atomic.Bool
	// A marker is the removal of no entry. It marks a place in the informer's queue.
	markersSent, markersSeen atomic.Int64
	markerSeen               wake.Signal
}

func newFeed[T Entry](ctx context.Context, w *Watcher[T]) *feed[T] {
	f := &feed[T]{watcher: w, store: &Store[T]{}, markerSeen: wake.NewSignal()}
	f.ctx, f.cancel = context.WithCancel(ctx)
	return f
}

func (f *feed[T]) send(change apiwatch.EventType, entry T) {
	if f.events == nil && change == apiwatch.Deleted {
		f.watcher.config.Handler.Remove(entry)
		return
	} else if f.events == nil {
		f.start()
	}
	select {
	case f.events <- apiwatch.Event{Type: change, Object: wrap(entry)}:
	case <-f.ctx.Done():
	}
}

func (f *feed[T]) start() {
	f.events, f.ended = make(chan apiwatch.Event, feedDepth), make(chan struct{})
	f.started.Store(true)
	informer := dynamicinformer.NewFilteredDynamicInformer(f, f.watcher.Resource.GroupVersionResource, f.watcher.Namespace, 0, cache.Indexers{}, nil).Informer()
	// These fail only for an informer that has started.
	_ = informer.SetTransform(unwrap)
	_, _ = informer.AddEventHandler(f)
	f.store.entries.Store(new(informer.GetStore()))
	go func() {
		defer close(f.ended)
		informer.RunWithContext(f.ctx)
	}()
}

// flush returns once all that has been sent is in the store.
func (f *feed[T]) flush() error {
	_ = f.await(f.ctx) // it fails only along with f.ctx
	f.flushed.Store(f.ctx.Err() == nil)
	return f.ctx.Err()
}

// await returns nil once the informer has dealt with all that has been sent. Calls must come one at a time, from any
// goroutine, and ctx must end along with the feed's.
func (f *feed[T]) await(ctx context.Context) error {
	if !f.started.Load() {
		return ctx.Err()
	}
	select {
	case f.events <- apiwatch.Event{Type: apiwatch.Deleted, Object: wrap(*new(T))}:
	case <-ctx.Done():
		return ctx.Err()
	}
	for sent := f.markersSent.Add(1); f.markersSeen.Load() < sent && ctx.Err() == nil; {
		f.markerSeen.Await(ctx)
	}
	return ctx.Err()
}

// close discards the events that the handler has not had, and returns once it will get no more.
func (f *feed[T]) close() {
	if f.cancel(); f.events != nil {
		<-f.ended
	}
}

func (f *feed[T]) Resource(schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return f
}

func (f *feed[T]) Namespace(string) dynamic.ResourceInterface { return f }

// IsWatchListSemanticsUnSupported has the informer begin with List.
func (f *feed[T]) IsWatchListSemanticsUnSupported() bool { return true }

// List is empty, and the first list comes as events. Otherwise the informer would hold three copies of it at once.
func (f *feed[T]) List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	return &unstructured.UnstructuredList{}, nil
}

// Watch never ends, so the informer never lists again.
func (f *feed[T]) Watch(context.Context, metav1.ListOptions) (apiwatch.Interface, error) {
	return apiwatch.NewProxyWatcher(f.events), nil
}

func (f *feed[T]) OnAdd(object any, _ bool) { f.OnUpdate(nil, object) }

func (f *feed[T]) OnUpdate(old, object any) {
	if f.flushed.Load() {
		f.watcher.config.Handler.Put(entryOf[T](old), entryOf[T](old), entryOf[T](object))
	}
}

func (f *feed[T]) OnDelete(object any) {
	if entry := entryOf[T](object); entry == *new(T) {
		f.markersSeen.Add(1)
		f.markerSeen.Send()
	} else {
		f.watcher.config.Handler.Remove(entry)
	}
}
