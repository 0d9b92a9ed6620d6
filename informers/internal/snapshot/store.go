package snapshot

import (
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

// Memory tells what the last process knew.
type Memory interface {
	Overflows(resource string) bool
	KyvernoHomes() []string
}

// Config is what a Store needs.
type Config struct {
	Scope decide.Scope
	// KyvernoConfig names the ConfigMap with Kyverno's resourceFilters. It may be empty.
	KyvernoConfig types.NamespacedName
	Memory        Memory
}

// Store holds the current Snapshot. It is safe for concurrent use.
type Store struct {
	config  Config
	current atomic.Pointer[Snapshot]
	covered atomic.Pointer[Coverage]
	version atomic.Int64
}

// NewStore returns one in which nothing is served, granted or watched.
func NewStore(config Config) *Store {
	s := &Store{config: config}
	s.Publish(&Snapshot{Permissions: &access.Permissions{Catalog: &access.Catalog{}}})
	return s
}

// Load returns the current Snapshot.
func (s *Store) Load() *Snapshot { return s.current.Load() }

// Permissions returns those of the current Snapshot.
func (s *Store) Permissions() *access.Permissions { return s.Load().Permissions }

// Publish replaces it.
func (s *Store) Publish(next *Snapshot) {
	next.index()
	s.current.Store(next)
}

// Invalidate follows each change to the health or the entries of a watch from which Coverage is derived.
func (s *Store) Invalidate() { s.version.Add(1) }

// Coverage is derived afresh whenever its sources have changed, so that no second copy can go stale.
func (s *Store) Coverage() *Coverage {
	current, version := s.Load(), s.version.Load()
	if known := s.covered.Load(); known != nil && known.Snapshot == current && known.version == version {
		return known
	}
	found := derive(s.config, current, version)
	s.covered.Store(found)
	return found
}
