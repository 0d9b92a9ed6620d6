// Package deleter does all of lapse's writing. Its workers take due objects, confirm the verdict, and send the only
// DELETE in the program. It also writes the audit trail, the Events and the status of policies.
package deleter

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/home"
	"github.com/kube-lapse/lapse/deleter/notify"
	"github.com/kube-lapse/lapse/deleter/report"
	"github.com/kube-lapse/lapse/metrics"
)

// drainTimeout is how long a stop waits for the requests under way, so that their outcome reaches the audit trail.
const drainTimeout = 5 * time.Second

// Reader is how the deleter learns the state of an object.
type Reader interface {
	// Records returns the last versions seen. There are none if the object is not tracked.
	Records(decide.Key) []*decide.Record
	// Reread is Records for the current version, which it fetches. It repeats the lookups too.
	Reread(context.Context, *decide.Record) ([]*decide.Record, error)
	// Gone reports an object that the API server has deleted, or does not have.
	Gone(*decide.Record)
	// RereadSurroundings brings up to date what the guards know of other objects by no watch.
	RereadSurroundings(context.Context, *decide.Record)
	// Recheck does so for what a verdict that deletes nothing rests on.
	Recheck(context.Context, decide.Verdict)
	// Body reads the whole object, or answers with a Conflict if it is no longer that version.
	Body(context.Context, *decide.Record) (map[string]any, error)
	// Contents hands over the objects in a namespace, of the wanted resources that lapse may list.
	Contents(ctx context.Context, namespace string, wanted func(*decide.Resource) bool, take func(map[string]any) error) error
	// Inventory returns the namespaced resources that lapse may not list in a namespace, and the names of the objects
	// there of the wanted ones that it may.
	Inventory(ctx context.Context, namespace string, wanted func(*decide.Resource) bool) (unlistable []*decide.Resource, names []string, err error)
	// Halt returns what keeps every object now, if anything does.
	Halt() decide.Veto
	// Defer moves an object from the ticks that have passed to the next.
	Defer(decide.Key)
	// Matches yields at least the records with a result of the rule or, if that is nil, of any policy.
	Matches(*decide.Rule) iter.Seq[*decide.Record]
	Standing(*decide.Rule) decide.Standing
}

// Judge gives verdicts.
type Judge interface {
	Judge([]*decide.Record, time.Time) decide.Verdict
	Forecast([]*decide.Record, time.Time) decide.Verdict
	JudgeEach(*decide.Record, time.Time, func(decide.Verdict))
}

// Rescheduler has a key enqueued again later.
type Rescheduler interface {
	NoLaterThan(decide.Key, time.Time)
}

// Config is what a Deleter needs.
type Config struct {
	REST    *rest.Config
	Rate    float64 // DELETE requests a second
	Burst   int
	Workers int
	// StuckAfter is how long past its deletionTimestamp an object is reported as stuck.
	StuckAfter time.Duration
	// LoopRounds is how often a replacement is deleted before lapse backs off, or 0.
	LoopRounds int
	// ReadOnly leaves out Events and status, so that a dry run writes nothing to the cluster.
	ReadOnly bool
	// WarnBefore is how long before its deletion an object gets a warning, or 0.
	WarnBefore time.Duration
	Archiving  Archiving
	Notifier   *notify.Notifier // may be nil
	// Home, unless nil, is what the leader keeps in its own namespace.
	Home *home.Keeper
	// Term returns the value of Policy.Term for which this process may delete and write status.
	Term func() int64

	Reader    Reader
	Judge     Judge
	Scheduler Rescheduler
	Clock     clock.Clock
	Metrics   *metrics.Metrics
	Log       *slog.Logger
	// Audit must be able to write, or nothing is deleted.
	Audit *report.Spool
}

// Deleter is safe for concurrent use.
type Deleter struct {
	config    Config
	intake    *intake
	client    *client
	throttle  *throttle
	lanes     *lanes
	sidelines *sidelines
	ledger    *ledger
	audit     *slog.Logger
	events    *events
	accounts  *accounts
	loops     *loops
	warned    *warned
	lease     context.Context // that of Run

	// lastDeletion is the number of the audit trail's lines up to that of the last DELETE.
	lastDeletion atomic.Int64
	// statusRefused is set once a refusal to write status has been logged.
	statusRefused atomic.Bool
}

