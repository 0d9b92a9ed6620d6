package informers

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// stableAfter is how long an informer must last for the next failure to count as a first one.
const stableAfter = 30 * time.Second

var (
	errSilent     = fmt.Errorf("no answer for %s", silenceLimit)
	errRestarting = watch.ErrInterrupted
	errNewTerm    = fmt.Errorf("%w, to read the policies afresh", errRestarting)
	errListedOnce = errors.New("lapse lacks the right: grant watch " + grantAdvice)
)

type phase uint8

const (
	starting phase = iota // the first list is under way
	live
	failing // what was last seen stands, but may be out of date
)

type watchState struct {
	phase phase
	err   error
}

// consumer takes what one watcher sees. All calls but admits come one at a time.
type consumer interface {
	// admits reports whether the record is worth keeping.
	admits(*decide.Record) bool
	// put follows a record's arrival in the store. replaced is the record that the same informer had before, and
	// previous the one that the watcher had; they differ in the first list after a restart.
	put(previous, replaced, current *decide.Record)
	remove(*decide.Record)
	// listed follows the delivery of each informer's first list.
	listed()
	// ended follows the end of each informer, and stopped that of the last.
	ended()
	stopped()
}

// watcher keeps one watch going through a series of informers.
//
// An informer says nothing of its state once it has synced, and relists in secret. So each of these lives for one list
// and an unbroken watch, and any gap starts a new one. "live" then means that nothing was missed, and that the consumer
// has had the whole list.
type watcher struct {
	watchKey
	cluster  *Cluster
	consumer consumer
	cancel   context.CancelFunc
	relists  *relists // nil unless it may only list
	// changes counts what a watch on policies has seen come, change or go.
	changes atomic.Int64
	// listedIn is the term in which the list in its store began.
	listedIn atomic.Int64

	state atomic.Pointer[watchState]
	// store is that of the newest informer that has listed. It outlives its informer, as the last known state.
	store atomic.Pointer[cache.Store]
}

// newWatcher leaves the consumer for the caller to set.
func (c *Cluster) newWatcher(key watchKey) *watcher {
	w := &watcher{watchKey: key, cluster: c}
	if key.listOnce {
		w.relists = newRelists()
	}
	w.state.Store(&watchState{})
	return w
}

func (w *watcher) record(path string) *decide.Record { return lookUp(w.store.Load(), path) }

// only returns the record of the one object that it watches, or nil.
func (w *watcher) only() *decide.Record { return w.record(w.namespace + "/" + w.name) }

// all returns the last known records.
func (w *watcher) all() (records []*decide.Record) {
	if store := w.store.Load(); store != nil {
		for _, object := range (*store).List() {
			records = append(records, asRecord(object))
		}
	}
	return records
}

// denied reports whether the API server has refused the last attempt for want of a right.
func (w *watcher) denied() bool { return access.Denied(w.state.Load().err) }

// doubt is the zero Veto unless the watcher could miss a change. One that is merely starting is not worth a report.
func (w *watcher) doubt(consequence string) decide.Veto {
	state := w.state.Load()
	if state.phase == live || errors.Is(state.err, errListedOnce) {
		return decide.Veto{}
	}
	return decide.Veto{Reason: decide.Unknown, Detail: consequence + ": " + w.describe(state), Brief: state.phase == starting || errors.Is(state.err, errRestarting)}
}

// problem is empty while the watch is live.
func (w *watcher) problem() string { return w.describe(w.state.Load()) }

func (w *watcher) describe(state *watchState) string {
	switch state.phase {
	case live:
		return ""
	case starting:
		return fmt.Sprintf("the first list of %s is under way", w.area)
	default:
		return fmt.Sprintf("cannot watch %s: %v", w.area, state.err)
	}
}

func (w *watcher) start(ctx context.Context) {
	ctx, w.cancel = context.WithCancel(ctx)
	w.cluster.goroutines.Go(func() {
		w.run(ctx)
		w.consumer.stopped()
	})
	if matcher, ok := w.consumer.(*matcher); ok {
		w.cluster.goroutines.Go(func() { matcher.run(ctx) })
	}
}

func (w *watcher) stop() { w.cancel() }

func (w *watcher) run(ctx context.Context) {
	clock, backoff := w.cluster.config.Clock, newBackoff()
	for ctx.Err() == nil {
		began := clock.Now()
		err := w.runInformer(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errNewTerm):
			continue
		case errors.Is(err, errListedOnce):
			w.relists.delivered(began)
			w.relists.wanted.await(ctx)
			continue
		case !errors.Is(err, errRestarting):
			w.cluster.config.Metrics.WatchFailures.WithLabelValues(w.resource.String()).Inc()
		}
		if clock.Since(began) > stableAfter {
			backoff = newBackoff()
		}
		sleep(ctx, clock, backoff.Step(), nil)
	}
}

func (w *watcher) setState(phase phase, err error) {
	before := w.state.Swap(&watchState{phase, err})
	if before.phase == phase && classify(before.err) == classify(err) {
		return
	}
	w.cluster.coverageChanged()
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || serverTrouble("", err) != "" {
		w.cluster.refreshSoon.send()
	}
}

// classify tells apart the errors that call for different reports. Their texts vary from one attempt to the next.
func classify(err error) string {
	return fmt.Sprint(apierrors.ReasonForError(err), serverTrouble("", err) != "", errors.Is(err, errRestarting), errors.Is(err, errListedOnce), access.Denied(err))
}

// runInformer runs one informer until its first failure, which it returns.
func (w *watcher) runInformer(parent context.Context) error {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	source := newFeed(ctx, w, cancel)
	defer source.close()
	term := w.cluster.term.Load()
	if w.purpose == forPolicies {
		defer context.AfterFunc(term.over, func() { _ = source.fail(errNewTerm) })()
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(source, w.resource.GroupVersionResource, w.namespace, 0, cache.Indexers{},
		func(options *metav1.ListOptions) { options.LabelSelector = w.selector }).Informer()
	delivery := &delivery{watcher: w, store: informer.GetStore()}
	delivery.before.Store(w.store.Load())
	registration, err := informer.AddEventHandler(delivery)
	err = errors.Join(err, informer.SetTransform(unwrap),
		informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { _ = source.fail(err) }))
	if err != nil {
		_ = source.fail(err)
		return err
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		informer.RunWithContext(ctx)
	}()
	select {
	case <-registration.HasSyncedChecker().Done():
		delivery.publish()
		delivery.before.Store(nil)
		w.listedIn.Store(term.number)
		w.consumer.listed()
		source.delivered()
	case <-ctx.Done():
	}
	<-ended
	w.consumer.ended()
	return context.Cause(ctx)
}

// delivery is the informer's one event handler.
type delivery struct {
	watcher *watcher
	store   cache.Store
	before  atomic.Pointer[cache.Store] // the previous informer's store, until this one has synced
}

// publish makes this informer's store the one that answers. That must come before the consumer hears of its contents.
func (d *delivery) publish() { d.watcher.store.Store(&d.store) }

func (d *delivery) OnAdd(object any, inFirstList bool) {
	current := asRecord(object)
	var previous *decide.Record
	if inFirstList {
		d.publish()
		previous = lookUp(d.before.Load(), current.Key().Path)
	}
	d.watcher.consumer.put(previous, nil, current)
}

func (d *delivery) OnUpdate(old, object any) {
	d.watcher.consumer.put(asRecord(old), asRecord(old), asRecord(object))
}

// OnDelete never gets a tombstone: those come from relists, which the feed refuses.
func (d *delivery) OnDelete(object any) { d.watcher.consumer.remove(asRecord(object)) }
