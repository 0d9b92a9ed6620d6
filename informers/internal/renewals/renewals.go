// Package renewals knows when the members of each Namespace have renewed it from inside.
package renewals

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/state"
)

// failureRecheck is when a renewal that could not be read is tried again.
const failureRecheck = 5 * time.Second

// Config is what a Set needs.
type Config struct {
	Sources   *source.Client
	Snapshots *snapshot.Store
	Memory    *state.Memory
}

// Set is safe for concurrent use.
type Set struct {
	config Config

	mu sync.RWMutex
	// failures holds those of the last reads, by namespace.
	failures map[string]error
	// supposed is empty but in a single look.
	supposed map[string]time.Time
}

// New returns a Set that has read nothing.
func New(config Config) *Set {
	return &Set{config: config, failures: map[string]error{}, supposed: map[string]time.Time{}}
}

func timeOf(body map[string]any) time.Time {
	text, _, _ := unstructured.NestedString(body, "spec", "renewedAt")
	at, _ := time.Parse(time.RFC3339, text) // the CRD admits no other
	return at
}

// watcher returns nil if the namespace's renewal is not watched.
func (s *Set) watcher(namespace string) *snapshot.Documents {
	all := s.config.Snapshots.Load().Renewals
	if i := slices.IndexFunc(all, func(w *snapshot.Documents) bool { return w.Namespace == "" || w.Namespace == namespace }); i >= 0 {
		return all[i]
	}
	return nil
}

// Get is decide.Lookup.RenewedInside.
func (s *Set) Get(namespace *decide.Record) (time.Time, decide.Veto) {
	name := namespace.Key().Name()
	if w := s.watcher(name); w != nil {
		if renewal := w.Get(name + "/" + decide.NamespaceRenewalName); renewal != nil {
			s.config.Memory.NoteRenewal(namespace.UID(), timeOf(renewal.Body))
		}
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var doubt decide.Veto
	if err := s.failures[name]; err != nil {
		doubt = decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("its members may have renewed it: %.512v", err), Recheck: failureRecheck}
	}
	return decide.Latest(s.config.Memory.Renewal(namespace.UID()), s.supposed[name]), doubt
}

// Note takes a version of a renewal that a watch has brought, and returns the key of its Namespace.
func (s *Set) Note(renewal *decide.Document) decide.Key {
	current, name := s.config.Snapshots.Load(), renewal.Key().Namespace()
	if namespace := current.Namespace(name); namespace != nil && !renewal.Created().Before(namespace.Created()) {
		s.config.Memory.NoteRenewal(namespace.UID(), timeOf(renewal.Body))
	}
	return decide.Key{Resource: current.Catalog.Namespaces(), Path: name}
}

// Suppose is for a single look. It has a Namespace renewed to that time, unless the controller would not see that.
// The zero time takes that back.
func (s *Set) Suppose(namespace *decide.Record, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name := namespace.Key().Name(); s.watcher(name) != nil {
		s.supposed[name] = at
	}
}

// Refresh reads the renewal of a Namespace that could have one. A DELETE cannot pin it, and its watch may lag.
func (s *Set) Refresh(ctx context.Context, record *decide.Record) {
	current, name := s.config.Snapshots.Load(), record.Key().Name()
	if !record.Key().Resource.IsNamespaces() || !slices.ContainsFunc(slices.Collect(record.Rules()), func(rule *decide.Rule) bool { return rule.Max > 0 }) {
		return
	}
	var failure error
	if resource := current.Catalog.Renewals(); resource != nil {
		where := resource.In(name)
		switch read, err := s.config.Sources.Bodies(where).Fetch(ctx, decide.NamespaceRenewalName, current.Verbs(where)); {
		case err == nil:
			s.config.Memory.NoteRenewal(record.UID(), timeOf(read.Body))
		case !access.Gone(err, decide.NamespaceRenewalName) && (!access.Denied(err) || s.watcher(name) != nil):
			failure = fmt.Errorf("cannot get %s: %w", where, err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.failures, name); failure != nil {
		s.failures[name] = failure
	}
}
