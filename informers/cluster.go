// Package informers does all of lapse's reading. It is a facade: it runs the parts under internal, offers one read-only
// view of what they know, and announces the keys and dependencies that change.
package informers

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/apicall"
	"github.com/kube-lapse/lapse/informers/internal/clockskew"
	"github.com/kube-lapse/lapse/informers/internal/halt"
	"github.com/kube-lapse/lapse/informers/internal/matches"
	"github.com/kube-lapse/lapse/informers/internal/notice"
	"github.com/kube-lapse/lapse/informers/internal/paging"
	"github.com/kube-lapse/lapse/informers/internal/policies"
	"github.com/kube-lapse/lapse/informers/internal/related"
	"github.com/kube-lapse/lapse/informers/internal/relative"
	"github.com/kube-lapse/lapse/informers/internal/releases"
	"github.com/kube-lapse/lapse/informers/internal/renewals"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/state"
	"github.com/kube-lapse/lapse/informers/internal/watches"
	"github.com/kube-lapse/lapse/metrics"
)

// Granted is what a controller may do, as it publishes that.
type Granted = access.Granted

// Config is what a Cluster needs. None of its functions may block, or call the Cluster.
type Config struct {
	REST   *rest.Config
	Scope  decide.Scope
	Guards *decide.Guards
	// KyvernoConfig names the ConfigMap with Kyverno's resourceFilters. It may be empty.
	KyvernoConfig types.NamespacedName
	// Home is lapse's own namespace, which has the emergency stop. It may be empty.
	Home string
	// Standalone lets the process run beside an install that it is no part of.
	Standalone bool
	// Shadows has the rights reported that a switch from Kyverno would lose.
	Shadows           bool
	DiscoveryInterval time.Duration
	// MaxClockSkew is how far the local clock may be ahead of the API server's. It is at least a second.
	MaxClockSkew time.Duration

	// Wake announces a dependency. No lock is held.
	Wake func(decide.Dependency)
	// Recount reports a change to a RuleState in a namespace, and RecountKey one to what the policies make of an object.
	Recount    func(namespace string)
	RecountKey func(decide.Key)
	Warn       func(decide.Subject, decide.Warning)
	// Republish reports that lapse's own ConfigMaps lack something or that Granted has changed, and Remember that State has.
	Republish, Remember func()
	// Clocked reports that Clocks has.
	Clocked func()

	Clock   clock.WithDelayedExecution
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Cluster is lapse's view of the cluster. It is safe for concurrent use.
type Cluster struct {
	config    Config
	notices   *notice.Board
	skew      *clockskew.Detector
	access    *access.Client
	sources   *source.Client
	memory    *state.Memory
	snapshots *snapshot.Store
	lookups   *apicall.Lookups
	relations *related.Relations
	matches   *matches.Set
	releases  *releases.Set
	relative  *relative.Set
	renewals  *renewals.Set
	policies  *policies.Tracker
	halt      *halt.Halt
	cues      cues
	// reviewError is that of the last look at the resources and rights, if that has failed.
	reviewError atomic.Pointer[error]
}

// New returns a Cluster that knows nothing yet.
func New(config Config) (*Cluster, error) {
	notices := notice.NewBoard(config.Log)
	return assemble(config, notices, config.Clock, func(resource *decide.Resource, verb decide.Verbs, consequence string) {
		if consequence != "" {
			notices.Raise(slog.LevelWarn, verb.String()+" "+resource.String(), fmt.Sprintf("cannot %s %s, so %s: grant %[1]s %[4]s", verb, resource, consequence, decide.GrantAdvice),
				slog.String("resource", resource.String()), slog.String("reason", "MissingRight"))
		}
	})
}

// assemble builds each part from those before it. now is the time by which records and answers age.
func assemble(config Config, notices *notice.Board, now clock.PassiveClock, refused func(*decide.Resource, decide.Verbs, string)) (*Cluster, error) {
	config.Guards = new(*cmp.Or(config.Guards, &decide.Guards{})) // the copy gains CapEnd below
	c := &Cluster{config: config, notices: notices, skew: clockskew.New(config.Clock, config.MaxClockSkew)}
	restConfig := rest.CopyConfig(config.REST)
	restConfig.QPS = -1                           // reads are bounded where they are made
	restConfig.WarningHandler = rest.NoWarnings{} // lapse does not choose the versions that are deprecated
	restConfig.Wrap(c.skew.Dated)
	restConfig.Wrap(paging.Transport)
	httpClient, err := rest.HTTPClientFor(restConfig)
	if err != nil {
		return nil, fmt.Errorf("cannot use the credentials for %s: %w", restConfig.Host, err)
	}
	var accessErr, sourceErr error
	c.access, accessErr = access.New(restConfig, httpClient, config.Clock)
	c.sources, sourceErr = source.New(restConfig, httpClient)
	if err := errors.Join(accessErr, sourceErr); err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", restConfig.Host, err)
	}
	c.memory = state.New(state.Config{Guards: config.Guards, Changed: config.Remember, Warn: config.Warn, Notices: notices, Clock: now})
	if config.Guards.CapEnd = nil; config.Guards.MaxProtection > 0 {
		config.Guards.CapEnd = c.memory.CapEnd
	}
	c.snapshots = snapshot.NewStore(snapshot.Config{Scope: config.Scope, KyvernoConfig: config.KyvernoConfig, Memory: c.memory})
	c.renewals = renewals.New(renewals.Config{Sources: c.sources, Snapshots: c.snapshots, Memory: c.memory})
	c.cues = newCues(c.snapshots, config.Metrics)
	c.lookups = apicall.New(apicall.Config{Client: c.access.Raw(), Permissions: c.snapshots.Permissions, Clock: config.Clock})
	c.relations = related.New(related.Config{
		Sources: c.sources, Snapshots: c.snapshots, Guards: config.Guards, Inheritance: c.memory.Inheritance, Remember: config.Remember,
		Wake: config.Wake, ReviewSoon: c.cues.review.Send, Refused: refused, Clock: config.Clock, Ageing: now,
	})
	c.matches = matches.New(matches.Config{
		Sources: c.sources, Snapshots: c.snapshots, Lookups: c.lookups, Memory: c.memory, Scope: config.Scope, Guards: config.Guards,
		Synced: c.cues.synced, Wake: config.Wake, Recount: config.Recount, Observer: c.cues.observer(c.cues.report.Send), Clock: config.Clock,
	})
	c.relative = relative.New(relative.Config{
		Sources: c.sources, Snapshots: c.snapshots, Matches: c.matches, Guards: config.Guards, Home: config.Home, Synced: c.cues.synced,
		Wake: config.Wake, StoreSoon: config.Clocked, Observer: c.cues.observer(c.cues.report.Send), Notices: notices, Clock: config.Clock,
	})
	c.releases = releases.New(releases.Config{
		Sources: c.sources, Snapshots: c.snapshots, Relations: c.relations, Scope: config.Scope, Guards: config.Guards, ReviewSoon: c.cues.review.Send, Clock: config.Clock,
		Tracked: func(key decide.Key) bool { return c.snapshots.Load().Assumed || len(c.matches.Records(key)) > 0 },
	})
	c.policies = policies.New(c.snapshots, c.cues.policies)
	c.halt = halt.New(halt.Config{
		Sources: c.sources, Snapshots: c.snapshots, Skew: c.skew, Home: config.Home, Shard: config.Scope.Shard, Standalone: config.Standalone,
		Wake: config.Wake, Republish: config.Republish, Notices: notices, Metrics: config.Metrics, Clock: config.Clock,
	})
	return c, nil
}

