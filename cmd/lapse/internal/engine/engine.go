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

	"github.com/kube-lapse/lapse/cmd/lapse/internal/election"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/webhook"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter"
	"github.com/kube-lapse/lapse/deleter/home"
	"github.com/kube-lapse/lapse/deleter/notify"
	"github.com/kube-lapse/lapse/deleter/report"
	"github.com/kube-lapse/lapse/informers"
	"github.com/kube-lapse/lapse/metrics"
	"github.com/kube-lapse/lapse/scheduler"
)

const (
	// stopTimeout is how long a stop waits for its parts: for the requests under way, and then to give up the Lease.
	stopTimeout = 7 * time.Second
	// FlushTimeout is how long the last lines of the audit trail, or of the log, may then take.
	FlushTimeout = time.Second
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
	LoopRounds        int
	MaxClockSkew      time.Duration
	DiscoveryInterval time.Duration
	// Own names lapse's own ConfigMap, which has the emergency stop and is given Settings. It may be empty.
	Own      types.NamespacedName
	Settings func(informers.Granted) map[string]string
	// Standalone lets the process delete beside an install that it is no part of.
	Standalone bool
	// WarnBefore, Archiving and NotifyURL are each off if zero.
	WarnBefore time.Duration
	Archiving  deleter.Archiving
	NotifyURL  string
	// Lease names that of the election. It is empty if there is none.
	Lease types.NamespacedName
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
	metrics   *metrics.Metrics
	audit     *report.Spool
	terms     terms
	candidate *election.Candidate // nil without an election
	decider   *decide.Decider
	cluster   *informers.Cluster
	scheduler *scheduler.Scheduler
	deleter   *deleter.Deleter
	policies  *policySet
	home      *home.Keeper     // nil without settings to publish
	notifier  *notify.Notifier // nil without a URL
	webhook   *webhook.Server  // nil without a listener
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
		metrics:  measures,
		audit:    newAuditTrail(config),
	}
	e.scheduler = scheduler.New(scheduler.Config{Clock: realClock, Metrics: measures, RuleOf: e.ruleOf})
	e.policies = newPolicySet(e)
	var err error
	e.cluster, err = informers.New(informers.Config{
		REST: config.REST, Scope: config.Scope, Guards: &e.config.Guards, Rule: labelRule, DiscoveryInterval: config.DiscoveryInterval,
		KyvernoConfig: config.KyvernoConfig, Own: config.Own, Standalone: config.Standalone || config.DryRun, MaxClockSkew: config.MaxClockSkew,
		Rules: e.policies.update, Sink: &sink{Engine: e}, Clock: realClock, Metrics: measures, Log: config.Log,
	})
	if err != nil {
		return nil, err
	}
	e.decider = &decide.Decider{Label: labelRule, Guards: &e.config.Guards, Lookup: e.cluster, DryRun: config.DryRun}
	dated := rest.CopyConfig(config.REST)
	dated.Wrap(e.cluster.Dated)
	if config.Lease.Name != "" {
		e.terms.current.Store(standby)
		if e.candidate, err = election.New(election.Config{REST: dated, Lease: config.Lease, Log: config.Log}); err != nil {
			return nil, err
		}
	}
	if config.Settings != nil {
		e.home, err = home.New(home.Config{
			REST: config.REST, Namespace: config.Own.Namespace, Cluster: e.cluster, Clock: realClock, Log: config.Log,
			Settings: func() map[string]string { return config.Settings(e.cluster.Granted()) },
		})
		if err != nil {
			return nil, err
		}
	}
	if config.NotifyURL != "" {
		e.notifier = notify.New(notify.Config{URL: config.NotifyURL, Clock: realClock, Outcomes: measures.Notifications, Log: config.Log})
	}
	e.deleter, err = deleter.New(deleter.Config{
		REST: config.REST, Rate: config.DeleteRate, Burst: config.DeleteBurst, Workers: config.Workers,
		StuckAfter: config.StuckAfter, LoopRounds: config.LoopRounds, ReadOnly: config.DryRun,
		Home: e.home, Term: e.terms.current.Load,
		WarnBefore: config.WarnBefore, Archiving: config.Archiving, Notifier: e.notifier,
		Reader: e.cluster, Judge: e.decider, Scheduler: e.scheduler,
		Clock: realClock, Metrics: measures, Log: config.Log, Audit: e.audit,
	})
	if err != nil {
		return nil, err
	}
	e.decider.Breakers = e.deleter
	if config.WebhookListener != nil {
		e.webhook, err = e.newWebhook()
	}
	return e, err
}

// Run runs the controller until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.cluster.Run(ctx) })
	// The notifier ends last, to tell of the last deletions.
	notifying, acted := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		defer acted()
		return e.act(ctx)
	})
	if e.notifier != nil {
		group.Go(func() error {
			e.notifier.Run(notifying)
			return nil
		})
	}
	group.Go(func() error {
		e.deleter.WriteEvents(ctx)
		return nil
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
	defer e.audit.Close(FlushTimeout)
	ended := make(chan error, 1)
	go func() { ended <- group.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-e.clock.After(stopTimeout):
		e.config.Log.Warn("ending with work that has not stopped", slog.Duration("after", stopTimeout))
		return nil
	}
}

func (e *Engine) ruleOf(key decide.Key) *decide.Rule {
	_, rule := e.decider.Deadline(e.cluster.Records(key), e.clock.Now())
	return rule
}
