// Package informers does all of lapse's reading. It finds the resources that lapse has rights on, watches their
// labelled objects and those that policies match as compact records, and knows what is protected.
package informers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
	"github.com/kube-lapse/lapse/informers/internal/graph"
	"github.com/kube-lapse/lapse/informers/internal/paging"
	"github.com/kube-lapse/lapse/informers/internal/share"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/metrics"
)

// requestTimeout bounds every request but lists and watches.
const requestTimeout = 10 * time.Second

// Sink hears of changes. Its methods are called from many goroutines, and must not block for long.
// No lock is held, except for Warn and Remember, which must not call the Cluster.
type Sink interface {
	// Changed reports a version of an object with the TTL label. previous is nil if the name is new.
	Changed(previous, current *decide.Record)
	// Dropped reports that such an object is gone, or has lost its label.
	Dropped(decide.Key)
	// Rematched reports that what policies make of an object may have changed.
	Rematched(decide.Key)
	// Recount reports that Cluster.Standing may have changed, in a way that makes no object due.
	Recount()
	// Sweep reports that objects or rules may have been dropped unannounced. Cluster.Records tells what remains.
	Sweep()
	// Reconsider reports that the reason may no longer hold, in the namespace and for cluster-scoped objects.
	// An empty namespace stands for all.
	Reconsider(reason decide.Reason, namespace string)
	// ClockCorrected reports that times which were worked out since the clock went wrong cannot be trusted.
	ClockCorrected()
	// Republish reports that lapse's own ConfigMaps lack something, or that the rights have changed.
	Republish()
	// Warn tells of something on an object that policies match.
	Warn(*decide.Record, decide.Warning)
	// Remember reports that Cluster.State has changed.
	Remember()
}

// Config is what a Cluster needs.
type Config struct {
	REST   *rest.Config
	Scope  Scope
	Guards *decide.Guards
	Rule   *decide.Rule // the label's rule, for the gauge of eligible objects
	// Rules turns the policies into the rules that are to run. A policy that has not changed must give the same Rule.
	// Calls come one at a time.
	Rules             func(policies []*decide.Record, view View) []*decide.Rule
	DiscoveryInterval time.Duration
	// KyvernoConfig names the ConfigMap with Kyverno's resourceFilters. It may be empty.
	KyvernoConfig types.NamespacedName
	// Own names the ConfigMap with the emergency stop. It may be empty.
	Own types.NamespacedName
	// Standalone lets the process run beside an install that it is no part of.
	Standalone bool
	// MaxClockSkew is how far the local clock may be ahead of the API server's. It is at least a second.
	MaxClockSkew time.Duration
	Sink         Sink
	Clock        clock.WithDelayedExecution
	Metrics      *metrics.Metrics
	Log          *slog.Logger
}

// Cluster is lapse's view of the cluster. It is safe for concurrent use.
type Cluster struct {
	config    Config
	metadata  metadata.Interface
	dynamic   dynamic.Interface
	client    rest.Interface // the dynamic client's
	share     *share.Share
	discovery *discovery.DiscoveryClient
	rights    *rights
	identity  authenticationclient.SelfSubjectReviewInterface
	graph     *graph.Graph
	contents  *contents
	uses      *uses
	newRights *fresh.Cache[string, []*decide.Resource]
	memory    *memory
	stop      *stop
	probe     *watch.Probe
	lookups   *lookups
	notices   *notices
	skew      *skew
	surveys   bool
	// unread tells a survey of a read that its user may not make.
	unread    func(*decide.Resource, error)
	speaksFor Granted // nil but in a survey

	layout          atomic.Pointer[layout]
	term            atomic.Pointer[term]
	covered         atomic.Pointer[coverage]
	coverageVersion atomic.Int64
	member          atomic.Bool // of an install
	refused         atomic.Bool
	refusals        chan error                  // the first ends Run
	outdated        atomic.Pointer[permissions] // those that a right has been found to be newer than
	refreshError    atomic.Pointer[error]
	refreshSoon     signal
	statusDirty     signal
	synced          chan struct{}
	goroutines      sync.WaitGroup
}

