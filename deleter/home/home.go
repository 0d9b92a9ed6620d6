// Package home writes the ConfigMaps in lapse's own namespace: the settings that the commands read, the emergency stop
// in a form that outlasts deploy tools, and the state and the clocks for the next process. Only the leader runs it.
package home

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	fieldManager   = "lapse"
	requestTimeout = 5 * time.Second
	// A write is followed by a wait of writeGap, or of workShare times as long as it took if that is more.
	writeGap  = 250 * time.Millisecond
	workShare = 20
	// maxRetry is the longest wait after a failure.
	maxRetry = 30 * time.Second
)

// Cluster tells what there is to write.
type Cluster interface {
	// Stop reports false while its answer may be out of date.
	Stop() (decide.Stop, bool)
	// Member reports whether the process is part of an install.
	Member() bool
	// State is nil if there is nothing to store.
	State() map[string]string
	// HasClocks reports whether some rule needs them. RecallClocks reads those that are stored.
	HasClocks() bool
	RecallClocks(context.Context) error
	// Clocks is nil if none are known. They are to be stored no sooner than rest after the last, and again after renewal.
	Clocks() (data map[string][]byte, rest, renewal time.Duration)
}

// Config is what a Keeper needs.
type Config struct {
	REST      *rest.Config
	Namespace string
	Settings  func() map[string]string
	Cluster   Cluster
	// Republish has the settings and the stop written again, Remember the state, and Clocked the clocks.
	Republish, Remember, Clocked wake.Signal
	Clock                        clock.WithDelayedExecution
	Log                          *slog.Logger
}

// Keeper is safe for concurrent use.
type Keeper struct {
	config     Config
	configMaps coreclient.ConfigMapInterface
}

// New returns a Keeper that has written nothing yet.
func New(config Config) (*Keeper, error) {
	client, err := coreclient.NewForConfig(config.REST)
	if err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", config.REST.Host, err)
	}
	return &Keeper{config: config, configMaps: client.ConfigMaps(config.Namespace)}, nil
}

// Run writes until ctx ends, and then stores the state a last time. No request outlasts requests.
func (k *Keeper) Run(ctx, requests context.Context) {
	var stored map[string]string
	store := func() (time.Duration, error) {
		state := k.config.Cluster.State()
		if maps.Equal(state, stored) {
			return 0, nil
		}
		_, err := k.apply(requests, k.configMap(decide.StateConfigMap).WithData(state))
		if err == nil {
			stored = state
		}
		return 0, err
	}
	var loops sync.WaitGroup
	loops.Go(func() {
		k.keep(ctx, k.config.Republish, func() (time.Duration, error) { return 0, k.publish(ctx) }, fmt.Sprintf(
			"cannot publish lapse's settings and keep its stop: grant create and patch on the ConfigMaps %s and %s in %q", decide.OwnConfigMap, decide.PauseConfigMap, k.config.Namespace))
	})
	loops.Go(func() { k.keepClocks(ctx, requests) })
	k.keep(ctx, k.config.Remember, store, fmt.Sprintf(
		"cannot store what must outlast a restart: grant get, create and patch on the ConfigMap %s/%s", k.config.Namespace, decide.StateConfigMap))
	_, _ = store() // an earlier failure has been logged
	loops.Wait()
}

// keep writes at first and after each signal, and tries again what fails. write may ask for a longer rest.
func (k *Keeper) keep(ctx context.Context, signal wake.Signal, write func() (rest time.Duration, err error), advice string) {
	warned, retry := false, writeGap
	for signal.Send(); signal.Await(ctx); {
		began := k.config.Clock.Now()
		rest, err := write()
		pause := max(rest, min(max(writeGap, workShare*k.config.Clock.Since(began)), requestTimeout))
		if err == nil {
			retry = writeGap
		} else if signal.Send(); !apierrors.IsConflict(err) && ctx.Err() == nil {
			if pause, retry = retry, min(2*retry, maxRetry); !warned {
				warned = true
				k.config.Log.Warn(advice, slog.String("error", err.Error()))
			}
		}
		wake.Sleep(ctx, k.config.Clock, pause)
	}
}

func (k *Keeper) configMap(name string) *coreapply.ConfigMapApplyConfiguration {
	return coreapply.ConfigMap(name, k.config.Namespace).WithLabels(map[string]string{decide.ProtectLabel: "true"})
}

// apply writes only lapse's own fields, and takes away those of them that are left out.
func (k *Keeper) apply(ctx context.Context, wanted *coreapply.ConfigMapApplyConfiguration) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return k.configMaps.Apply(ctx, wanted, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
}
