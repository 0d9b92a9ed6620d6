// Package metrics declares lapse's Prometheus collectors. docs/metrics.md is their reference.
//
// Labels are bounded: resource, rule and reason, and never an object's name or namespace.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics holds every collector. The help texts in New say what each one means.
type Metrics struct {
	Tracked   *prometheus.GaugeVec
	Eligible  *prometheus.GaugeVec
	Invalid   *prometheus.GaugeVec
	Protected *prometheus.GaugeVec
	Stuck     *prometheus.GaugeVec
	Deleted   *prometheus.CounterVec
	Failed    *prometheus.CounterVec
	Retries   *prometheus.CounterVec

	Leader prometheus.Gauge
	Paused *prometheus.GaugeVec

	PolicyReady   *prometheus.GaugeVec
	PolicyObjects *prometheus.GaugeVec
	PolicyPanics  *prometheus.CounterVec

	HeapDepth      prometheus.Gauge
	QueueDepth     prometheus.Gauge
	TokenWait      prometheus.Histogram
	TimerLateness  prometheus.Histogram
	DeleteLateness prometheus.Histogram

	Resource      *prometheus.GaugeVec
	WatchHealthy  *prometheus.GaugeVec
	WatchFailures *prometheus.CounterVec
	Uncovered     *prometheus.GaugeVec
	Unlisted      prometheus.Gauge
	Events        *prometheus.CounterVec
	Notifications *prometheus.CounterVec
}

// New registers the collectors.
func New(registry prometheus.Registerer) *Metrics {
	factory := promauto.With(registry)
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string) prometheus.Histogram {
		buckets := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600}
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	return &Metrics{
		Tracked:   gauge("lapse_objects_tracked", "Objects in scope that have the TTL label.", "resource"),
		Eligible:  gauge("lapse_objects_eligible", "Objects that a rule gives a deadline, whatever the guards say.", "resource", "rule"),
		Invalid:   gauge("lapse_objects_invalid", "Objects whose TTL value is refused.", "resource"),
		Protected: gauge("lapse_objects_protected", "Objects that are past their deadline and are kept.", "resource", "reason"),
		Stuck:     gauge("lapse_objects_stuck", "Expired objects that have been terminating for longer than --stuck-after.", "resource"),
		Deleted:   counter("lapse_objects_deleted_total", "Objects whose deletion the API server accepted.", "resource", "rule"),
		Failed:    counter("lapse_objects_failed_total", "Attempts to delete an object that failed. Each is retried.", "resource", "rule", "reason"),
		Retries:   counter("lapse_delete_retries_total", "DELETE requests for an object after the first.", "resource"),

		Leader: gauge("lapse_leader", "1 while this process is the one that deletes, else 0.").WithLabelValues(),
		Paused: gauge("lapse_paused", "1 while the reason keeps every object, else 0.", "reason"),

		PolicyReady:   gauge("lapse_policy_ready", "1 while the policy's Ready condition is true, else 0, with that condition's reason.", "rule", "reason"),
		PolicyObjects: gauge("lapse_policy_objects", "Objects that the policy has matched, and those of them that are protected or give an error.", "rule", "state"),
		PolicyPanics:  counter("lapse_policy_panics_total", "Faults of lapse that a policy brought out. Each failed only that policy or object.", "stage"),

		HeapDepth:      gauge("lapse_heap_depth", "Deadlines, retries and ticks in the scheduler, those that are due too.").WithLabelValues(),
		QueueDepth:     gauge("lapse_queue_depth", "Due objects that wait for a worker.").WithLabelValues(),
		TokenWait:      seconds("lapse_token_wait_seconds", "Time that a DELETE waited for the rate limit and for Retry-After."),
		TimerLateness:  seconds("lapse_timer_lateness_seconds", "Time from a deadline, or from learning of a past one, until the scheduler handed it on."),
		DeleteLateness: seconds("lapse_delete_lateness_seconds", "Time from a deadline until the API server accepted the deletion."),

		Resource:      gauge("lapse_resource_info", "1 for each resource that lapse may delete.", "resource", "group", "version", "plural", "kind"),
		WatchHealthy:  gauge("lapse_watch_healthy", "1 while every watch on the resource is current, else 0.", "resource"),
		WatchFailures: counter("lapse_watch_failures_total", "Lists and watches that failed.", "resource"),
		Uncovered:     gauge("lapse_resource_uncovered", "1 for a resource or API group that lapse should cover and cannot.", "resource", "reason"),
		Unlisted:      gauge("lapse_resources_unlisted", "Resources that lapse has no right to list.").WithLabelValues(),
		Events:        counter("lapse_events_total", "Kubernetes Events, by what became of them.", "outcome"),
		Notifications: counter("lapse_notifications_total", "Events for --notify-url, by what became of them.", "outcome"),
	}
}
