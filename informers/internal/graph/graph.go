// Package graph knows what would go along with an object: which protected objects its deletion would reach, through
// owners, Namespaces, CRDs and the cascades of Kubernetes' controllers.
//
// It has a node for each protected object, and for each link: an object whose deletion would take one along. It
// grows upwards from the protected objects by reading, and is searched downwards from an object that is due.
package graph

import (
	"context"
	"errors"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// ErrDenied marks a read that lapse has no right to make.
var ErrDenied = errors.New("lapse lacks the right")

// Object is what ties one object to those that would take it along.
type Object struct {
	UID       types.UID
	Owners    []metav1.OwnerReference
	Bindings  []decide.Binding
	Finalizer metav1.DeletionPropagation
	// Until is the end of its protection, if that has one. The graph reads no clock for it: its vetoes carry it.
	Until time.Time
	// Copied is set if its protection is a copy of its Service's.
	Copied bool
}

// Reader is the graph's view of the cluster. All but Get answer from memory, and must not call the graph.
type Reader interface {
	// Get returns nil for an object that is known not to exist.
	Get(context.Context, decide.ObjectID) (*Object, error)
	// Resolve finds the resource of an owner reference that was seen at the given time. It returns nil for a kind of
	// which no object can be deleted, and an error if that is not known.
	Resolve(kind schema.GroupVersionKind, seen time.Time) (*decide.Resource, error)
	// Resource returns nil for one that is not served.
	Resource(schema.GroupResource) *decide.Resource
	// BindsByBody reports whether a protected object of the resource must be read for its bindings.
	BindsByBody(*decide.Resource) bool
	// Vouches reports whether a protection in that place would be known now. seen tells a protection that was seen to
	// end from one that is merely out of sight.
	Vouches(resource schema.GroupResource, namespace string, seen bool) bool
}

// Config is what a Graph needs.
type Config struct {
	Reader Reader
	Clock  clock.Clock
	// Wake announces a dependency of its vetoes. No lock is held.
	Wake func(decide.Dependency)
	// Changed reports a change to what Protections returns. It must not block, nor call the graph.
	Changed func()
}

// node is a protected object as one source sees it, or a link.
type node struct {
	id     decide.ObjectID
	source *Source // nil for a link
	object *Object // nil for a link that has not been read, or does not exist
	absent bool
	seenAt time.Time // when object was set

	parents  []*edge
	children map[*edge]bool

	unread       bool      // its next read is awaited
	queued       bool      // in Graph.queue
	outdatedAt   time.Time // no read that began before counts
	failure      error     // of the last read
	failedAt     time.Time // the first of the failures in a row
	unresolved   error     // why the resource of one of its owners is not known
	unresolvedAt time.Time

	endedAt time.Time // zero while its protection lasts
	endSeen bool
}

// edge says that deleting the parent deletes the child.
type edge struct {
	parent, child *node
	uid           types.UID // the parent's; empty for any
	owner         bool      // an ownerReference, which propagation can cut
}

// Graph is safe for concurrent use.
type Graph struct {
	config    Config
	readSoon  wake.Signal
	sweepSoon wake.Signal
	retrySoon wake.Signal
	rereads   *fresh.Cache[string, struct{}]

	mu      sync.RWMutex
	sources map[*Source]bool // those that have a node
	// links and troubled go by namespace. A troubled node may have parents that the graph does not.
	links    map[string]map[decide.ObjectID]*node
	troubled map[string]map[*node]bool
	queue    []*node
	ended    map[*node]bool
	// loosened holds the objects below which an edge has gone since the last sweep.
	loosened map[decide.ObjectID]bool
	// calmed holds the namespaces in which trouble has ended since the last announcement.
	calmed map[string]bool
	// supposed holds the objects for which just that source counts. It is empty but in a single look.
	supposed map[decide.ObjectID]*Source
}

// New returns an empty Graph.
func New(config Config) *Graph {
	return &Graph{
		config: config, rereads: fresh.New[string, struct{}](config.Clock),
		readSoon: wake.NewSignal(), sweepSoon: wake.NewSignal(), retrySoon: wake.NewSignal(),
		sources: map[*Source]bool{}, links: map[string]map[decide.ObjectID]*node{}, troubled: map[string]map[*node]bool{},
		ended: map[*node]bool{}, loosened: map[decide.ObjectID]bool{}, calmed: map[string]bool{}, supposed: map[decide.ObjectID]*Source{},
	}
}

// edit runs change under the lock, and then announces the trouble that has ended.
func (g *Graph) edit(change func()) {
	g.mu.Lock()
	change()
	var calmed []string
	for namespace := range g.calmed {
		if !g.readsLocked(namespace) {
			calmed = append(calmed, namespace)
			delete(g.calmed, namespace)
		}
	}
	g.mu.Unlock()
	for _, namespace := range calmed {
		g.config.Wake(decide.OnOwners(namespace))
	}
}

// readsLocked reports whether a first read is awaited in the namespace. The end of the last is the time to announce.
func (g *Graph) readsLocked(namespace string) bool {
	for n := range g.troubled[namespace] {
		if n.unread && n.failure == nil {
			return true
		}
	}
	return false
}
