package informers

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/clockskew"
	"github.com/kube-lapse/lapse/informers/internal/health"
	"github.com/kube-lapse/lapse/informers/internal/policies"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/informers/internal/watches"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	serverTopic = "server"
	// reviewGap lets discovery catch up with a CRD, and merges the cues of many.
	reviewGap = 500 * time.Millisecond
	// New rules wait for gatherTime, as policies often come together, and for listGap after some that started a list.
	gatherTime = 20 * time.Millisecond
	listGap    = 500 * time.Millisecond
)

// Listener hears of the objects while the Cluster runs. Its methods are called from many goroutines, with no lock held,
// and must not block for long.
type Listener interface {
	// Changed reports that the object's Records, or what the rules make of them, may have.
	Changed(decide.Key)
	// Sweep reports that objects may have gone unannounced.
	Sweep()
	// ClockCorrected reports that times which were worked out since the clock went wrong cannot be trusted.
	ClockCorrected()
}

// Rules turns policies into the rules that are to run.
type Rules interface {
	// Update must give the same Rule for a policy that has not changed. Calls come one at a time.
	Update(View) []*decide.Rule
	// Needs returns where the policies of the last Update need a right that the whole cluster does not grant.
	Needs() []decide.Target
	// Outdated asks for another call of Update.
	Outdated() <-chan struct{}
	// Term returns a number for View.Term, and a context whose end has every policy listed again.
	Term() (int64, context.Context)
}

// View is what turning policies into rules needs to know of the cluster.
type View struct {
	// Policies and Exceptions are in a steady order.
	Policies, Exceptions []*decide.Document
	// Resources are those that can be listed, watched and deleted, by someone, and Helm's releases.
	Resources []*decide.Resource
	// Granted returns what lapse may do. It knows of Roles and of rights by name once Rules.Needs has had them reviewed.
	Granted func(decide.Target) decide.Verbs

	// The rest is missing from the View of a Survey.

	// Reviews counts the looks at the resources and rights that have succeeded. These change only along with it.
	Reviews int64
	// AskForReview returns the value of Reviews by which a look that begins after the call has ended.
	AskForReview func() int64
	// Namesake returns a CRD that discovery lacks, and that may have a name of the resource, and whether it is new.
	Namesake func(*decide.Resource) (name string, isNew bool)
	// Term returns the number of the term in which the policy was listed.
	Term func(policy *decide.Document) int64
	// Revoked reports whether the rule's policy has been seen to change, even if it has changed back.
	Revoked func(*decide.Rule) bool
}

func (c *Cluster) view(reading *policies.Reading) View {
	current := c.snapshots.Load()
	return View{Policies: reading.Policies, Exceptions: reading.Exceptions, Resources: current.Nameable(), Granted: current.VerbsOn}
}

// run is the state of the loops.
type run struct {
	*Cluster
	listener     Listener
	rules        Rules
	watches      *watches.Builder
	health       *health.Reporter
	kyverno      *health.Switch
	goroutines   sync.WaitGroup
	reviewsBegun atomic.Int64

	mu           sync.Mutex // serialises the changes to the watches and the rules
	reviewsEnded int64
}

// Run keeps the view current until ctx ends. It outlasts every failure of the API server. Its only errors are a
// resource name in the configuration that the cluster shows to be a mistake, and an install that it is no part of.
func (c *Cluster) Run(ctx context.Context, listener Listener, rules Rules) error {
	config := c.watchesConfig()
	config.Objects, config.Term = listener, rules.Term
	r := &run{
		Cluster: c, listener: listener, rules: rules, watches: watches.New(config),
		health:  health.New(health.Config{Scope: c.config.Scope, Guards: c.config.Guards, Metrics: c.config.Metrics, Log: c.config.Log}),
		kyverno: health.NewSwitch(c.sources, c.access.Username, c.config.Log),
	}
	ctx, cancel := context.WithCancel(ctx)
	defer c.matches.Wait()
	defer r.goroutines.Wait()
	defer cancel()
	for _, loop := range []func(context.Context){r.keepPlacing, r.keepReporting, r.watchClock, r.keepRelating, c.relations.Graph.Run, c.halt.Probe} {
		r.goroutines.Go(func() { loop(ctx) })
	}
	mistake := make(chan error, 1)
	r.goroutines.Go(func() { mistake <- r.keepReviewing(ctx) })
	select {
	case err := <-mistake:
		return err
	case err := <-c.halt.Refusal():
		return err
	}
}

