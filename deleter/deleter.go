// Package deleter reconciles the keys that are due. Each step returns when, or on what, the key is to wait, or sends
// the only DELETE in the program.
package deleter

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/internal/limits"
	"github.com/kube-lapse/lapse/deleter/notify"
	"github.com/kube-lapse/lapse/deleter/report"
	"github.com/kube-lapse/lapse/metrics"
)

// Reader is how the deleter learns the state of an object.
type Reader interface {
	Kin
	// Records returns the last versions seen. There are none if the object is not tracked.
	Records(decide.Key) []*decide.Record
	// Refetch is Records for the current version, which it fetches. It repeats the lookups too.
	Refetch(context.Context, *decide.Record) ([]*decide.Record, error)
	// Gone reports an object that the API server has deleted, or does not have.
	Gone(*decide.Record)
	// RefreshSurroundings brings up to date what the guards know of other objects by no watch.
	RefreshSurroundings(context.Context, *decide.Record)
	// Recheck does so for what a verdict that deletes nothing rests on.
	Recheck(context.Context, decide.Verdict)
	// CatchUp returns nil once the watches are known to be current on which the verdict of a rule that relates rests.
	CatchUp(context.Context, decide.Verdict) error
	// Body reads the whole object, or answers with a Conflict if it is no longer that version.
	Body(context.Context, *decide.Record) (map[string]any, error)
	// Dependents returns what the garbage collector would delete after the object, or decide.ErrCensusPending.
	Dependents(ctx context.Context, record *decide.Record, due time.Time) (decide.Dependents, error)
	// CurrentBody reads a whole object. It is nil if that is gone.
	CurrentBody(context.Context, decide.Key) (map[string]any, error)
	// Contents hands over the objects in a namespace, of the wanted resources that lapse may list.
	Contents(ctx context.Context, namespace string, wanted func(*decide.Resource) bool, take func(map[string]any) error) error
	// Inventory returns the namespaced resources that lapse may not list in a namespace, and the names of the objects
	// there of the wanted ones that it may.
	Inventory(ctx context.Context, namespace string, wanted func(*decide.Resource) bool) (unlistable []*decide.Resource, names []string, err error)
	// Defer moves an object from the ticks that have passed to the next. It reports whether there were any.
	Defer(decide.Key) bool
	// Matches yields at least the records with a result of one of the rules.
	Matches(...*decide.Rule) iter.Seq[*decide.Record]
}

// Judge gives verdicts.
type Judge interface {
	Judge([]*decide.Record, time.Time) decide.Verdict
	Forecast([]*decide.Record, time.Time) decide.Verdict
	Deadline([]*decide.Record, time.Time) (time.Time, *decide.Rule)
}

// Policies holds the limits and the counts of each policy. policystatus.Store documents the methods.
type Policies interface {
	Leads() bool
	TakeTurn(rule *decide.Rule, had time.Time) time.Time
	ReturnTurn(*decide.Rule)
	Admit(ctx context.Context, rule *decide.Rule, object types.UID, due func() map[types.UID]bool) decide.Wait
	Settle(rule *decide.Rule, object types.UID, sent bool)
	Deleted(*decide.Rule)
	Failed(*decide.Rule)
	RecountKey(decide.Key)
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
	// WarnBefore is how long before its deletion an object gets a warning, or 0.
	WarnBefore time.Duration
	Archiving  Archiving
	// DryRun is set if nothing may be written. The Judge then deletes nothing.
	DryRun bool

	Reader   Reader
	Releases Releases
	Judge    Judge
	Policies Policies
	// Done takes back each key that Take was given.
	Done func(decide.Key, decide.Wait)
	// Reporter must be able to write the audit trail, or nothing is deleted.
	Reporter *report.Reporter
	Notifier *notify.Router // may be nil
	Clock    clock.Clock
	Metrics  *metrics.Metrics
}

// Deleter is safe for concurrent use.
type Deleter struct {
	config     Config
	client     *client
	pool       *pool
	throttle   *limits.Throttle
	rechecks   *rate.Limiter
	groups     *limits.Groups
	sideQueues *limits.SideQueues
	loops      *limits.Loops
	ledger     *ledger
	warned     *warned
	// locks holds the keys of the releases that this process may have locked.
	locks sync.Map
}

// New returns a Deleter with no workers yet.
func New(config Config) (*Deleter, error) {
	deleteClient, err := newClient(config.REST)
	if err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", config.REST.Host, err)
	}
	return &Deleter{
		config:     config,
		client:     deleteClient,
		pool:       newPool(),
		throttle:   limits.NewThrottle(config.Clock, config.Rate, config.Burst, config.Metrics.TokenWait),
		rechecks:   rate.NewLimiter(recheckRate, recheckRate),
		groups:     limits.NewGroups(config.Clock, config.Workers),
		sideQueues: limits.NewSideQueues(),
		loops:      limits.NewLoops(config.LoopRounds),
		ledger:     newLedger(config.Metrics),
		warned:     &warned{deadlines: map[decide.Key]told{}},
	}, nil
}

// Deadline follows each change to an object. It returns when the key is first to be reconciled, or zero for never, and
// drops what is remembered of an object that is no longer due.
func (d *Deleter) Deadline(key decide.Key) time.Time {
	now, records := d.config.Clock.Now(), d.config.Reader.Records(key)
	deadline, _ := d.config.Judge.Deadline(records, now)
	if deadline.IsZero() || deadline.After(now) {
		d.ledger.forget(key)
	}
	return decide.Earliest(d.withWarning(key, deadline, now), d.unlockAt(key, records, now))
}

// RuleOf returns the rule that names the key's deadline, or nil.
func (d *Deleter) RuleOf(key decide.Key) *decide.Rule {
	_, rule := d.config.Judge.Deadline(d.config.Reader.Records(key), d.config.Clock.Now())
	return rule
}

// Sent reports whether the object has had a DELETE from this leader.
func (d *Deleter) Sent(record *decide.Record) bool { return d.ledger.historyOf(record).sent }
