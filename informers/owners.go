package informers

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

// ownerID is an owner reference, with the namespace in which it was found.
type ownerID struct {
	namespace string
	kind      schema.GroupKind
	name      string
	uid       types.UID
}

func newOwnerID(namespace string, reference metav1.OwnerReference) ownerID {
	return ownerID{namespace, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind(), reference.Name, reference.UID}
}

func sameOwners(a, b []metav1.OwnerReference) bool {
	return slices.EqualFunc(a, b, func(a, b metav1.OwnerReference) bool { return a.UID == b.UID })
}

// owner is a direct or indirect owner of a protected object.
type owner struct {
	ownerID
	foundAt   time.Time
	dependent decide.Key // a protected object below it
	parents   []metav1.OwnerReference
	readAt    time.Time // when the read that gave parents began
}

// owners is the graph of the owners of protected objects. It grows at once, and shrinks only in prune, which marks from
// the protected objects and so is not fooled by cycles. walk.go reads its links.
type owners struct {
	cluster   *Cluster
	pruneSoon signal
	readSoon  signal
	retry     signal // rights or resources may have changed
	rereads   singleflight.Group

	mu          sync.RWMutex
	byNamespace map[string]map[ownerID]*owner
	byUID       map[types.UID]map[ownerID]*owner
	pending     map[string]map[*owner]bool   // by namespace: not read yet
	unreadable  map[string]map[*owner]string // by namespace: the cause and the cure
	queue       []*owner
	rereadAt    map[string]time.Time // by namespace
	loose       bool                 // a link has gone since the last prune
}

func newOwners(cluster *Cluster, pruneSoon signal) *owners {
	return &owners{
		cluster:     cluster,
		pruneSoon:   pruneSoon,
		readSoon:    newSignal(),
		retry:       newSignal(),
		byNamespace: map[string]map[ownerID]*owner{},
		byUID:       map[types.UID]map[ownerID]*owner{},
		pending:     map[string]map[*owner]bool{},
		unreadable:  map[string]map[*owner]string{},
		rereadAt:    map[string]time.Time{},
	}
}

// reach adds the owners that the references name, and has the new ones read.
func (o *owners) reach(namespace string, references []metav1.OwnerReference, dependent decide.Key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.reachLocked(namespace, references, dependent)
}

func (o *owners) reachLocked(namespace string, references []metav1.OwnerReference, dependent decide.Key) {
	for _, reference := range references {
		id := newOwnerID(namespace, reference)
		if o.byNamespace[namespace][id] != nil {
			continue
		}
		found := &owner{ownerID: id, foundAt: o.cluster.config.Clock.Now(), dependent: dependent}
		putNested(o.byNamespace, namespace, id, found)
		putNested(o.byUID, id.uid, id, found)
		putNested(o.pending, namespace, found, true)
		o.queue = append(o.queue, found)
		o.readSoon.send()
	}
}

// loosen notes that a link has gone, so that some owners may no longer lead to a protected object.
func (o *owners) loosen() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.loose = true
	o.pruneSoon.send()
}

// learn records the outcome of reading an owner, and reports whether verdicts in its namespace may have changed.
// An owner that cannot be read keeps the parents that it last had.
func (o *owners) learn(read *owner, began time.Time, parents []metav1.OwnerReference, problem string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byNamespace[read.namespace][read.ownerID] != read || began.Before(read.readAt) {
		return false
	}
	wasPending, wasUnreadable := o.pending[read.namespace][read], o.unreadable[read.namespace][read] != ""
	deleteNested(o.pending, read.namespace, read)
	if problem != "" {
		putNested(o.unreadable, read.namespace, read, problem)
	} else {
		deleteNested(o.unreadable, read.namespace, read)
		if len(read.parents) > 0 && !sameOwners(read.parents, parents) {
			o.loose = true
			o.pruneSoon.send()
		}
		read.parents, read.readAt = parents, began
		o.reachLocked(read.namespace, parents, read.dependent)
	}
	return wasPending && o.pending[read.namespace] == nil || wasUnreadable && o.unreadable[read.namespace] == nil
}

// prune drops the owners that no root leads to, and reports whether there were any.
func (o *owners) prune(rootsGone bool, roots func(visit func(string, []metav1.OwnerReference, decide.Key))) (pruned bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !rootsGone && !o.loose {
		return false
	}
	o.loose = false
	marked := map[*owner]bool{}
	var visit func(string, []metav1.OwnerReference, decide.Key)
	visit = func(namespace string, references []metav1.OwnerReference, dependent decide.Key) {
		for _, reference := range references {
			if next := o.byNamespace[namespace][newOwnerID(namespace, reference)]; next != nil && !marked[next] {
				marked[next], next.dependent = true, dependent
				visit(namespace, next.parents, dependent)
			}
		}
	}
	roots(visit)
	for namespace, all := range o.byNamespace {
		for id, candidate := range all {
			if !marked[candidate] {
				deleteNested(o.byNamespace, namespace, id)
				deleteNested(o.byUID, id.uid, id)
				deleteNested(o.pending, namespace, candidate)
				deleteNested(o.unreadable, namespace, candidate)
				pruned = true
			}
		}
		if len(all) == 0 {
			delete(o.rereadAt, namespace)
		}
	}
	return pruned
}

// describe fills in what the graph means for the record. A cluster-scoped object can own objects in any namespace.
func (o *owners) describe(record *decide.Record, facts *decide.Facts) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if found := anyValue(o.byUID[record.UID()]); found != nil {
		facts.Dependent = found.dependent.String()
	}
	if key := record.Key(); key.Resource.Namespaced {
		facts.OwnersPending = o.pending[key.Namespace()] != nil
		facts.UnreadableOwner = anyValue(o.unreadable[key.Namespace()])
	} else {
		facts.OwnersPending = len(o.pending) > 0
		facts.UnreadableOwner = anyValue(anyValue(o.unreadable))
	}
}
