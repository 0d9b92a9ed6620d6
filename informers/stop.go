package informers

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

const stopTopic = "stop"

// stop is what the watches on the two ConfigMaps have shown.
type stop struct {
	mu      sync.Mutex // serialises the changes
	current atomic.Pointer[decide.Stop]
	veto    atomic.Pointer[decide.Veto]
}

func newStop(namespace string) *stop {
	s := &stop{}
	s.current.Store(&decide.Stop{Namespace: namespace})
	s.veto.Store(&decide.Veto{})
	return s
}

// stopConsumer follows one of those ConfigMaps.
type stopConsumer struct {
	passive
	watcher *watcher
}

func (s stopConsumer) put(_, _, current *decide.Record) { s.set(asConfigMap(current)) }
func (s stopConsumer) remove(*decide.Record)            { s.set(nil) }

func (s stopConsumer) listed() {
	if s.watcher.only() == nil {
		s.set(nil)
	}
}

func asConfigMap(record *decide.Record) *corev1.ConfigMap {
	data, _, _ := unstructured.NestedStringMap(record.Body(), "data")
	return &corev1.ConfigMap{ObjectMeta: *record.Meta(), Data: data}
}

func (s stopConsumer) set(configMap *corev1.ConfigMap) {
	c := s.watcher.cluster
	c.stop.mu.Lock()
	next := *c.stop.current.Load()
	if s.watcher.name == decide.OwnConfigMap {
		next = next.WithOwn(configMap)
	} else {
		next.Pause = configMap
	}
	veto := next.Veto()
	c.stop.current.Store(&next)
	c.stop.veto.Store(&veto)
	if gauge := c.config.Metrics.Paused.WithLabelValues(string(decide.Paused)); veto.Reason != "" {
		gauge.Set(1)
		c.notices.raise(slog.LevelWarn, stopTopic, "deletion is paused: "+veto.Detail, slog.String("reason", string(decide.Paused)))
	} else {
		gauge.Set(0)
		c.notices.clear(stopTopic, "the emergency stop has been released")
	}
	c.stop.mu.Unlock()
	c.config.Sink.Reconsider(decide.Paused, "")
	if next.Own == nil || len(next.Own.Data) == 0 || next.Annotated() || next.Copy() != "" || next.Since() != "" {
		c.config.Sink.Republish()
	}
}

// Stop returns the last known state of the emergency stop, and whether that is current.
func (c *Cluster) Stop() (stop decide.Stop, current bool) {
	for _, w := range c.layout.Load().stops {
		if stopDoubt(w).Reason != "" {
			return stop, false
		}
	}
	return *c.stop.current.Load(), true
}

// stopIsAbsent reports whether lapse has never had the right to see the ConfigMap. Labels must work without a stop.
func stopIsAbsent(w *watcher) bool { return w.store.Load() == nil && w.denied() }

func absentStopAdvice(w *watcher) string {
	what := "there is no emergency stop"
	if w.name == decide.PauseConfigMap {
		what = "the emergency stop ends if its annotation is lost"
	}
	return fmt.Sprintf("%s: grant list and watch on the ConfigMap %s/%s", what, w.namespace, w.name)
}

func stopDoubt(w *watcher) decide.Veto {
	if w.state.Load().phase == live || stopIsAbsent(w) {
		return decide.Veto{}
	}
	return w.doubt("the emergency stop cannot be seen, so nothing is deleted")
}

// Halt returns what keeps every object, if anything does.
func (c *Cluster) Halt() decide.Veto { return c.halt(c.layout.Load()) }

func (c *Cluster) halt(current *layout) (veto decide.Veto) {
	for _, w := range current.stops {
		if doubt := stopDoubt(w); doubt.Reason != "" && (veto.Reason == "" || veto.Brief) {
			veto = doubt
		}
	}
	switch stop := c.stop.veto.Load(); {
	case c.skew.isAhead():
		return decide.Veto{Reason: decide.ClockSkew, Detail: "lapse's clock is ahead of the API server's"}
	case stop.Reason != "":
		return *stop
	case c.Refused():
		return decide.Veto{Reason: decide.Unknown, Detail: "lapse is ending", Brief: true}
	case c.probe.Silent():
		return decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("watches have delivered nothing for %s: check any proxy before the API server", watch.SilenceLimit)}
	default:
		return veto
	}
}

// probeTarget picks an object that is known to exist, and that lapse may watch.
func (c *Cluster) probeTarget() watch.Opener {
	current := c.layout.Load()
	if w := current.namespaces; w != nil && w.record(metav1.NamespaceDefault) != nil {
		return c.source(w.area, false).only(metav1.NamespaceDefault).watch
	}
	for _, w := range current.stops {
		if w.only() != nil {
			return c.source(w.area, false).only(w.name).watch
		}
	}
	return nil
}
