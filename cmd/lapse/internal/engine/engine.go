// Package engine wires the informers, the scheduler and the deleter into the controller.
package engine

import (
	"context"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/election"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/webhook"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter"
	"github.com/kube-lapse/lapse/deleter/home"
	"github.com/kube-lapse/lapse/deleter/notify"
	"github.com/kube-lapse/lapse/deleter/policystatus"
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
	Scope             decide.Scope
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
	// WarnBefore, Archiving and Channels are each off if zero.
	WarnBefore time.Duration
	Archiving  deleter.Archiving
	Channels   []notify.Channel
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
	// Reviews makes what that answers users' questions with.
	Reviews func(Live) webhook.Answerer
	Log     *slog.Logger
	Audit   io.Writer
}

// Live is what an answer to a user may read of the running controller.
type Live struct {
	Config  Config
	Cluster *informers.Cluster
	Decider *decide.Decider
}

// Binder returns the settings that bear on policies.
func (c *Config) Binder() rules.Binder {
	return rules.Binder{Scope: c.Scope, Guards: c.Guards, MaxDeletes: c.MaxDeletes, MaxDeletesPer: c.MaxDeletesPer}
}

// Engine is the controller.
type Engine struct {
	config    Config
	clock     clock.RealClock
	registry  *prometheus.Registry
	metrics   *metrics.Metrics
	audit     *report.Spool
	notifier  *notify.Router
	reporter  *report.Reporter
	scheduler *scheduler.Scheduler
	status    *policystatus.Store
	rules     *rules.Set
	cluster   *informers.Cluster
	decider   *decide.Decider
	deleter   *deleter.Deleter
	candidate *election.Candidate // nil without an election
	home      *home.Keeper        // nil without settings to publish
	webhook   *webhook.Server     // nil without a listener
}

// Run runs the controller until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.cluster.Run(ctx, &listener{Engine: e}, e.rules) })
	// The notifier ends last, to tell of the last deletions.
	notifying, acted := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error {
		defer acted()
		return e.act(ctx)
	})
	group.Go(func() error {
		e.notifier.Run(notifying)
		return nil
	})
	group.Go(func() error {
		e.reporter.Run(ctx)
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
