package informers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
)

// series is one of the metric of uncovered resources.
type series struct{ resource, reason string }

// Ready returns nil while lapse is in a state to delete, and otherwise the cause.
func (c *Cluster) Ready() error {
	select {
	case <-c.synced:
		if stale := c.layout.Load().namespaceStale(""); stale != "" {
			return errors.New(stale)
		}
		return nil
	default:
		if err := c.refreshError.Load(); err != nil {
			return *err
		}
		return errors.New("the first read of the cluster is under way")
	}
}

// reportStatus follows the state of the watches: it arms grants, sets the metrics, and has held objects looked at again.
func (c *Cluster) reportStatus(ctx context.Context) {
	var healthy map[string]bool
	var gaps map[series]string
	first := true
	for c.statusDirty.await(ctx) {
		current := c.layout.Load()
		healthy = c.reportHealth(current, healthy)
		gaps = c.reportGaps(current, gaps)
		if current.settled() {
			for _, grant := range current.grants {
				grant.armed.Store(true)
			}
			if first {
				first = false
				c.config.Log.Info("synced", slog.Int("watches", len(current.watchers)))
				close(c.synced)
			}
		}
		c.graph.SweepSoon()
		c.config.Sink.Reconsider(decide.Unknown, "")
	}
}

// settled reports whether every watch has reported, failed or stayed silent for too long.
func (l *layout) settled() bool {
	for _, w := range l.watchers {
		// What rests on the watches of policies and filters waits for them by itself.
		if w.state.Load().phase == starting && w.purpose != forMatching && w.purpose != forPolicies && w.purpose != forFilters {
			return false
		}
	}
	return true
}

func (c *Cluster) reportHealth(current *layout, before map[string]bool) map[string]bool {
	healthy := map[string]bool{}
	for key, w := range current.watchers {
		name := key.resource.String()
		soFar, seen := healthy[name]
		phase := w.state.Load().phase
		healthy[name] = (soFar || !seen) && (phase == live || phase == starting && key.purpose == forMatching || key.listOnce && w.blindness() == "" ||
			key.purpose == forStop && stopIsAbsent(w))
	}
	for name, ok := range healthy {
		gauge := c.config.Metrics.WatchHealthy.WithLabelValues(name)
		if ok {
			gauge.Set(1)
		} else {
			gauge.Set(0)
		}
	}
	for name := range before {
		if _, watched := healthy[name]; !watched {
			m := c.config.Metrics
			for _, vector := range []*prometheus.MetricVec{m.WatchHealthy.MetricVec, m.Tracked.MetricVec, m.Eligible.MetricVec, m.Invalid.MetricVec} {
				vector.DeletePartialMatch(prometheus.Labels{"resource": name})
			}
		}
	}
	return healthy
}

func (c *Cluster) reportGaps(current *layout, before map[series]string) map[series]string {
	gaps := c.findGaps(current)
	for found, message := range gaps {
		c.config.Metrics.Uncovered.WithLabelValues(found.resource, found.reason).Set(1)
		if message != "" && before[found] == "" {
			c.config.Log.Warn(message, slog.String("resource", found.resource), slog.String("reason", found.reason))
		}
	}
	for closed, message := range before {
		if still, open := gaps[closed]; open {
			gaps[closed] = max(still, message) // once logged, it stays logged until it closes
			continue
		}
		c.config.Metrics.Uncovered.DeleteLabelValues(closed.resource, closed.reason)
		if message != "" {
			c.config.Log.Info("an earlier problem has ended", slog.String("resource", closed.resource), slog.String("reason", closed.reason))
		}
	}
	return gaps
}

