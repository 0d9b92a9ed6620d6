// Package halt knows what keeps every object at once: the emergency stop, a clock that is ahead, watches that deliver
// nothing, and an install that this process is no part of.
package halt

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/clockskew"
	"github.com/kube-lapse/lapse/informers/internal/notice"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/metrics"
)

const stopTopic = "stop"

// Config is what a Halt needs.
type Config struct {
	Sources   *source.Client
	Snapshots *snapshot.Store
	Skew      *clockskew.Detector
	// Home is lapse's own namespace. It may be empty.
	Home  string
	Shard decide.Shard
	// Standalone lets the process run beside an install that it is no part of.
	Standalone bool
	Wake       func(decide.Dependency)
	// Republish reports that lapse's own ConfigMaps lack something.
	Republish func()
	Notices   *notice.Board
	Metrics   *metrics.Metrics
	Clock     clock.WithDelayedExecution
}

// Halt is safe for concurrent use.
type Halt struct {
	config Config
	probe  *watch.Probe

	mu       sync.Mutex // serialises the changes to the stop
	stop     atomic.Pointer[decide.Stop]
	stopVeto atomic.Pointer[decide.Veto]

	member   atomic.Bool // of an install
	refused  atomic.Bool
	refusals chan error
}

// New returns one that has seen no stop.
func New(config Config) *Halt {
	h := &Halt{config: config, probe: watch.NewProbe(config.Clock), refusals: make(chan error, 1)}
	h.stop.Store(&decide.Stop{Namespace: config.Home})
	h.stopVeto.Store(&decide.Veto{})
	return h
}

// Veto returns what keeps every object, if anything does.
func (h *Halt) Veto() (veto decide.Veto) {
	// The watches are asked before the stop, so that a yes covers what they have delivered.
	for _, w := range h.config.Snapshots.Load().Stops {
		if doubt := Doubt(w.Watch); doubt.Reason != "" && (veto.Reason == "" || veto.Transient) {
			veto = doubt
		}
	}
	switch stop := h.stopVeto.Load(); {
	case h.config.Skew.IsAhead():
		return decide.Veto{Reason: decide.ClockSkew, Detail: "lapse's clock is ahead of the API server's", On: decide.OnHalt}
	case stop.Reason != "":
		return *stop
	case h.Refused():
		return decide.Veto{Reason: decide.Unknown, Detail: "lapse is ending", Transient: true}
	case h.probe.Silent():
		return decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("watches have delivered nothing for %s: check any proxy before the API server", watch.SilenceLimit)}
	default:
		return veto
	}
}

// Absent reports whether lapse has never had the right to see one of the stop's ConfigMaps. Labels must work without a stop.
func Absent(w *watch.Watch) bool { return !w.HasListed() && w.Health().Denied() }

// Doubt is the zero Veto unless that ConfigMap could change unseen.
func Doubt(w *watch.Watch) decide.Veto {
	if w.Health().Live() || Absent(w) {
		return decide.Veto{}
	}
	return w.Health().Doubt("the emergency stop cannot be seen, so nothing is deleted")
}

// Stop returns the last known state of the emergency stop, and whether that is current.
func (h *Halt) Stop() (stop decide.Stop, current bool) {
	if slices.ContainsFunc(h.config.Snapshots.Load().Stops, func(w *snapshot.Documents) bool { return Doubt(w.Watch).Reason != "" }) {
		return stop, false
	}
	return *h.stop.Load(), true
}

// StopHandler returns that of the watch on one of the stop's ConfigMaps.
func (h *Halt) StopHandler(name string) watch.Handler[*decide.Document] {
	return watch.Handler[*decide.Document]{
		Put:    func(_, _, current *decide.Document) { h.setStop(name, current.ConfigMap()) },
		Remove: func(*decide.Document) { h.setStop(name, nil) },
		Listed: func(store *watch.Store[*decide.Document]) {
			if len(store.All()) == 0 {
				h.setStop(name, nil)
			}
		},
	}
}

func (h *Halt) setStop(name string, configMap *corev1.ConfigMap) {
	h.mu.Lock()
	next := *h.stop.Load()
	if name == decide.OwnConfigMap {
		next = next.WithOwn(configMap)
	} else {
		next.Pause = configMap
	}
	veto := next.Veto()
	h.stop.Store(&next)
	h.stopVeto.Store(&veto)
	if gauge := h.config.Metrics.Paused.WithLabelValues(string(decide.Paused)); veto.Reason != "" {
		gauge.Set(1)
		h.config.Notices.Raise(slog.LevelWarn, stopTopic, "deletion is paused: "+veto.Detail, slog.String("reason", string(decide.Paused)))
	} else {
		gauge.Set(0)
		h.config.Notices.Clear(stopTopic, "the emergency stop has been released")
	}
	h.mu.Unlock()
	h.config.Wake(decide.OnHalt)
	if next.Own == nil || len(next.Own.Data) == 0 || next.Annotated() || next.Copy() != "" || next.Since() != "" {
		h.config.Republish()
	}
}

// Probe finds out whether watches deliver anything, until ctx ends.
func (h *Halt) Probe(ctx context.Context) {
	h.probe.Run(ctx, h.probeTarget, func() { h.config.Wake(decide.OnWatches) })
}

// probeTarget picks an object that is known to exist, and that lapse may watch.
func (h *Halt) probeTarget() watch.Opener {
	current := h.config.Snapshots.Load()
	if w := current.AllNamespaces(); w != nil && w.Get(metav1.NamespaceDefault) != nil {
		return h.config.Sources.Metadata(w.Area).Only(metav1.NamespaceDefault).Watch
	}
	for _, w := range current.Stops {
		if w.Only() != nil {
			return h.config.Sources.Metadata(w.Area).Only(w.Name).Watch
		}
	}
	return nil
}
