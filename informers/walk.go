package informers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

const (
	concurrentReads = 8
	// A namespace's links are trusted for linkLife, and for linkCost more for each, which bounds the rereading at
	// 100 requests a second.
	linkLife = time.Second
	linkCost = 10 * time.Millisecond
	// retryDelay is the wait before reading an owner again, unless the cause was a missing right.
	retryDelay = 5 * time.Second
)

// run reads each owner as it is found, and tries again those that could not be read.
func (o *owners) run(ctx context.Context) {
	var retrier sync.WaitGroup
	defer retrier.Wait()
	retrier.Go(func() {
		for o.retry.await(ctx) {
			o.readAll(ctx, o.unreadableOwners())
			sleep(ctx, o.cluster.config.Clock, min(retryDelay, o.cluster.config.DiscoveryInterval), nil)
		}
	})
	var readers errgroup.Group
	readers.SetLimit(concurrentReads)
	for o.readSoon.await(ctx) {
		o.mu.Lock()
		queue := o.queue
		o.queue = nil
		o.mu.Unlock()
		o.readEach(ctx, &readers, queue)
	}
	_ = readers.Wait() // reads report through learn
}

// reread reads again the links that could lead to the record, unless that was done a moment ago.
func (o *owners) reread(ctx context.Context, record *decide.Record) {
	key := record.Key()
	namespaces := []string{key.Namespace()}
	o.mu.RLock()
	relevant := len(o.byNamespace) > 0 && (key.Resource.UsuallyOwns() || o.byUID[record.UID()] != nil)
	if relevant && !key.Resource.Namespaced {
		namespaces = slices.Collect(maps.Keys(o.byNamespace))
	}
	o.mu.RUnlock()
	if !relevant {
		return
	}
	for _, namespace := range namespaces {
		_, _, _ = o.rereads.Do(namespace, func() (any, error) {
			o.rereadNamespace(ctx, namespace)
			return nil, nil
		})
	}
}

func (o *owners) rereadNamespace(ctx context.Context, namespace string) {
	clock := o.cluster.config.Clock
	var stale []*owner
	o.mu.RLock()
	if all := o.byNamespace[namespace]; clock.Since(o.rereadAt[namespace]) > linkLife+time.Duration(len(all))*linkCost {
		for _, link := range all {
			if !o.pending[namespace][link] && o.unreadable[namespace][link] == "" {
				stale = append(stale, link)
			}
		}
	}
	o.mu.RUnlock()
	if len(stale) == 0 {
		return
	}
	o.readAll(ctx, stale)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byNamespace[namespace] != nil {
		o.rereadAt[namespace] = clock.Now()
	}
}

func (o *owners) unreadableOwners() []*owner {
	o.mu.RLock()
	defer o.mu.RUnlock()
	var all []*owner
	for _, inNamespace := range o.unreadable {
		all = slices.AppendSeq(all, maps.Keys(inNamespace))
	}
	return all
}

func (o *owners) readAll(ctx context.Context, links []*owner) {
	var readers errgroup.Group
	readers.SetLimit(concurrentReads)
	o.readEach(ctx, &readers, links)
	_ = readers.Wait() // reads report through learn
}

func (o *owners) readEach(ctx context.Context, readers *errgroup.Group, links []*owner) {
	for _, link := range links {
		readers.Go(func() error {
			began := o.cluster.config.Clock.Now()
			if parents, problem := o.read(ctx, link); o.learn(link, began, parents, problem) {
				o.cluster.config.Sink.Reconsider(decide.Unknown, link.namespace)
			}
			return nil
		})
	}
}

// read returns the owner's own owners. An owner that does not exist has none.
func (o *owners) read(ctx context.Context, link *owner) (parents []metav1.OwnerReference, problem string) {
	served := o.cluster.layout.Load().catalog
	resource, namespace := served.kinds[link.kind], link.namespace
	switch {
	case resource == nil && served.failedGroups[link.kind.Group]:
		return nil, fmt.Sprintf("discovery of the API group %s fails: repair or remove its APIService", link.kind.Group)
	case resource == nil && served.takenAt.Before(link.foundAt):
		o.cluster.refreshSoon.send()
		return nil, fmt.Sprintf("the kind %q of an owner is being looked up", link.kind)
	case resource == nil || resource.Namespaced && namespace == "":
		return nil, ""
	case !resource.Namespaced:
		namespace = ""
	}
	object, err := o.cluster.source(area{resource, namespace}, false).get(ctx, link.name)
	switch {
	case apierrors.IsForbidden(err) || o.cluster.denies(verbGet, area{resource, namespace}):
		return nil, fmt.Sprintf("cannot get %s: grant get %s", area{resource, namespace}, grantAdvice)
	case apierrors.IsNotFound(err) || err == nil && object.meta.UID != link.uid:
		return nil, ""
	case err != nil:
		o.retry.send()
		return nil, fmt.Sprintf("cannot get %s: %v", area{resource, namespace}, err)
	default:
		return object.meta.OwnerReferences, ""
	}
}
