// Package engine wires the informers, the scheduler and the deleter into the controller.
package engine

import (
	"context"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/webhook"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter"
	"github.com/kube-lapse/lapse/informers"
	"github.com/kube-lapse/lapse/metrics"
	"github.com/kube-lapse/lapse/scheduler"
)

// Config holds the controller's settings.
type Config struct {
	REST              *rest.Config
	Scope             informers.Scope
	Guards            decide.Guards
	DryRun            bool
	DeleteRate        float64
	DeleteBurst       int
	Workers           int
	StuckAfter        time.Duration
	DiscoveryInterval time.Duration
	// KyvernoConfig names the ConfigMap with Kyverno's resourceFilters. It may be empty.
	KyvernoConfig types.NamespacedName
	// MaxDeletes and MaxDeletesPer are the breaker of the policies that set none. 0 leaves them without.
	MaxDeletes    int64
	MaxDeletesPer time.Duration
	// Listener serves the metrics and the probes. It may be nil.
	Listener net.Listener
	// ProfileListener serves Go's profiles. It may be nil.
	ProfileListener net.Listener
	// WebhookListener serves the webhook that WebhookConfiguration registers. It may be nil.
	WebhookListener      net.Listener
	WebhookConfiguration string
	Log                  *slog.Logger
	Audit                io.Writer
}

// Engine is the controller.
type Engine struct {
	config    Config
	clock     clock.Clock
	registry  *prometheus.Registry
	decider   *decide.Decider
	cluster   *informers.Cluster
	scheduler *scheduler.Scheduler
	deleter   *deleter.Deleter
	policies  *policySet
	webhook   *webhook.Server // nil without a listener
}

// New builds the controller. It does not contact the API server.
func New(config Config) (*Engine, error) {
	realClock, registry, labelRule := clock.RealClock{}, prometheus.NewRegistry(), decide.LabelRule()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	measures := metrics.New(registry)
	e := &Engine{
		config:   config,
		clock:    realClock,
		registry: registry,
	}
	e.scheduler = scheduler.New(scheduler.Config{Clock: realClock, Metrics: measures, RuleOf: e.ruleOf})
	e.policies = newPolicySet(e)
	var err error
	e.cluster, err = informers.New(informers.Config{
		REST: config.REST, Scope: config.Scope, Guards: &e.config.Guards, Rule: labelRule, DiscoveryInterval: config.DiscoveryInterval,
		KyvernoConfig: config.KyvernoConfig, Rules: e.policies.update, Sink: &sink{Engine: e}, Clock: realClock, Metrics: measures, Log: config.Log,
	})
	if err != nil {
		return nil, err
	}
	e.decider = &decide.Decider{Label: labelRule, Guards: &e.config.Guards, Lookup: e.cluster, DryRun: config.DryRun}
	e.deleter, err = deleter.New(deleter.Config{
		REST: config.REST, Rate: config.DeleteRate, Burst: config.DeleteBurst, Workers: config.Workers,
		StuckAfter: config.StuckAfter, ReadOnly: config.DryRun,
		Reader: e.cluster, Judge: e.decider, Scheduler: e.scheduler,
		Clock: realClock, Metrics: measures, Log: config.Log, Audit: config.Audit,
	})
	if err != nil {
		return nil, err
	}
	e.decider.Breakers = e.deleter
	if config.WebhookListener != nil {
		e.webhook, err = webhook.New(webhook.Config{
			REST: config.REST, Listener: config.WebhookListener, Configuration: config.WebhookConfiguration,
			Cluster: e.cluster, Scope: config.Scope, DryRun: config.DryRun, Clock: realClock, Log: config.Log,
		})
	}
	return e, err
}

// Run runs the controller until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.cluster.Run(ctx) })
	group.Go(func() error { return e.deleter.Run(ctx) })
	group.Go(func() error {
		// Until then every verdict would be Unknown, so the deadlines may as well wait there.
		select {
		case <-e.cluster.Synced():
		case <-ctx.Done():
		}
		return e.scheduler.Run(ctx, workers{e.deleter, e.policies})
	})
	if e.config.Listener != nil {
		group.Go(func() error { return serve(ctx, e.config.Listener, e.routes()) })
	}
	if e.config.ProfileListener != nil {
		group.Go(func() error { return serve(ctx, e.config.ProfileListener, profileRoutes()) })
	}
	if e.webhook != nil {
		group.Go(func() error { return e.webhook.Run(ctx) })
	}
	<-ctx.Done()
	e.config.Log.Info("stopping")
	return group.Wait()
}

func (e *Engine) ruleOf(key decide.Key) *decide.Rule {
	_, rule := e.decider.Deadline(e.cluster.Records(key), e.clock.Now())
	return rule
}

// workers is the deleter, but for the keys of ticks.
type workers struct {
	*deleter.Deleter
	policies *policySet
}

func (w workers) Take(key decide.Key, late bool) {
	if w.policies.isTick(key) {
		w.policies.tick(key)
	} else {
		w.Deleter.Take(key, late)
	}
}
