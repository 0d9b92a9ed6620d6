package informers

import (
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/metrics"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// cues is how the parts start the loops of Run, which they know nothing else of.
type cues struct {
	snapshots *snapshot.Store
	metrics   *metrics.Metrics
	// review asks for a look at the resources and rights, and policies for new rules.
	review, policies wake.Signal
	// report asks for one on the watches. So does coverage, when what guards rest on has changed.
	report, coverage wake.Signal
	synced           chan struct{}
}

func newCues(snapshots *snapshot.Store, metrics *metrics.Metrics) cues {
	return cues{snapshots, metrics, wake.NewSignal(), wake.NewSignal(), wake.NewSignal(), wake.NewSignal(), make(chan struct{})}
}

func (c cues) coverageChanged() {
	c.snapshots.Invalidate()
	c.coverage.Send()
}

func (c cues) rediscover() {
	c.coverageChanged()
	c.review.Send()
}

func (c cues) observer(changed func()) watch.Observer {
	return watch.Observer{
		Changed: func(health *watch.Health) {
			if changed(); health.CallsForReview() {
				c.review.Send()
			}
		},
		Failed: func(resource *decide.Resource) { c.metrics.WatchFailures.WithLabelValues(resource.String()).Inc() },
	}
}