// New returns a Deleter with no workers yet.
func New(config Config) (*Deleter, error) {
	restConfig := rest.CopyConfig(config.REST)
	restConfig.QPS = -1 // the throttle is the only limit
	restConfig.WarningHandler = rest.NoWarnings{}
	deleteClient, deleteErr := newClient(restConfig)
	coreClient, coreErr := coreclient.NewForConfig(restConfig)
	if err := errors.Join(deleteErr, coreErr); err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", restConfig.Host, err)
	}
	return &Deleter{
		config:    config,
		intake:    newIntake(),
		client:    deleteClient,
		throttle:  newThrottle(config),
		lanes:     newLanes(config),
		sidelines: newSidelines(),
		ledger:    newLedger(config.Metrics),
		audit:     newAuditLog(config.Audit),
		accounts:  newAccounts(),
		events:    newEvents(config, coreClient),
		loops:     newLoops(config.LoopRounds),
		warned:    &warned{deadlines: map[decide.Key]int64{}},
	}, nil
}

// WriteEvents does so until ctx ends. A standby may too, since an Event that is already there is not written twice.
func (d *Deleter) WriteEvents(ctx context.Context) { d.events.run(ctx) }

// Run works off the queue until ctx ends, and then hands every key back to the scheduler. It may be called again.
// No request starts or goes on once lease has ended.
func (d *Deleter) Run(ctx, lease context.Context) {
	requests, abandon := context.WithCancel(lease)
	defer abandon()
	d.lease = lease
	var workers sync.WaitGroup
	if d.config.Home != nil {
		workers.Go(func() { d.config.Home.Run(ctx, requests) })
	}
	workers.Go(func() { d.expireEntries(ctx) })
	workers.Go(func() { d.removeAbandoned(ctx) })
	workers.Go(func() { d.reportPolicies(ctx) })
	for range d.config.Workers {
		workers.Go(func() { d.work(ctx, requests) })
	}
	<-ctx.Done()
	d.intake.queue().ShutDown()
	defer time.AfterFunc(drainTimeout, abandon).Stop()
	workers.Wait()
	d.sidelines.runners.Wait()
	d.intake.reopen()
	d.flushPolicies(requests)
	// What this process held and reported is the next leader's business.
	var held []decide.Key
	d.ledger.forgetFunc(func(key decide.Key) bool {
		held = append(held, key)
		return true
	})
	for _, key := range held {
		d.config.Scheduler.NoLaterThan(key, d.config.Clock.Now())
	}
}

func (d *Deleter) work(ctx, requests context.Context) {
	for queue := d.intake.queue(); ; {
		key, closed := queue.Get()
		if closed {
			return
		}
		d.config.Metrics.QueueDepth.Set(float64(queue.Len()))
		d.intake.free()
		d.carry(task{ctx: ctx, requests: requests, key: key, late: d.intake.isLate(key)}, queue)
	}
}

// carry processes a key, or hands it to a sideline. Until either is done, the queue gives the key to no other worker.
func (d *Deleter) carry(t task, queue workqueue.TypedInterface[decide.Key]) {
	var detour sideline
	if t.ctx.Err() == nil {
		// A reader that is slow, and has not failed, slows the work that would pile up more lines.
		d.config.Audit.Await(t.ctx, func(state report.State) bool { return state.Backlog < maxAuditBacklog })
		detour = d.process(t)
	}
	if d.intake.done(t.key); detour != (sideline{}) {
		t.aside = true
		d.sidelines.add(detour, func() { d.carry(t, queue) })
		return
	}
	if t.ctx.Err() != nil || d.lease.Err() != nil {
		d.config.Scheduler.NoLaterThan(t.key, d.config.Clock.Now())
	}
	queue.Done(t.key)
}

// Forget drops what is remembered of an object that is gone or no longer due.
func (d *Deleter) Forget(key decide.Key) { d.ledger.forget(key) }

// ForgetFunc is Forget for every key for which gone returns true.
func (d *Deleter) ForgetFunc(gone func(decide.Key) bool) { d.ledger.forgetFunc(gone) }

// Reconsider has the objects that are kept for the reason judged again: those in the namespace and the cluster-scoped
// ones or, if the namespace is empty, all.
func (d *Deleter) Reconsider(reason decide.Reason, namespace string) {
	d.accounts.touch()
	now := d.config.Clock.Now()
	for _, key := range d.ledger.heldFor(reason, namespace) {
		d.config.Scheduler.NoLaterThan(key, now)
	}
}

// Warn tells of a mistake on an object, in the log and in an Event. It does not wait for the API server.
func (d *Deleter) Warn(record *decide.Record, warning decide.Warning) {
	d.config.Log.LogAttrs(context.Background(), slog.LevelWarn, warning.Message,
		append(identity(record), slog.String("reason", string(warning.Reason)))...)
	d.events.send(record, warning)
}
