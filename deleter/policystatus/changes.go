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

	mu         sync.Mutex
	all        bool
	namespaces sets.Set[string]
}

// Recount has the status of the namespace's policies, and of the cluster policies, brought up to date soon.
func (s *Store) Recount(namespace string) {
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	s.changes.namespaces.Insert(namespace)
	s.changes.some.Send()
}

// RecountFor is Recount for whatever a change to the dependency concerns.
func (s *Store) RecountFor(dependency decide.Dependency) {
	if namespace, isLocal := dependency.Namespace(); isLocal {
		s.Recount(namespace)
		return
	}
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	s.changes.all = true
	s.changes.some.Send()
}

// take returns a test for the namespaces of the policies that the changes so far concern.
func (c *changes) take() func(namespace string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, namespaces := c.all, c.namespaces
	c.all, c.namespaces = false, sets.New[string]()
	return func(namespace string) bool { return all || namespace == "" || namespaces.Has(namespace) }
}
