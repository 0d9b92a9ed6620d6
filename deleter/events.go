package deleter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kube-lapse/lapse/decide"
)

const (
	eventRate    = 10 // a second, over all objects
	eventBurst   = 100
	eventBacklog = 1000
	eventTimeout = 10 * time.Second
	component    = "lapse"
)

// events writes Warning Events at a bounded rate, and drops what does not fit: the log has every one.
// client-go's recorder limits each object alone, which does nothing for many objects.
type events struct {
	config Config
	client coreclient.EventsGetter
	queue  chan event
}

type event struct {
	record *decide.Record
	decide.Warning
}

func newEvents(config Config, client coreclient.EventsGetter) *events {
	return &events{config: config, client: client, queue: make(chan event, eventBacklog)}
}

func (e *events) send(record *decide.Record, warning decide.Warning) {
	if e.config.ReadOnly {
		return
	}
	select {
	case e.queue <- event{record, warning}:
	default:
		e.config.Metrics.Events.WithLabelValues("dropped").Inc()
	}
}

func (e *events) run(ctx context.Context) {
	bucket, warned := rate.NewLimiter(eventRate, eventBurst), false
	for {
		var next event
		select {
		case next = <-e.queue:
		case <-ctx.Done():
			return
		}
		now := e.config.Clock.Now()
		if !sleep(ctx, e.config.Clock, bucket.ReserveN(now, 1).DelayFrom(now)) {
			return
		}
		err := e.write(ctx, next)
		switch {
		case err == nil:
			e.config.Metrics.Events.WithLabelValues("written").Inc()
		case apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		default:
			e.config.Metrics.Events.WithLabelValues("failed").Inc()
			if apierrors.IsForbidden(err) && !warned {
				warned = true
				e.config.Log.Warn("cannot create events, so warnings appear in this log only: grant create on events to lapse",
					slog.String("error", err.Error()))
			}
		}
	}
}

func (e *events) write(ctx context.Context, event event) error {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	key, now := event.record.Key(), metav1.NewTime(e.config.Clock.Now())
	// The name follows from the content, so a restart does not repeat an Event that is still there.
	digest := sha256.Sum256(fmt.Append(nil, event.record.UID(), event.Reason, event.Message))
	_, err := e.client.Events(cmp.Or(key.Namespace(), metav1.NamespaceDefault)).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", component, digest[:12])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: key.Resource.GroupVersion().String(), Kind: key.Resource.Kind,
			Namespace: key.Namespace(), Name: key.Name(), UID: event.record.UID(),
		},
		Type:                corev1.EventTypeWarning,
		Reason:              string(event.Reason),
		Message:             decide.Printable(event.Message),
		Source:              corev1.EventSource{Component: component},
		ReportingController: component,
		FirstTimestamp:      now,
		LastTimestamp:       now,
		Count:               1,
	}, metav1.CreateOptions{})
	return err
}
