package deleter

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/internal/limits"
)

const (
	// archivedAtOnce is how many Namespaces are, each with a page of its contents in memory.
	archivedAtOnce = 8
	// recheckRate is how many kept objects a second may have their surroundings read again. Namespaces take turns.
	recheckRate         = 200
	rechecksInNamespace = 4
	releasesInNamespace = 4 // that are removed at once
)

// task is one due key in the hands of a worker, or of a side queue.
type task struct {
	// No new step is taken once ctx has ended. A DELETE that is already sent runs on under requests.
	ctx, requests context.Context
	key           decide.Key
	late          bool             // it is one of the backlog
	sideQueue     limits.SideQueue // zero while it holds a worker
}

func (t task) holdsWorker() bool { return t.sideQueue == limits.SideQueue{} }

// onItself is the wait of a key that only a change to its object concerns.
func onItself() decide.Wait { return decide.Wait{On: []decide.Dependency{decide.OnItself}} }

func (d *Deleter) atOnce() decide.Wait { return decide.Wait{Until: d.config.Clock.Now()} }

func (d *Deleter) judge(key decide.Key) decide.Verdict {
	return d.config.Judge.Judge(d.config.Reader.Records(key), d.config.Clock.Now())
}

// reconcile takes one due key as far as it can go, and returns what it is to wait for. Work that can take long is not
// begun where it would hold up other keys: the side queue for it is returned instead.
func (d *Deleter) reconcile(t task) (wait decide.Wait, detour limits.SideQueue) {
	// This first verdict only spares the bucket: an object that is kept costs no token.
	verdict := d.judge(t.key)
	switch place := d.sideQueueOf(verdict); {
	case place != t.sideQueue && place != (limits.SideQueue{}):
		return wait, place
	case !verdict.Deletes():
		wait = d.recheckAndKeep(t, verdict)
	case place != t.sideQueue:
		wait = d.atOnce() // back to the workers
	default:
		wait = d.pursue(t, verdict)
	}
	if t.key.Resource.IsReleases() {
		wait = wait.NoLaterThan(d.unlockIfKept(t))
	}
	if verdict.Record != nil && verdict.Record.FromPolicies() {
		d.config.Policies.RecountKey(t.key)
	}
	// The object may have been dropped, and forgotten, before this worker wrote to the ledger.
	if len(d.config.Reader.Records(t.key)) == 0 {
		d.ledger.forget(t.key)
		return decide.Wait{}, detour
	}
	return wait, detour
}

// sideQueueOf picks the work that reads for an object that is kept, reads all of a Namespace, removes a release, waits for watches to
// catch up, or evaluates a policy again and so waits for its turn.
func (d *Deleter) sideQueueOf(verdict decide.Verdict) limits.SideQueue {
	if verdict.Record == nil {
		return limits.SideQueue{}
	}
	key, width := verdict.Record.Key(), limits.GroupWidth(d.config.Workers)
	switch {
	case verdict.Recheck > 0 || !verdict.Deletes() && d.readsToWarn(verdict):
		return limits.SideQueue{Work: "rechecks", Tenant: key.Namespace(), Width: rechecksInNamespace}
	case !verdict.Deletes():
		return limits.SideQueue{}
	case key.Resource.IsReleases():
		return limits.SideQueue{Work: "releases", Tenant: key.Namespace(), Width: releasesInNamespace}
	case key.Resource.IsNamespaces() && d.config.Archiving.Archive != nil:
		return limits.SideQueue{Work: "namespaces", Width: archivedAtOnce}
	case key.Resource.IsNamespaces():
		return limits.SideQueue{Work: "namespaces", Width: width}
	case !verdict.Record.FromPolicies() || !verdict.Rule.Relates() && !verdict.Record.RestsOnLookups() && !d.ledger.historyOf(verdict.Record).contended:
		return limits.SideQueue{}
	case verdict.Rule.Namespace != "":
		width = max(1, d.config.Workers/4)
	}
	if verdict.Rule.Relates() {
		return limits.SideQueue{Work: "catch-ups of " + verdict.Rule.Name, Width: width}
	}
	return limits.SideQueue{Work: "evaluations", Tenant: verdict.Rule.Namespace, Group: key.Resource.Group, Width: width}
}

// pursue holds a verdict that deletes against the limits, and makes an attempt if they allow one now.
func (d *Deleter) pursue(t task, verdict decide.Verdict) decide.Wait {
	rule, now := verdict.Rule, d.config.Clock.Now()
	if !d.Sent(verdict.Record) {
		if until := d.backOffFromLoop(verdict); !until.IsZero() {
			return decide.Wait{Until: until}
		}
	}
	history := d.ledger.hold(verdict.Record, "")
	if history.deleted {
		return onItself()
	} else if next := decide.Latest(history.retryAt, d.groups.OpensAt(t.key.Resource)); next.After(now) {
		return decide.Wait{Until: next}
	}
	// The waits that follow are one rule's alone, so another rule's deadline cuts them short.
	if turn := d.takeTurn(verdict, history); !turn.IsZero() {
		return decide.Wait{Until: turn}.NoLaterThan(verdict.Next)
	}
	counts := rule.Limits.MaxDeletes > 0 && !history.sent
	if counts {
		if wait := d.admit(t, verdict); !wait.IsZero() {
			return wait.NoLaterThan(verdict.Next)
		}
	}
	wait, sent := d.attempt(t, verdict)
	if counts {
		d.config.Policies.Settle(rule, verdict.Record.UID(), sent)
	}
	return wait
}

// admit returns the zero Wait if the policy's breaker lets the object go. One that must wait keeps its turn.
func (d *Deleter) admit(t task, verdict decide.Verdict) decide.Wait {
	wait := d.config.Policies.Admit(t.ctx, verdict.Rule, verdict.Record.UID(), func() map[types.UID]bool { return d.dueWith(verdict) })
	if !wait.IsZero() && verdict.Rule.Limits.Rate > 0 {
		d.config.Policies.ReturnTurn(verdict.Rule)
		d.ledger.setTurn(verdict, d.config.Clock.Now())
	}
	return wait
}

// takeTurn returns the time until which the policy's rate holds the object back, or zero.
func (d *Deleter) takeTurn(verdict decide.Verdict, past history) (turn time.Time) {
	if verdict.Rule.Limits.Rate == 0 {
		return turn
	} else if past.turnUnder == verdict.Rule {
		turn = past.turn
	}
	turn = d.config.Policies.TakeTurn(verdict.Rule, turn)
	d.ledger.setTurn(verdict, turn)
	return turn
}

// dueWith returns the verdict's object and all others that are due under its rule, for its breaker to judge together.
func (d *Deleter) dueWith(verdict decide.Verdict) map[types.UID]bool {
	rule, now, due := verdict.Rule, d.config.Clock.Now(), map[types.UID]bool{verdict.Record.UID(): true}
	for record := range d.config.Reader.Matches(rule) {
		// The ledger is read before the verdict, because it forgets an object only after that has gone.
		if record.DueUnder(rule, now) && !d.Sent(record) {
			if other := d.judge(record.Key()); other.Rule == rule && other.IsDue(now) && (other.Deletes() || other.Reason == decide.Unknown || other.Reason.Halts()) {
				due[record.UID()] = true
			}
		}
	}
	return due
}