// findGaps returns what lapse should cover and cannot, each with the line to log, if it is worth one.
func (c *Cluster) findGaps(current *layout) map[series]string {
	gaps := map[series]string{}
	for key, w := range current.watchers {
		state := w.state.Load()
		if state.phase != failing || key.listOnce && (!key.getsNamespace() || w.blindness() == "") {
			continue
		}
		found := series{key.resource.String(), "WatchFailing"}
		// A resource that is gone is the next refresh's news, and so is a server that is down.
		switch {
		case apierrors.IsNotFound(state.err) || serverTrouble("", state.err) != "" || errors.Is(state.err, errRestarting):
			gaps[found] += ""
		case key.purpose == forStop && slices.ContainsFunc(current.stops, func(w *watcher) bool { return w.state.Load().phase == starting }):
			// the other ConfigMap may have graver news
		case key.purpose == forStop && stopIsAbsent(w):
			if absent := (series{"configmaps", "NoEmergencyStop"}); gaps[absent] == "" || key.name == decide.OwnConfigMap {
				gaps[absent] = absentStopAdvice(w)
			}
		case key.purpose == forStop:
			gaps[found] = stopDoubt(w).Detail
		case key.purpose == forFilters:
			gaps[found] = cmp.Or(gaps[found], current.filtersProblem())
		case key.purpose == forMatching || key.purpose == forPolicies:
			gaps[found] = cmp.Or(gaps[found], w.problem()+"; the policies concerned say so in their status")
		case key.resource.Custom || key.resource.IsEvents() || w.denied():
			gaps[found] = w.problem() + "; its last known protections hold, and expired Namespaces and CRDs wait"
		default:
			gaps[found] = w.problem() + "; whatever could own one of its objects waits"
		}
	}
	for where, grant := range current.grants {
		if c.partlyGranted(current, where, grant) {
			gaps[series{where.resource.String(), "MissingRight"}] = grant.missingRight
		}
	}
	if unseen := c.unseenNamespaces(current); len(unseen) > 0 {
		gaps[series{"namespaces", "MissingRight"}] = fmt.Sprintf("a protection on the Namespaces %q goes unseen: grant get on namespaces with a Role in each", unseen)
	} else if current.namespaces == nil && !current.confined {
		gaps[series{"namespaces", "MissingRight"}] = current.namespaceStale("")
	}
	for _, gap := range c.coverage().gaps {
		if gap.cause != "" && !gap.veto.Brief {
			gaps[series{gap.name(), gap.cause}] = gap.problem
		}
	}
	for group := range current.catalog.failedGroups {
		gaps[series{"*." + group, "DiscoveryFailed"}] = fmt.Sprintf("cannot discover the API group %s: repair or remove its APIService; other groups are not affected", group)
	}
	return gaps
}

// partlyGranted reports whether the rights in an area look like a mistake. Those that only read are not one: they
// serve the guards.
func (c *Cluster) partlyGranted(current *layout, where area, grant *grant) bool {
	granted := grant.verbs & verbsToExpire
	if where.namespace != "" && granted == current.grants[area{resource: where.resource}].verbs&verbsToExpire {
		return false // said once, for the cluster
	}
	return !granted.has(verbsToRead) && (granted.has(verbList) || granted != 0 && c.config.Scope.HasResource(where.resource))
}

// reportRights logs which resources lapse expires, which it only reads and which it cannot see, whenever that changes.
func (c *Cluster) reportRights(previous, next *layout) {
	before, after := c.classify(previous), c.classify(next)
	if !slices.Equal(before.expired, after.expired) || previous.grants == nil {
		if len(after.expired) == 0 {
			c.config.Log.Warn("no resource can expire yet: grant get, list, watch and delete on some " + grantAdvice)
		} else {
			c.config.Log.Info("expiring labelled objects", slog.Any("resources", after.expired))
		}
	}
	if !slices.Equal(before.readOnly, after.readOnly) && len(after.readOnly) > 0 {
		c.config.Log.Info("some resources are only read: to have them expire too, grant delete "+grantAdvice, slog.Any("resources", after.readOnly))
	}
	if !slices.Equal(before.unlisted, after.unlisted) && len(after.unlisted) > 0 {
		c.config.Log.Info("some resources cannot be listed, so protected objects among them do not hold back their owners or Namespaces",
			slog.Any("resources", after.unlisted))
	}
	c.config.Metrics.Unlisted.Set(float64(len(after.unlisted)))
	c.config.Metrics.Resource.Reset()
	for where, grant := range next.grants {
		if resource := where.resource; grant.verbs.has(verbDelete) && c.config.Scope.HasResource(resource) {
			c.config.Metrics.Resource.WithLabelValues(resource.String(), resource.Group, resource.Version, resource.Resource, resource.Kind).Set(1)
		}
	}
}

type classes struct{ expired, readOnly, unlisted []string }

func (c *Cluster) classify(current *layout) classes {
	best := map[*decide.Resource]verbs{}
	for where, grant := range current.grants {
		best[where.resource] |= grant.verbs & verbsToExpire
	}
	var sorted classes
	for _, resource := range slices.SortedFunc(maps.Keys(best), compareNames) {
		switch verbs := best[resource]; {
		case !verbs.has(verbList):
			sorted.unlisted = append(sorted.unlisted, resource.String())
		case !c.config.Scope.HasResource(resource) || c.config.Guards.Resources.Include(resource):
		case verbs == verbsToExpire:
			sorted.expired = append(sorted.expired, resource.String())
		case verbs == verbsToRead:
			sorted.readOnly = append(sorted.readOnly, resource.String())
		}
	}
	return sorted
}

func compareNames(a, b *decide.Resource) int { return strings.Compare(a.String(), b.String()) }

// reportDenied tells, once, of a right that a guard does without.
func (c *Cluster) reportDenied(resource *decide.Resource, verb, consequence string) {
	if c.surveys {
		c.unread(resource, apierrors.NewForbidden(resource.GroupResource(), "", nil))
		return
	}
	c.notices.raise(slog.LevelWarn, verb+" "+resource.String(), fmt.Sprintf("cannot %s %s, so %s: grant %[1]s %[4]s", verb, resource, consequence, grantAdvice),
		slog.String("resource", resource.String()), slog.String("reason", "MissingRight"))
}
