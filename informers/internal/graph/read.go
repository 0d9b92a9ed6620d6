package graph

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	concurrentReads = 8
	// retryDelay is the wait before a read that has failed is made again, unless the cause was a missing right.
	retryDelay = time.Second
)

// ErrLookingUp is Resolve's error for a kind that may be newer than the last discovery.
var ErrLookingUp = errors.New("the kind of an owner is being looked up")

// Run reads the links as they are found, and ends protections, until ctx ends.
func (g *Graph) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() {
		for g.await(ctx, g.sweepSoon, linger) {
			g.sweep()
		}
	})
	loops.Go(func() {
		for g.await(ctx, g.retrySoon, retryDelay) {
			g.retry(ctx)
		}
	})
	var readers errgroup.Group
	readers.SetLimit(concurrentReads)
	for g.await(ctx, g.readSoon, 0) {
		g.start(ctx, &readers, g.takeQueue())
	}
	_ = readers.Wait() // reads report through learn
}

// await waits for the signal and then for the delay. It reports false if ctx has ended.
func (g *Graph) await(ctx context.Context, signal wake.Signal, delay time.Duration) bool {
	return signal.Await(ctx) && wake.Sleep(ctx, g.config.Clock, delay)
}

// ReadAll takes the place of Run for a single look at a cluster.
func (g *Graph) ReadAll(ctx context.Context) {
	for queue := g.takeQueue(); len(queue) > 0; queue = g.takeQueue() {
		g.read(ctx, queue)
	}
}

func (g *Graph) takeQueue() (queue []*node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	queue, g.queue = g.queue, nil
	for _, n := range queue {
		n.queued = false
	}
	return slices.DeleteFunc(queue, func(n *node) bool { return !n.unread })
}

func (g *Graph) retry(ctx context.Context) {
	var failing []*node
	g.edit(func() {
		for _, nodes := range g.troubled {
			for n := range nodes {
				if n.failure != nil && !errors.Is(n.failure, ErrDenied) {
					failing = append(failing, n)
				}
			}
		}
	})
	g.read(ctx, failing)
}

// Reread reads again the links that could lead to the key's object, unless that was done a moment ago.
func (g *Graph) Reread(ctx context.Context, key decide.Key) {
	namespace := key.Namespace()
	g.mu.RLock()
	some := len(g.links[namespace]) > 0
	g.mu.RUnlock()
	if !some {
		return
	}
	g.rereads.Get(namespace, func() (struct{}, int) {
		var links []*node
		g.mu.RLock()
		for place, nodes := range g.links {
			if namespace == "" || place == namespace {
				links = slices.AppendSeq(links, maps.Values(nodes))
			}
		}
		links = slices.DeleteFunc(unwatched(links), func(n *node) bool { return n.unread || n.failure != nil })
		g.mu.RUnlock()
		g.read(ctx, links)
		return struct{}{}, len(links)
	})
}

// Recheck reads again the links by which an object is held, and returns the protected object at their end.
func (g *Graph) Recheck(ctx context.Context, record *decide.Record, propagation metav1.DeletionPropagation) (protected decide.ObjectID, held bool) {
	g.mu.RLock()
	path := g.pathLocked(record, propagation)
	g.mu.RUnlock()
	if path == nil {
		return protected, false
	}
	protected = path[0].id
	g.read(ctx, unwatched(path))
	return protected, true
}

// Outdate has a link read again, if the graph has it. It is for those that a watch shows.
func (g *Graph) Outdate(id decide.ObjectID) {
	g.edit(func() {
		if n := g.links[id.Namespace][id]; n != nil {
			g.outdateLocked(n)
		}
	})
}

// Review follows a look at the cluster's resources and at lapse's rights, either of which may have changed.
func (g *Graph) Review() {
	g.edit(func() {
		for source := range g.sources {
			for _, n := range source.nodes {
				if source.readsBodies(n.id) && n.outdatedAt.IsZero() {
					g.outdateLocked(n)
				}
				g.reviewLocked(n)
			}
		}
		for _, nodes := range g.links {
			for _, n := range nodes {
				g.reviewLocked(n)
			}
		}
	})
	g.sweepSoon.Send()
}

func (g *Graph) reviewLocked(n *node) {
	doubted := n.unresolved != nil
	if g.connectLocked(n); doubted {
		g.calmed[n.id.Namespace] = true // its cause may be another now
	}
	if errors.Is(n.failure, ErrDenied) {
		g.outdateLocked(n)
	}
}

func (g *Graph) read(ctx context.Context, nodes []*node) {
	var readers errgroup.Group
	readers.SetLimit(concurrentReads)
	g.start(ctx, &readers, nodes)
	_ = readers.Wait() // reads report through learn
}

func (g *Graph) start(ctx context.Context, readers *errgroup.Group, nodes []*node) {
	for _, n := range nodes {
		readers.Go(func() error {
			began := g.config.Clock.Now()
			object, err := g.config.Reader.Get(ctx, n.id)
			g.edit(func() { g.learnLocked(n, began, object, err) })
			return nil
		})
	}
}

// learnLocked records the outcome of a read. A node that cannot be read keeps the parents that it last had.
func (g *Graph) learnLocked(n *node, began time.Time, object *Object, err error) {
	if !g.hasLocked(n) || began.Before(n.outdatedAt) {
		return
	}
	// No reference says that a CRD or a Node has an owner, so the lack of a right on it is a no.
	if errors.Is(err, ErrDenied) && n.source == nil && n.id.Namespace == "" && !n.isOwner() {
		object, err = cmp.Or(n.object, &Object{}), nil
	}
	if err != nil && (n.failure == nil || n.outdatedAt.Sub(n.failedAt) < spillOver && !errors.Is(err, ErrDenied)) {
		g.calmed[n.id.Namespace] = true // a brief wait has become a lasting one, or spillOver may have passed
	}
	if n.failure == nil {
		n.failedAt = began
	}
	n.unread, n.outdatedAt, n.failure = false, began, err
	switch {
	case err != nil:
		if !errors.Is(err, ErrDenied) {
			g.retrySoon.Send()
		}
	case n.source != nil && object != nil && object.UID == n.object.UID: // all else comes from its watch
		n.object.Bindings, n.seenAt = object.Bindings, began
		g.noteChange(n)
	case n.source == nil:
		if reflect.DeepEqual(n.object, object) && n.absent == (object == nil) {
			break
		}
		if !n.seenAt.IsZero() {
			g.loosenLocked(n)
		}
		n.object, n.absent, n.seenAt = object, object == nil, began
	}
	g.connectLocked(n)
}
