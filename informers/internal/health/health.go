// Package health tells the administrator, in the log and in metrics, what lapse covers and what it cannot.
// It changes nothing.
package health

import (
	"log/slog"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/halt"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/metrics"
)

// Config is what a Reporter needs.
type Config struct {
	Scope   decide.Scope
	Guards  *decide.Guards
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Reporter remembers what it has reported. Calls of Report must come one at a time.
type Reporter struct {
	config  Config
	healthy map[string]bool // by resource
	gaps    gaps
}

// series is one of the metric of uncovered resources.
type series struct{ resource, reason string }

// gaps holds what lapse should cover and cannot, each with the line to log, if it is worth one.
type gaps map[series]string

// New returns a Reporter that has reported nothing.
func New(config Config) *Reporter { return &Reporter{config: config} }

// Report brings the metrics up to date, and logs what has changed. matching are the watches that rules run on.
func (r *Reporter) Report(known *snapshot.Coverage, matching []*watch.Watch) {
	r.reportWatches(known.Snapshot, matching)
	found := r.findGaps(known, matching)
	for gap, message := range found {
		r.config.Metrics.Uncovered.WithLabelValues(gap.resource, gap.reason).Set(1)
		if message != "" && r.gaps[gap] == "" {
			r.config.Log.Warn(message, slog.String("resource", gap.resource), slog.String("reason", gap.reason))
		}
	}
	for closed, message := range r.gaps {
		if still, open := found[closed]; open {
			found[closed] = max(still, message) // once logged, it stays logged until it closes
			continue
		}
		r.config.Metrics.Uncovered.DeleteLabelValues(closed.resource, closed.reason)
		if message != "" {
			r.config.Log.Info("an earlier problem has ended", slog.String("resource", closed.resource), slog.String("reason", closed.reason))
		}
	}
	r.gaps = found
}

func (r *Reporter) reportWatches(current *snapshot.Snapshot, matching []*watch.Watch) {
	m, healthy, stops := r.config.Metrics, map[string]bool{}, snapshot.WatchesOf(current.Stops)
	note := func(w *watch.Watch, ok bool) {
		soFar, seen := healthy[w.Resource.String()]
		healthy[w.Resource.String()] = (soFar || !seen) && ok
	}
	for _, w := range current.Watches() {
		note(w, w.Health().Reliable() || slices.Contains(stops, w) && halt.Absent(w))
	}
	for _, w := range matching {
		note(w, !w.Health().Failing())
	}
	for name, ok := range healthy {
		if gauge := m.WatchHealthy.WithLabelValues(name); ok {
			gauge.Set(1)
		} else {
			gauge.Set(0)
		}
	}
	for name := range r.healthy {
		if _, watched := healthy[name]; !watched {
			for _, vector := range []*prometheus.MetricVec{m.WatchHealthy.MetricVec, m.Tracked.MetricVec, m.Eligible.MetricVec, m.Invalid.MetricVec} {
				vector.DeletePartialMatch(prometheus.Labels{"resource": name})
			}
		}
	}
	r.healthy = healthy
}
