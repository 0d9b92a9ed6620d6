// Package watches says which watches lapse has, and what each is for: it gives every one its reducer, and a handler
// that passes on what it sees to the part that owns it.
package watches

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/halt"
	"github.com/kube-lapse/lapse/informers/internal/matches"
	"github.com/kube-lapse/lapse/informers/internal/policies"
	"github.com/kube-lapse/lapse/informers/internal/related"
	"github.com/kube-lapse/lapse/informers/internal/renewals"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/state"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/metrics"
)

// Objects hears of the objects with the TTL label. No lock is held during a call.
type Objects interface {
	// Changed reports that the object's records may have.
	Changed(decide.Key)
	// Sweep reports that objects may have gone unannounced.
	Sweep()
}

// Config is what a Builder needs.
type Config struct {
	Sources   *source.Client
	Snapshots *snapshot.Store
	Memory    *state.Memory
	Relations *related.Relations
	Matches   *matches.Set
	Policies  *policies.Tracker
	Renewals  *renewals.Set
	Halt      *halt.Halt

	Scope         decide.Scope
	Guards        *decide.Guards
	KyvernoConfig types.NamespacedName
	// Home is lapse's own namespace. It may be empty.
	Home string
	// Term is watch.Config.Term for the watches on policies.
	Term func() (int64, context.Context)

	// Objects is nil for a single look, in which Labelled hears of them instead.
	Objects  Objects
	Labelled func(source.Item, *decide.Record)
	// AsController is set for a single look with the controller's own credentials.
	AsController bool

	Wake func(decide.Dependency)
	Warn func(decide.Subject, decide.Warning)
	// Rediscover reports a change to something that says what is served, or where Kyverno is.
	Rediscover func()
	Observer   watch.Observer
	Metrics    *metrics.Metrics
	Clock      clock.WithDelayedExecution
}

// Builder makes snapshots.
type Builder struct{ config Config }

// New returns a Builder.
func New(config Config) *Builder { return &Builder{config} }

func (b *Builder) build(previous *snapshot.Snapshot, found *access.Permissions, want wanted) *snapshot.Snapshot {
	return &snapshot.Snapshot{
		Permissions:  found,
		Labelled:     keep(b, previous.Labelled, want.labelled, b.labelled),
		Protected:    keep(b, previous.Protected, want.protected, b.protected),
		Releases:     keep(b, previous.Releases, want.releases, b.releases),
		Namespaces:   keep(b, previous.Namespaces, want.namespaces, b.namespaces),
		Definitions:  keep(b, previous.Definitions, want.definitions, b.definitions),
		Policies:     keep(b, previous.Policies, want.policies, b.policies),
		Exceptions:   keep(b, previous.Exceptions, want.exceptions, b.exceptions),
		Renewals:     keep(b, previous.Renewals, want.renewals, b.renewals),
		KyvernoRoles: keep(b, previous.KyvernoRoles, want.kyvernoRoles, b.kyvernoRoles),
		Filters:      keep(b, previous.Filters, want.filters, b.filters),
		Stops:        keep(b, previous.Stops, want.stops, b.stop),
		Installs:     keep(b, previous.Installs, want.installs, b.installs),
	}
}

// keep returns a watcher for each spec, in a steady order: the previous one, or else a new one.
func keep[T watch.Entry](b *Builder, previous []*watch.Watcher[T], specs []watch.Spec, configure func(watch.Spec) watch.Config[T]) (next []*watch.Watcher[T]) {
	missing := sets.New(specs...)
	for _, w := range previous {
		if missing.Has(w.Spec) {
			next = append(next, w)
			missing.Delete(w.Spec)
		}
	}
	for _, spec := range specs {
		if missing.Has(spec) {
			config := configure(spec)
			config.Spec, config.Observer, config.Clock = spec, b.config.Observer, b.config.Clock
			next = append(next, watch.New(config))
		}
	}
	return next
}
