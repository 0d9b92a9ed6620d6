package informers

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/releases"
)

// Facts implements decide.Lookup.
func (c *Cluster) Facts(record *decide.Record, propagation metav1.DeletionPropagation) decide.Facts {
	// Whether a watch is current is read before what it has delivered, so that a yes covers the contents too.
	halted := c.halt.Veto()
	key, known := record.Key(), c.snapshots.Coverage()
	facts := decide.Facts{Halt: halted, NamespaceOutOfSight: known.LacksNamespace(key.Namespace()), NamespacesStale: known.NamespaceStale(key.Namespace())}
	if grant := known.Grant(key.Area()); grant != nil {
		facts.Synced, facts.MissingRight = grant.Synced.Load() && !known.OutdatedFor(key), missingRight(known.Permissions, record)
	}
	if key.Resource.Namespaced {
		facts.Namespace = known.Namespace(key.Namespace())
	}
	facts.Related = c.relations.Vetoes(record, propagation)
	if uncovered := known.Veto(record); uncovered.Reason != "" {
		facts.Related = slices.Insert(facts.Related, 0, uncovered) // its end is announced, so nothing is read again for it
	}
	return facts
}

func missingRight(known *access.Permissions, record *decide.Record) string {
	key := record.Key()
	if !record.FromPolicies() {
		return known.LabelGrant(key.Area()).Missing
	} else if known.VerbsOn(key.Target()).Has(decide.List | decide.Delete) { // a rule that may not watch scans
		return ""
	}
	return known.Grant(key.Area()).Missing
}

// Inherited implements decide.Lookup.
func (c *Cluster) Inherited(record *decide.Record) decide.Veto { return c.relations.Inherited(record) }

// Release implements decide.Lookup.
func (c *Cluster) Release(record *decide.Record) *decide.Release { return c.releases.Get(record) }

// Releases is for the deleter to follow those that it removes.
func (c *Cluster) Releases() *releases.Set { return c.releases }

// Namespace implements decide.Lookup.
func (c *Cluster) Namespace(name string) *decide.Namespace { return c.snapshots.Load().Namespace(name) }

// RenewedInside implements decide.Lookup.
func (c *Cluster) RenewedInside(namespace *decide.Record) (time.Time, decide.Veto) {
	return c.renewals.Get(namespace)
}

// Key returns that of an object. Its resource is nil if that is not served.
func (c *Cluster) Key(id decide.ObjectID) decide.Key {
	return decide.Key{Resource: c.snapshots.Load().Resources[id.Resource], Path: path.Join(id.Namespace, id.Name)}
}

// Resolve returns nil for a kind that is not known to be served.
func (c *Cluster) Resolve(kind schema.GroupVersionKind) *decide.Resource {
	return c.snapshots.Load().Kinds[kind.GroupKind()]
}

// Filtered implements decide.Lookup.
func (c *Cluster) Filtered(rule *decide.Rule, key decide.Key) decide.Veto {
	return c.snapshots.Coverage().Filtered(rule, key)
}

// InForce implements decide.Lookup.
func (c *Cluster) InForce(rule *decide.Rule) bool { return c.policies.InForce(rule) }

// RuleState implements decide.Lookup.
func (c *Cluster) RuleState(rule *decide.Rule, namespace string) decide.RuleState {
	if c.skew.IsAhead() { // no status may be written by a wrong clock
		return decide.RuleState{}
	}
	stale := c.policies.StaleReason(rule)
	state := c.matches.Progress(rule, namespace)
	if doubt := c.relative.Doubt(rule); doubt.Reason != "" {
		if state.Complete = false; !doubt.Transient {
			state.Problem = cmp.Or(state.Problem, doubt.Detail)
		}
	}
	state.StaleReason = stale
	return state
}

// Halt returns what keeps every object, if anything does.
func (c *Cluster) Halt() decide.Veto { return c.halt.Veto() }

// Records returns the last version that each watch or scan has seen of an object. There are none unless it is tracked.
func (c *Cluster) Records(key decide.Key) []*decide.Record { return c.matches.Records(key) }

// Matches yields the records that may have a result of one of the rules.
func (c *Cluster) Matches(rules ...*decide.Rule) iter.Seq[*decide.Record] {
	return c.matches.All(rules...)
}

// Defer moves an object that a guard has kept from the ticks that have passed to the next, and reports whether there
// were any.
func (c *Cluster) Defer(key decide.Key) bool { return c.matches.Defer(key) }

// Gone drops an object that has been deleted from wherever no watch would take it out.
func (c *Cluster) Gone(record *decide.Record) {
	if c.matches.Gone(record); record.Key().Resource.IsReleases() {
		c.releases.Forget(record.Key())
	}
}

// Rescan has the objects of a rule that scans evaluated again, now that a tick has passed. It does not wait for that.
func (c *Cluster) Rescan(rule *decide.Rule) { c.matches.Rescan(rule) }
