package health

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/halt"
	"github.com/kube-lapse/lapse/informers/internal/notice"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

func (r *Reporter) findGaps(known *snapshot.Coverage, matching []*watch.Watch) gaps {
	found := failingWatches(known.Snapshot, matching)
	for where, grant := range known.Grants {
		if !grant.OfTenant && r.partlyGranted(known.Permissions, where) {
			found[series{where.Resource.String(), "MissingRight"}] = grant.Missing
		}
	}
	if unseen := slices.DeleteFunc(slices.Clone(r.config.Scope.Namespaces), func(name string) bool { return !known.LacksNamespace(name) }); len(unseen) > 0 {
		found[series{"namespaces", "MissingRight"}] = fmt.Sprintf("a protection on the Namespaces %q goes unseen: grant get on namespaces with a Role in each", unseen)
	} else if known.AllNamespaces() == nil && !known.Confined {
		found[series{"namespaces", "MissingRight"}] = known.NamespaceStale("")
	}
	for _, problem := range known.Problems() {
		found[series{problem.Resource, problem.Reason}] = problem.Message
	}
	for group := range known.FailedGroups {
		found[series{"*." + group, "DiscoveryFailed"}] = fmt.Sprintf("cannot discover the API group %s: repair or remove its APIService; other groups are not affected", group)
	}
	return found
}

// failingWatches gives each resource the message of the watch whose failure means the most.
func failingWatches(current *snapshot.Snapshot, matching []*watch.Watch) gaps {
	found := gaps{}
	each := func(watches []*watch.Watch, explain func(*watch.Watch, *watch.Health, series)) {
		for _, w := range watches {
			switch health, gap := w.Health(), (series{w.Resource.String(), "WatchFailing"}); {
			case !health.Failing() || health.Reliable() || w.Access == watch.ByList: // the last is a missing right
			// A resource that is gone is the next discovery's news, and so is a server that is down.
			case apierrors.IsNotFound(health.Err) || notice.ServerTrouble("", health.Err) != "" || health.Restarting():
				found[gap] += ""
			default:
				explain(w, health, gap)
			}
		}
	}
	each(slices.Concat(matching, snapshot.WatchesOf(current.Policies, current.Exceptions)), func(_ *watch.Watch, health *watch.Health, gap series) {
		found[gap] = health.Problem() + "; the policies concerned say so in their status"
	})
	each(snapshot.WatchesOf(current.Filters), func(_ *watch.Watch, _ *watch.Health, gap series) { found[gap] = current.FiltersProblem() })
	stops := snapshot.WatchesOf(current.Stops)
	// This is read first: one that fails meanwhile must not be passed over, and yet count as having reported.
	stopStarting := slices.ContainsFunc(stops, func(w *watch.Watch) bool { return w.Health().Starting() })
	each(current.Essential(), func(w *watch.Watch, health *watch.Health, gap series) {
		switch absent := (series{"configmaps", "NoEmergencyStop"}); {
		case !slices.Contains(stops, w) && (w.Resource.Custom || w.Resource.IsEvents() || health.Denied()):
			found[gap] = health.Problem() + "; its last known protections hold, and expired Namespaces and CRDs wait"
		case !slices.Contains(stops, w):
			found[gap] = health.Problem() + "; whatever could own one of its objects waits"
		case stopStarting:
			// the other ConfigMap may have graver news
		case !halt.Absent(w):
			found[gap] = halt.Doubt(w).Detail
		case w.Name == decide.OwnConfigMap:
			found[absent] = fmt.Sprintf("there is no emergency stop: grant list and watch on the ConfigMap %s/%s", w.Namespace, w.Name)
		case found[absent] == "":
			found[absent] = fmt.Sprintf("the emergency stop ends if its annotation is lost: grant list and watch on the ConfigMap %s/%s", w.Namespace, w.Name)
		}
	})
	each(snapshot.WatchesOf(current.Releases), func(w *watch.Watch, health *watch.Health, gap series) {
		// One line is enough for one cause, and the watches on the Secrets themselves may have yet to report it.
		found[gap] += ""
		if !slices.ContainsFunc(current.Essential(), func(other *watch.Watch) bool {
			return other.Resource == w.Resource.Stored() && (other.Health().Failing() || other.Health().Starting())
		}) {
			found[gap] = health.Problem() + "; new releases and revisions get no deadline meanwhile"
		}
	})
	return found
}

// partlyGranted reports whether the rights in an area look like a mistake. Those that only read are not one: they
// serve the guards.
func (r *Reporter) partlyGranted(current *access.Permissions, where decide.Area) bool {
	granted := current.Verbs(where) & decide.VerbsToExpire
	if where.Namespace != "" && granted == current.Verbs(where.Resource.Everywhere())&decide.VerbsToExpire {
		return false // said once, for the cluster
	}
	return !granted.Has(decide.VerbsToRead) && (granted.Has(decide.List) || granted != 0 && r.config.Scope.HasResource(where.Resource))
}
