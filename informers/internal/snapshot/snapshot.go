// Package snapshot is what the parts of informers read of one another: what is served, granted and watched at one
// moment, and where that leaves lapse unable to see. It makes no request.
package snapshot

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// Records watches objects that can expire or be protected.
type Records = watch.Watcher[*decide.Record]

// Namespaces watches those.
type Namespaces = watch.Watcher[*decide.Namespace]

// Documents watches objects that steer lapse.
type Documents = watch.Watcher[*decide.Document]

// Filters watches one of Kyverno's ConfigMaps.
type Filters = watch.Watcher[*FilterList]

// FilterList is one of Kyverno's ConfigMaps, with its resourceFilters.
type FilterList struct {
	*decide.Document
	kyverno.Filters
}

// Snapshot is immutable, though its watchers go on.
type Snapshot struct {
	*access.Permissions
	// Labelled watches the objects with the TTL label, "never" among them, and Protected those that a protection label picks.
	Labelled, Protected []*Records
	// Releases watches Helm's, with or without the label. No guard rests on it.
	Releases []*Records
	// Namespaces has one watcher of them all or, if lapse runs on Roles alone, one for each that it may get.
	Namespaces []*Namespaces
	// Definitions watches the CRDs and APIServices, which say what discovery should have.
	Definitions []*Documents
	// Policies watches them, and Exceptions the exceptions to them.
	Policies, Exceptions []*Documents
	// Renewals watches those by which the members of a Namespace renew it.
	Renewals []*Documents
	// KyvernoRoles watches the cluster-scoped roles and bindings that say where Kyverno is installed.
	KyvernoRoles []*Documents
	Filters      []*Filters
	// Stops watches the ConfigMaps with the emergency stop, and Installs those of other installs.
	Stops, Installs []*Documents
	// Confined is set while lapse runs on Roles alone, and MayConfine until it has had the rights on Namespaces.
	Confined, MayConfine bool
	// Idle holds the versions of the CRDs that serve nothing by their own account, by name.
	Idle map[string]string

	// Store.Publish derives these.
	labelledIn map[decide.Area]*Records
	namespaces map[string]*Namespaces // by the name that each is limited to
	unwatched  []*watch.Watch         // the guards that may only list, and so yield no deadlines
}

func (s *Snapshot) index() {
	s.labelledIn, s.namespaces, s.unwatched = map[decide.Area]*Records{}, map[string]*Namespaces{}, nil
	for _, w := range slices.Concat(s.Labelled, s.Releases) {
		if w.Access == watch.ByWatch {
			s.labelledIn[w.Area] = w
		}
	}
	for _, w := range s.Namespaces {
		s.namespaces[w.Name] = w
	}
	for _, w := range s.Guards() {
		if w.Access == watch.ByList {
			s.unwatched = append(s.unwatched, w)
		}
	}
}

// WatchesOf drops the type of the watchers' entries.
func WatchesOf[T watch.Entry](groups ...[]*watch.Watcher[T]) (watches []*watch.Watch) {
	for _, w := range slices.Concat(groups...) {
		watches = append(watches, w.Watch)
	}
	return watches
}

// Guards returns the watches that can reveal protected dependents.
func (s *Snapshot) Guards() []*watch.Watch { return WatchesOf(s.Labelled, s.Protected) }

// Essential returns the watches that must have reported before anything is deleted. What rests on the others waits for
// them by itself.
func (s *Snapshot) Essential() []*watch.Watch {
	return slices.Concat(s.Guards(), WatchesOf(s.Namespaces), WatchesOf(s.Definitions, s.KyvernoRoles, s.Stops, s.Installs))
}

// Watches returns all.
func (s *Snapshot) Watches() []*watch.Watch {
	return slices.Concat(s.Essential(), WatchesOf(s.Policies, s.Exceptions, s.Renewals), WatchesOf(s.Filters), WatchesOf(s.Releases))
}

// Record returns the last known version of an object with the TTL label, or of a release, or nil.
func (s *Snapshot) Record(key decide.Key) *decide.Record {
	for where := range key.Areas() {
		if w := s.labelledIn[where]; w != nil {
			return w.Get(key.Path)
		}
	}
	return nil
}

// AllNamespaces returns the watcher of them all, or nil.
func (s *Snapshot) AllNamespaces() *Namespaces { return s.namespaces[""] }

// OwnNamespace returns the watcher that gets that one Namespace, or nil.
func (s *Snapshot) OwnNamespace(name string) *Namespaces {
	if name == "" {
		return nil
	}
	return s.namespaces[name]
}

// Namespace returns its last known state, or nil.
func (s *Snapshot) Namespace(name string) *decide.Namespace {
	if w := cmp.Or(s.AllNamespaces(), s.namespaces[name]); w != nil {
		return w.Get(name)
	}
	return nil
}

// NamespaceNames returns those that are known.
func (s *Snapshot) NamespaceNames() (names []string) {
	for _, w := range s.Namespaces {
		for _, namespace := range w.All() {
			names = append(names, namespace.Key().Name())
		}
	}
	return names
}

// IsGone reports whether a live watch on all Namespaces lacks that one. It may also be a moment old.
func (s *Snapshot) IsGone(namespace string) bool {
	w := s.AllNamespaces()
	return w != nil && w.Health().Live() && w.Get(namespace) == nil
}

// LacksNamespace reports whether lapse runs on Roles that do not show it the Namespace, and so does without.
func (s *Snapshot) LacksNamespace(name string) bool { return s.Confined && s.OwnNamespace(name) == nil }

// NamespaceStale says why a change to the Namespace might go unseen. With no name, it speaks of Namespaces at large.
func (s *Snapshot) NamespaceStale(name string) string {
	switch {
	case s.AllNamespaces() != nil:
		return s.AllNamespaces().Health().Problem()
	case s.Unknown[s.Catalog.Namespaces().Everywhere()]:
		return "the authorizer cannot say whether lapse may watch namespaces, and nothing is deleted without knowing which are protected"
	case !s.Confined:
		return "cannot list and watch namespaces, and deletes nothing without knowing which are protected: grant both verbs " + decide.GrantAdvice
	case s.OwnNamespace(name) != nil:
		return s.OwnNamespace(name).Health().Problem()
	default:
		return ""
	}
}

// RelistUnwatched returns once each guard that may only list has done so since the time, or counts as failing. For an
// object in a namespace, the guards of other tenants are left out: their number must not cost it anything.
func (s *Snapshot) RelistUnwatched(ctx context.Context, since time.Time, namespace string) {
	var lists sync.WaitGroup
	defer lists.Wait()
	for _, w := range s.unwatched {
		if namespace == "" || w.Namespace == namespace || !s.OfTenant(w.Area) {
			lists.Go(func() { w.Relist(ctx, since) })
		}
	}
}
