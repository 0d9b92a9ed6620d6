// Package scenario has the kinds of work that lapse-bench measures.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/rig"
)

// Config is what every scenario needs.
type Config struct {
	Site    rig.Config
	Repeats int
	Scale   float64
}

// Scenario is one kind of work.
type Scenario struct {
	name, about string
	run         func(*session, context.Context) error
	// ownLapse is set if it must start lapse itself. sandboxRights is set if that lapse needs more than a Namespace.
	ownLapse, sandboxRights bool
	noServer                bool
}

func all() []Scenario {
	return []Scenario{
		{name: "lone", about: "one object due each second", run: (*session).lone},
		{name: "steady", about: "200 due each second", run: (*session).steady},
		{name: "burst", about: "1,000 due at once", run: (*session).burst},
		{name: "backlog", about: "50 due each second while 20,000 drain, with the default rate limit", run: (*session).backlog},
		{name: "jobs", about: "20 finished Jobs due each second, beside Kubernetes' ttl-after-finished", run: (*session).jobs},
		{name: "namespaces", about: "10 Namespaces due at once, with 20 ConfigMaps each", run: (*session).namespaces, sandboxRights: true},
		{name: "policies", about: "200 due at once by a watched policy, and by one that scans", run: (*session).policies, ownLapse: true},
		{name: "archive", about: "2,000 due at once, without an archive and with one in a folder", run: (*session).archive, ownLapse: true},
		{name: "pods", about: "start on 20,000 finished Pods under a policy, beside their download", run: (*session).finishedPods, ownLapse: true, sandboxRights: true},
		{name: "unused", about: "start and idle on 50,000 ConfigMaps, of which 20,000 Pods use half, beside their download", run: (*session).unused, ownLapse: true, sandboxRights: true},
		{name: "newest", about: "each new Job displaces the oldest of a group of 100, and of 10,000", run: (*session).newest, ownLapse: true},
		{name: "releases", about: "start on no Helm release, and on 5,000 of ten revisions each", run: (*session).releases, ownLapse: true, sandboxRights: true},
		{name: "churn", about: "100,000 objects come and go in ten batches", run: (*session).churn},
		{name: "idle-crds", about: "idle with 300 CRDs", run: (*session).idleCRDs, ownLapse: true, sandboxRights: true},
		{name: ColdStart, about: "start, take a new policy, plan and idle on up to 100,000 objects, beside their download", run: (*session).coldStart, ownLapse: true},
		{name: Synthetic, about: "start on up to 1,000,000 objects from a synthetic API server", run: (*session).synthetic, ownLapse: true, noServer: true},
	}
}

// Help lists the scenarios.
func Help() string {
	var text strings.Builder
	for _, each := range all() {
		fmt.Fprintf(&text, "  %-11s %s\n", each.name, each.about)
	}
	return text.String()
}

func (s Scenario) obstacle(site rig.Config) string {
	switch {
	case site.External && s.ownLapse:
		return "it must start lapse itself, so leave out --external"
	case site.REST != nil && !site.External && s.sandboxRights:
		return "it reaches beyond a namespace, so leave out --context"
	default:
		return ""
	}
}

// Choose returns the scenarios of those names or, with none, all that can run.
func Choose(names []string, config Config) (chosen []Scenario, err error) {
	if len(names) == 0 {
		return slices.DeleteFunc(all(), func(s Scenario) bool { return s.obstacle(config.Site) != "" }), nil
	}
	for _, name := range names {
		i := slices.IndexFunc(all(), func(s Scenario) bool { return strings.EqualFold(s.name, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("there is no scenario %q: choose from\n%s", name, Help())
		}
		if obstacle := all()[i].obstacle(config.Site); obstacle != "" {
			return nil, fmt.Errorf("the scenario %s cannot run: %s", all()[i].name, obstacle)
		}
		chosen = append(chosen, all()[i])
	}
	return chosen, nil
}

// Run adds the figures to results as they come. Each scenario has a Site of its own, so none leaves a mark on the next.
func Run(ctx context.Context, scenarios []Scenario, config Config, results *report.Report) error {
	for i, each := range scenarios {
		_, _ = fmt.Fprintf(config.Site.Progress, "[%d/%d] %s: %s\n", i+1, len(scenarios), each.name, each.about)
		if err := each.runOn(ctx, config, results); err != nil {
			return fmt.Errorf("%s: %w", each.name, err)
		}
	}
	return nil
}

func (s Scenario) runOn(ctx context.Context, config Config, results *report.Report) (err error) {
	run := &session{Config: config, name: s.name, results: results}
	if s.noServer {
		return s.run(run, ctx)
	}
	if run.site, err = rig.Open(ctx, config.Site); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.site.Close(ctx)) }()
	results.Server = run.site.Server
	if config.Site.REST != nil && !config.Site.External {
		if err := run.requireNoRival(ctx); err != nil {
			return err
		}
	}
	return s.run(run, ctx)
}

// session is one scenario under way.
type session struct {
	Config
	name    string
	site    *rig.Site
	results *report.Report
}

// requireNoRival keeps another controller's work from being counted as lapse's.
func (s *session) requireNoRival(ctx context.Context) error {
	probe := s.overdue()
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	observer, err := s.site.Observe(brief, probe)
	if err != nil {
		return err
	}
	defer observer.Stop()
	if err := s.site.Create(ctx, probe); err != nil {
		return err
	}
	if deleted, _, _ := observer.Await(brief); len(deleted) > 0 {
		return errors.New("another controller already serves the TTL label here: measure it with --external, or stop it")
	}
	return ctx.Err()
}

// scaled is at least 1.
func (s *session) scaled(count int) int { return max(1, int(math.Round(float64(count)*s.Scale))) }

func (s *session) series(subject rig.Subject, objects int) report.Series {
	return report.Series{Scenario: s.name, Subject: string(subject), Objects: objects}
}

// controller is the subject that serves the TTL label.
func (s *session) controller() rig.Subject {
	if s.Site.External {
		return "external"
	}
	return report.Lapse
}

func lifted() []string { return []string{"--delete-rate=1000000", "--delete-burst=1000000"} }

// withController runs work while the controller is ready. The flags are for a lapse that it starts.
func (s *session) withController(ctx context.Context, flags []string, work func(*rig.Process) error) (err error) {
	if s.Site.External {
		return work(&rig.Process{PID: s.Site.PID})
	}
	process, err := s.site.StartLapse(ctx, nil, flags...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, process.Stop()) }()
	if err := process.AwaitReady(ctx); err != nil {
		return err
	}
	return work(process)
}