// New returns a Cluster that knows nothing yet.
func New(config Config) (*Cluster, error) {
	restConfig := rest.CopyConfig(config.REST)
	restConfig.QPS = -1                           // reads are bounded where they are made
	restConfig.WarningHandler = rest.NoWarnings{} // lapse does not choose the versions that are deprecated
	c := &Cluster{
		config:      config,
		notices:     &notices{log: config.Log, current: map[string]string{}},
		refreshSoon: newSignal(),
		statusDirty: newSignal(),
		synced:      make(chan struct{}),
		unread:      func(*decide.Resource, error) {},
		refusals:    make(chan error, 1),
		newRights:   fresh.New[string, []*decide.Resource](config.Clock),
		memory:      &memory{},
		stop:        newStop(config.Own.Namespace),
		probe:       watch.NewProbe(config.Clock),
		skew:        newSkew(config.Clock, config.MaxClockSkew),
	}
	restConfig.Wrap(c.Dated)
	restConfig.Wrap(paging.Transport)
	httpClient, err := rest.HTTPClientFor(restConfig)
	if err != nil {
		return nil, fmt.Errorf("cannot use the credentials for %s: %w", restConfig.Host, err)
	}
	c.term.Store(newTerm(0))
	var metadataErr, dynamicErr, discoveryErr error
	c.metadata, metadataErr = metadata.NewForConfigAndClient(restConfig, httpClient)
	c.client, dynamicErr = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(restConfig), httpClient)
	c.discovery, discoveryErr = discovery.NewDiscoveryClientForConfigAndClient(restConfig, httpClient)
	reviews, reviewsErr := authorizationclient.NewForConfigAndClient(restConfig, httpClient)
	identity, identityErr := authenticationclient.NewForConfigAndClient(restConfig, httpClient)
	if err := errors.Join(metadataErr, dynamicErr, discoveryErr, reviewsErr, identityErr); err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", restConfig.Host, err)
	}
	c.rights, c.identity, c.lookups = &rights{client: reviews}, identity.SelfSubjectReviews(), newLookups(c)
	c.dynamic = dynamic.New(c.client)
	c.share = share.New(share.Config{Clock: config.Clock, Changed: func(string) { config.Sink.Recount() }})
	c.contents, c.uses = newContents(c, config.Clock), newUses(c, config.Clock)
	c.graph = graph.New(graph.Config{
		Reader: graphReader{c}, Clock: config.Clock, Changed: func() { config.Sink.Remember() },
		Released: func(reason decide.Reason, namespace string) { config.Sink.Reconsider(reason, namespace) },
	})
	c.layout.Store(&layout{permissions: &permissions{catalog: &catalog{}}})
	return c, nil
}

// Run keeps the view current until ctx ends. It outlasts every failure of the API server. Its only errors are a
// resource name in the configuration that the cluster shows to be a mistake, and an install that it is no part of.
func (c *Cluster) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer c.goroutines.Wait()
	defer cancel()
	c.goroutines.Go(func() { c.reportStatus(ctx) })
	c.goroutines.Go(func() { c.graph.Run(ctx) })
	c.goroutines.Go(func() { c.watchClock(ctx) })
	c.goroutines.Go(func() { c.probe.Run(ctx, c.probeTarget, c.statusDirty.send) })
	c.goroutines.Go(func() { c.refuse(c.keepRefreshing(ctx)) })
	select {
	case err := <-c.refusals:
		return err
	case <-ctx.Done():
		return nil
	}
}

// refuse ends Run with the error, unless that is nil.
func (c *Cluster) refuse(err error) {
	if err != nil {
		c.refused.Store(true)
		select {
		case c.refusals <- err:
		default:
		}
	}
}

// RefreshSoon has Config.Rules called again.
func (c *Cluster) RefreshSoon() { c.refreshSoon.send() }

// Synced is closed once every first watch has reported, failed or stayed silent for too long.
func (c *Cluster) Synced() <-chan struct{} { return c.synced }

// Records returns the last version that each watch has seen of an object. There are none unless it is tracked.
func (c *Cluster) Records(key decide.Key) (records []*decide.Record) {
	current := c.layout.Load()
	if w := current.tracker(key); w != nil {
		if record := w.record(key.Path); record != nil {
			records = append(records, record)
		}
	}
	for table := range current.tablesOf(key) {
		if record := table.record(key); record != nil {
			records = append(records, record)
		}
	}
	return records
}

// Reread fetches the current version of a tracked object from the API server, and makes of it what its watch would.
// That is one record, or none if the policies no longer match it.
func (c *Cluster) Reread(ctx context.Context, known *decide.Record) ([]*decide.Record, error) {
	key, rules := known.Key(), slices.Collect(known.Rules())
	for s := range c.layout.Load().scannersOf(key) {
		if slices.Contains(rules, s.rule) {
			return s.reread(ctx, key)
		}
	}
	read, err := c.fetch(ctx, key, rules...)
	if err != nil {
		return nil, err
	}
	now := c.config.Clock.Now()
	if !known.FromPolicies() {
		return []*decide.Record{c.following(known, c.config.Guards.Record(key.Resource, read.meta), read)}, nil
	}
	record, err := c.evaluate(ctx, key.Resource, read, rules, nil)
	if record == nil {
		return nil, err
	}
	return []*decide.Record{record.OnSchedule(known, now, func(*decide.Rule) time.Time { return now })}, nil
}

// Defer moves an object that a guard has kept from the ticks that have passed to the next.
func (c *Cluster) Defer(key decide.Key) {
	for table := range c.layout.Load().tablesOf(key) {
		table.postpone(key, c.config.Clock.Now())
	}
}

// Gone drops an object that has been deleted from the tables that no watch would take it out of.
func (c *Cluster) Gone(record *decide.Record) {
	for s := range c.layout.Load().scannersOf(record.Key()) {
		s.drop(record)
	}
}

// Namespace implements decide.Lookup.
func (c *Cluster) Namespace(name string) *decide.Record { return c.layout.Load().namespace(name) }
