package decide

import (
	"strings"
	"time"
)

// Dependency names something whose change may end a veto. Whoever owns that thing announces its changes, and the
// scheduler then wakes the keys that wait on it.
type Dependency string

// These dependencies exist once.
const (
	// OnItself is never announced. A new version of the object wakes its key, as it always does.
	OnItself Dependency = "the object itself"
	// OnHalt is the emergency stop and the clock.
	OnHalt Dependency = "the emergency stop"
	// OnWatches is how completely the cluster is known: the health of the watches that guards rest on, and discovery.
	// Every Unknown waits on it.
	OnWatches Dependency = "the watches"
	OnRights  Dependency = "lapse's rights"
	OnFilters Dependency = "Kyverno's filters"
)

// local returns a dependency that concerns the objects of one namespace, and cluster-scoped ones.
func local(namespace, what string) Dependency { return Dependency(namespace + ": " + what) }

// Namespace reports whether the dependency concerns just that one, beside cluster-scoped objects and cluster policies.
func (d Dependency) Namespace() (name string, isLocal bool) {
	name, _, isLocal = strings.Cut(string(d), ": ")
	return name, isLocal
}

// OnNamespace is whether a Namespace exists, and whether it protects its contents.
func OnNamespace(name string) Dependency { return local(name, "its Namespace") }

// OnDependents is the protected objects that deleting the object would take along.
func OnDependents(id ObjectID) Dependency {
	return local(id.Namespace, "the dependents of "+id.String())
}

// OnOwners is the reading of the owners of protected objects in a namespace or, if that is empty, of cluster-scoped ones.
func OnOwners(namespace string) Dependency { return local(namespace, "the owners") }

// OnWorkloads is those of a namespace, which use claims and hand down TTLs.
func OnWorkloads(namespace string) Dependency { return local(namespace, "the workloads") }

// OnProtections is the end of a protection in a namespace or, if that is empty, on a cluster-scoped object.
func OnProtections(namespace string) Dependency { return local(namespace, "the protections") }

// OnCensus is the reading of who owns what in a namespace or, if that is empty, in the whole cluster.
func OnCensus(namespace string) Dependency { return local(namespace, "the census") }

// OnPolicy is the status of the rule's policy, and how far its objects have been read.
func OnPolicy(rule *Rule) Dependency { return local(rule.Namespace, "the policy "+rule.Name) }

// Wait says when a key is next looked at: at a time, on a change to a dependency, or at whichever comes first.
// The zero Wait is for a key that needs no further look.
type Wait struct {
	Until time.Time
	On    []Dependency
}

// IsZero reports whether the key needs no further look.
func (w Wait) IsZero() bool { return w.Until.IsZero() && len(w.On) == 0 }

// NoLaterThan returns the wait with an end at that time, unless it has an earlier one. The zero time changes nothing.
func (w Wait) NoLaterThan(at time.Time) Wait { return Wait{Earliest(w.Until, at), w.On} }

// Earliest treats the zero time as none.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
