package policystatus

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// changes says whose status may be out of date, so that one tenant's change has no other's objects counted again.
type changes struct {
	some wake.Signal

	mu      sync.Mutex
	pending changeSet
}

// changeSet is the changes between two passes. Any of them concerns the cluster policies.
type changeSet struct {
	all bool
	// namespaces holds those in which any verdict may have changed, and touched those in which just some keys have.
	namespaces, touched sets.Set[string]
	batches             [batchCount]bool // of those keys
}

func newChangeSet() changeSet {
	return changeSet{namespaces: sets.New[string](), touched: sets.New[string]()}
}

func (c *changeSet) concerns(namespace string) bool {
	return c.all || namespace == "" || c.namespaces.Has(namespace) || c.touched.Has(namespace)
}

// concernsAll reports whether each object of the namespace's policies must be counted again.
func (c *changeSet) concernsAll(namespace string) bool {
	return c.all || c.namespaces.Has(namespace) || namespace == "" && len(c.namespaces) > 0
}

func (c *changes) add(change func(*changeSet)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.pending)
	c.some.Send()
}

// Recount has the status of the namespace's policies, and of the cluster policies, brought up to date soon.
func (s *Store) Recount(namespace string) {
	s.changes.add(func(c *changeSet) { c.namespaces.Insert(namespace) })
}

// RecountKey is Recount for a change to one object's verdicts alone.
func (s *Store) RecountKey(key decide.Key) {
	s.changes.add(func(c *changeSet) {
		c.touched.Insert(key.Namespace())
		c.batches[batchOf(key)] = true
	})
}

// RecountFor is Recount for whatever a change to the dependency concerns.
func (s *Store) RecountFor(dependency decide.Dependency) {
	if namespace, isLocal := dependency.Namespace(); isLocal {
		s.Recount(namespace)
	} else {
		s.changes.add(func(c *changeSet) { c.all = true })
	}
}

func (c *changes) take() *changeSet {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.pending
	c.pending = newChangeSet()
	return &taken
}