// watchesConfig lacks whoever is to hear of the labelled objects.
func (c *Cluster) watchesConfig() watches.Config {
	return watches.Config{
		Sources: c.sources, Snapshots: c.snapshots, Memory: c.memory, Relations: c.relations, Matches: c.matches, Policies: c.policies, Renewals: c.renewals, Halt: c.halt,
		Scope: c.config.Scope, Guards: c.config.Guards, KyvernoConfig: c.config.KyvernoConfig, Home: c.config.Home,
		Wake: c.config.Wake, Warn: c.config.Warn, Rediscover: c.cues.rediscover, Observer: c.cues.observer(c.cues.coverageChanged),
		Metrics: c.config.Metrics, Clock: c.config.Clock,
	}
}

// Dated wraps a transport, so that its answers tell the API server's time.
func (c *Cluster) Dated(next http.RoundTripper) http.RoundTripper { return c.skew.Dated(next) }

// Synced is closed once every first watch has reported, failed or stayed silent for too long.
func (c *Cluster) Synced() <-chan struct{} { return c.cues.synced }

// Ready returns nil while lapse is in a state to delete, and otherwise the cause.
func (c *Cluster) Ready() error {
	select {
	case <-c.Synced():
		if stale := c.snapshots.Load().NamespaceStale(""); stale != "" {
			return errors.New(stale)
		}
		return nil
	default:
		if err := c.reviewError.Load(); err != nil {
			return *err
		}
		return errors.New("the first read of the cluster is under way")
	}
}

// Granted returns the rights as they were last reviewed.
func (c *Cluster) Granted() Granted { return c.snapshots.Load().Granted() }

// Member reports whether the process is part of an install: it runs as a ServiceAccount of its own namespace.
func (c *Cluster) Member() bool { return c.halt.Member() }

// Refused reports whether Run is ending for an install that the process is no part of.
func (c *Cluster) Refused() bool { return c.halt.Refused() }

// Stop returns the last known state of the emergency stop, and whether that is current.
func (c *Cluster) Stop() (stop decide.Stop, current bool) { return c.halt.Stop() }

// State returns the data of decide.StateConfigMap. It is empty while there is nothing to store and nothing was.
func (c *Cluster) State() map[string]string {
	known := c.snapshots.Coverage()
	var records []*decide.Record
	for _, w := range slices.Concat(known.Labelled, known.Releases) {
		records = append(records, w.All()...)
	}
	var lasting []types.UID
	for _, w := range known.Namespaces {
		for _, namespace := range w.All() {
			lasting = append(lasting, namespace.UID())
		}
	}
	for _, w := range slices.Concat(known.Protected, known.Releases) {
		for _, record := range w.All() {
			if !record.ProtectedUntil().IsZero() {
				lasting = append(lasting, record.UID())
			}
		}
	}
	return c.memory.Encode(state.Present{
		Lasting:      lasting,
		Records:      slices.Values(slices.AppendSeq(records, c.matches.All(c.matches.Rules()...))),
		Inheritances: c.relations.Inheritances(), Protections: c.relations.Graph.Protections(), Covers: known.Covers,
	})
}
