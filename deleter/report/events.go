package report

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

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	eventRate    = 10 // a second, over all objects
	eventBurst   = 100
	eventBacklog = 1000
	eventTimeout = 10 * time.Second
	component    = "lapse"
)

type event struct {
	subject decide.Subject
	decide.Warning
}

// Event queues a Warning Event, or drops it if too many wait.
func (r *Reporter) Event(subject decide.Subject, warning decide.Warning) {
	if r.config.Events == nil {
		return
	}
	select {
	case r.events <- event{subject, warning}:
	default:
		r.config.Metrics.Events.WithLabelValues("dropped").Inc()
	}
}

// Run writes Events at a bounded rate, until ctx ends. client-go's recorder limits each object alone, which does nothing
// for many objects. A standby may run it too, since an Event that is already there is not written twice.
func (r *Reporter) Run(ctx context.Context) {
	bucket, warned := rate.NewLimiter(eventRate, eventBurst), false
	for {
		var next event
		select {
		case next = <-r.events:
		case <-ctx.Done():
			return
		}
		if !wake.Token(ctx, r.config.Clock, bucket) {
			return
		}
		err := r.write(ctx, next)
		switch {
		case err == nil:
			r.config.Metrics.Events.WithLabelValues("written").Inc()
		case apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		default:
			r.config.Metrics.Events.WithLabelValues("failed").Inc()
			if apierrors.IsForbidden(err) && !warned {
				warned = true
				r.config.Log.Warn("cannot create events, so warnings appear in this log only: grant create on events to lapse",
					slog.String("error", err.Error()))
			}
		}
	}
}

func (r *Reporter) write(ctx context.Context, event event) error {
	key := event.subject.Key()
	if key.Resource.IsNamespaces() { // its members may not look anywhere else
		if err := r.writeIn(ctx, key.Name(), event); !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return r.writeIn(ctx, key.Namespace(), event)
}

// writeIn takes no namespace for an Event on a cluster-scoped object.
func (r *Reporter) writeIn(ctx context.Context, namespace string, event event) error {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	key, now := event.subject.Key(), metav1.NewTime(r.config.Clock.Now())
	// The name follows from the content, so a restart does not repeat an Event that is still there.
	digest := sha256.Sum256(fmt.Append(nil, event.subject.UID(), event.Reason, event.Message))
	_, err := r.config.Events.Events(cmp.Or(namespace, metav1.NamespaceDefault)).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", component, digest[:12])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: key.Resource.GroupVersion().String(), Kind: key.Resource.Kind,
			Namespace: namespace, Name: key.Name(), UID: event.subject.UID(),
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
