package engine

import (
	"cmp"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/election"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter"
	"github.com/kube-lapse/lapse/deleter/home"
	"github.com/kube-lapse/lapse/deleter/notify"
	"github.com/kube-lapse/lapse/deleter/policystatus"
	"github.com/kube-lapse/lapse/deleter/report"
	"github.com/kube-lapse/lapse/informers"
	"github.com/kube-lapse/lapse/metrics"
	"github.com/kube-lapse/lapse/scheduler"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// New builds the controller, each part from those before it. It does not contact the API server.
func New(config Config) (*Engine, error) {
	e := &Engine{config: config, registry: prometheus.NewRegistry(), audit: newAuditTrail(config)}
	e.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	e.metrics = metrics.New(e.registry)
	e.scheduler = scheduler.New(scheduler.Config{Clock: e.clock, Metrics: e.metrics})
	writing := rest.CopyConfig(config.REST)
	writing.QPS, writing.WarningHandler = -1, rest.NoWarnings{} // each kind of write has a limit of its own
	republish, remember, clocked := wake.NewSignal(), wake.NewSignal(), wake.NewSignal()
	err := e.assembleReports(writing)
	if err == nil {
		err = e.assembleStages(writing, republish, remember, clocked)
	}
	if err == nil && config.Lease.Name != "" {
		dated := rest.CopyConfig(config.REST)
		dated.Wrap(e.cluster.Dated)
		e.candidate, err = election.New(election.Config{REST: dated, Lease: config.Lease, Log: config.Log})
	}
	if err == nil && config.Settings != nil {
		e.home, err = home.New(home.Config{
			REST: writing, Namespace: config.Own.Namespace, Cluster: e.cluster, Republish: republish, Remember: remember, Clocked: clocked, Clock: e.clock, Log: config.Log,
			Settings: func() map[string]string { return config.Settings(e.cluster.Granted()) },
		})
	}
	if err == nil && config.WebhookListener != nil {
		e.webhook, err = e.newWebhook()
	}
	return e, err
}

// assembleReports builds what tells people of lapse's work. A dry run writes nothing to the cluster.
func (e *Engine) assembleReports(writing *rest.Config) error {
	config := e.config
	reports := report.Config{Audit: e.audit, Clock: e.clock, Metrics: e.metrics, Log: config.Log}
	status := policystatus.Config{Elected: config.Lease.Name != "", Scheduler: e.scheduler, Clock: e.clock, Log: config.Log}
	if !config.DryRun {
		var eventsErr, statusErr error
		reports.Events, eventsErr = coreclient.NewForConfig(writing)
		status.Client, statusErr = dynamic.NewForConfig(writing)
		if err := cmp.Or(eventsErr, statusErr); err != nil {
			return fmt.Errorf("cannot make a client for %s: %w", writing.Host, err)
		}
	}
	e.reporter = report.New(reports)
	e.notifier = notify.NewRouter(notify.RouterConfig{
		Channels: config.Channels, Namespace: func(name string) *decide.Namespace { return e.cluster.Namespace(name) }, Warn: e.reporter.Warn,
		Clock: e.clock, Outcomes: e.metrics.Notifications, Log: config.Log,
	})
	status.Tripped = func(rule *decide.Rule, detail string) {
		e.reporter.Warn(rule.Policy, decide.Warning{Reason: decide.LimitReached, Message: detail})
		e.notifier.Send(notify.NewEvent(notify.Tripped, rule.Policy, decide.Verdict{Rule: rule, Detail: detail}))
	}
	e.status = policystatus.New(status)
	return nil
}

func (e *Engine) assembleStages(writing *rest.Config, republish, remember, clocked wake.Signal) (err error) {
	config := &e.config
	e.rules = rules.NewSet(rules.Config{Binder: config.Binder(), Status: e.status, Warn: e.reporter.Warn, Clock: e.clock, Metrics: e.metrics, Log: config.Log})
	e.cluster, err = informers.New(informers.Config{
		REST: config.REST, Scope: config.Scope, Guards: &config.Guards, KyvernoConfig: config.KyvernoConfig, Home: config.Own.Namespace,
		Standalone: config.Standalone || config.DryRun, Shadows: config.DryRun, DiscoveryInterval: config.DiscoveryInterval, MaxClockSkew: config.MaxClockSkew,
		Wake: func(dependency decide.Dependency) {
			e.scheduler.Wake(dependency)
			e.status.RecountFor(dependency) // the counts include what guards keep
		},
		Recount: e.status.Recount, RecountKey: e.status.RecountKey, Warn: e.reporter.Warn, Republish: republish.Send, Remember: remember.Send, Clocked: clocked.Send,
		Clock: e.clock, Metrics: e.metrics, Log: config.Log,
	})
	if err != nil {
		return err
	}
	e.decider = &decide.Decider{Label: decide.LabelRule(), Guards: &config.Guards, Lookup: e.cluster, Relations: e.cluster.Relations(), Breakers: e.status, DryRun: config.DryRun}
	e.deleter, err = deleter.New(deleter.Config{
		REST: writing, Rate: config.DeleteRate, Burst: config.DeleteBurst, Workers: config.Workers,
		StuckAfter: config.StuckAfter, LoopRounds: config.LoopRounds, WarnBefore: config.WarnBefore, Archiving: config.Archiving,
		DryRun: config.DryRun, Reader: e.cluster, Releases: e.cluster.Releases(), Judge: e.decider, Policies: e.status, Done: e.scheduler.Done,
		Reporter: e.reporter, Notifier: e.notifier, Clock: e.clock, Metrics: e.metrics,
	})
	return err
}
