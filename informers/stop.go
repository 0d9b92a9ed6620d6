package informers

import (
	"fmt"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
)

const stopTopic = "stop"

// stopConsumer follows lapse's own ConfigMap, which has the emergency stop.
type stopConsumer struct {
	passive
	watcher *watcher
}

func (s *stopConsumer) put(_, _, _ *decide.Record) { s.listed() }
func (s *stopConsumer) remove(*decide.Record)      { s.listed() }

func (s *stopConsumer) listed() {
	c, record := s.watcher.cluster, s.watcher.only()
	if gauge := c.config.Metrics.Paused.WithLabelValues(string(decide.Paused)); record.Pauses() {
		gauge.Set(1)
		c.notices.raise(slog.LevelWarn, stopTopic, "deletion is paused: "+s.pulled(), slog.String("reason", string(decide.Paused)))
	} else {
		gauge.Set(0)
		c.notices.clear(stopTopic, "the emergency stop has been released")
	}
	c.config.Sink.Reconsider(decide.Paused, "")
	if record == nil || record.Body()["data"] == nil {
		c.config.Sink.Republish()
	}
}

func (s *stopConsumer) pulled() string {
	return fmt.Sprintf("the ConfigMap %s has %s; remove that to go on", s.watcher.cluster.config.Own, decide.PausedAnnotation)
}

// absent reports whether lapse has never had the right to see the stop. Labels must work without one.
func (s *stopConsumer) absent() bool {
	return s.watcher.store.Load() == nil && apierrors.IsForbidden(s.watcher.state.Load().err)
}

func (s *stopConsumer) problem() string {
	if s.absent() {
		return fmt.Sprintf("there is no emergency stop: grant list and watch on the ConfigMap %s", s.watcher.cluster.config.Own)
	}
	return "the emergency stop cannot be seen, so nothing is deleted: " + s.watcher.problem()
}

// Halt returns what keeps every object, if anything does.
func (c *Cluster) Halt() decide.Veto { return c.halt(c.layout.Load()) }

// halt returns what keeps every object, if anything does.
func (c *Cluster) halt(current *layout) decide.Veto {
	if c.skew.isAhead() {
		return decide.Veto{Reason: decide.ClockSkew, Detail: "lapse's clock is ahead of the API server's"}
	}
	stop := current.stop
	if stop == nil {
		return decide.Veto{}
	}
	switch live := stop.watcher.problem() == ""; {
	case stop.watcher.only().Pauses():
		return decide.Veto{Reason: decide.Paused, Detail: stop.pulled()}
	case !live && !stop.absent():
		return decide.Veto{Reason: decide.Unknown, Detail: stop.problem()}
	default:
		return decide.Veto{}
	}
}