// keepPlacing follows the policies. It waits for no discovery.
func (r *run) keepPlacing(ctx context.Context) {
	for pause := time.Duration(0); wake.Sleep(ctx, r.config.Clock, pause); {
		select {
		case <-r.cues.policies:
		case <-r.rules.Outdated():
		case <-ctx.Done():
		}
		if !wake.Sleep(ctx, r.config.Clock, gatherTime) {
			return
		}
		r.mu.Lock()
		if pause = 0; r.placeRulesLocked(ctx) {
			pause = listGap
		}
		r.mu.Unlock()
	}
}

// placeRulesLocked reports whether some area must be read anew.
func (r *run) placeRulesLocked(ctx context.Context) (reads bool) {
	reading := r.policies.Read()
	view := r.view(reading)
	view.Reviews, view.Term, view.Revoked = r.reviewsEnded, reading.Term, r.policies.Revoked
	view.AskForReview = func() int64 {
		defer r.cues.review.Send()
		return r.reviewsBegun.Load() + 1
	}
	view.Namesake = func(resource *decide.Resource) (string, bool) {
		return r.snapshots.Load().Namesake(resource, r.config.Clock.Now())
	}
	rules := r.rules.Update(view)
	if r.policies.Enforce(reading, rules) {
		defer r.config.Wake(decide.OnWatches)
	}
	defer r.cues.report.Send()
	r.relative.SetRules(rules)
	return r.matches.Place(ctx, rules, func(key decide.Key) {
		r.relative.Refresh(key)
		r.listener.Changed(key)
		r.config.RecountKey(key)
	})
}

// keepRelating follows the other objects that deadlines rest on.
func (r *run) keepRelating(ctx context.Context) {
	r.relative.Run(ctx, func(key decide.Key) {
		r.listener.Changed(key)
		r.config.RecountKey(key)
	})
}

// keepReporting follows the state of the watches.
func (r *run) keepReporting(ctx context.Context) {
	synced := sync.OnceFunc(func() {
		r.config.Log.Info("synced", slog.Int("watches", len(r.snapshots.Load().Watches())))
		close(r.cues.synced)
	})
	for {
		var concernsGuards bool
		select {
		case <-r.cues.coverage:
			concernsGuards = true
		case <-r.cues.report:
		case <-ctx.Done():
			return
		}
		known := r.snapshots.Coverage()
		if known.Grants == nil {
			continue
		}
		if r.health.Report(known, append(r.matches.Watches(), r.relative.Watches()...)); !concernsGuards {
			continue
		}
		if !slices.ContainsFunc(known.Essential(), func(w *watch.Watch) bool { return w.Health().Starting() }) {
			for _, grant := range known.Grants {
				grant.Synced.Store(true)
			}
			synced()
		}
		r.relations.Graph.SweepSoon()
		r.relative.Review()
		r.config.Wake(decide.OnWatches)
	}
}

func (r *run) watchClock(ctx context.Context) {
	r.skew.Run(ctx, clockskew.Recovery{
		Ask: func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, source.RequestTimeout)
			defer cancel()
			r.access.Raw().Get().AbsPath("/version").MaxRetries(0).Do(ctx) // any answer has a date
		},
		Corrected: r.listener.ClockCorrected,
		Ended: func() {
			r.config.Wake(decide.OnHalt)
			r.config.Wake(decide.OnWatches) // RuleState has been silent meanwhile
		},
		Paused: r.config.Metrics.Paused.WithLabelValues(string(decide.ClockSkew)), Log: r.config.Log,
	})
}
