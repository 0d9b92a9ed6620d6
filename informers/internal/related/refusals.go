package related

import (
	"sync"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/nested"
)

// refusals has the areas whose last list was denied, which the review of rights may not show yet.
type refusals struct {
	mu          sync.Mutex
	byNamespace map[string]map[*decide.Resource]bool
	added       int
}

func (r *refusals) note(where decide.Area, refused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !refused {
		nested.Delete(r.byNamespace, where.Namespace, where.Resource)
	} else if !r.byNamespace[where.Namespace][where.Resource] {
		nested.Put(r.byNamespace, where.Namespace, where.Resource, true)
		r.added++
	}
}

func (r *refusals) has(where decide.Area) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byNamespace[where.Namespace][where.Resource] || r.byNamespace[""][where.Resource]
}

// count grows with each new refusal.
func (r *refusals) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.added
}

func (r *refusals) forget(namespace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byNamespace, namespace)
}
