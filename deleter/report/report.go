// Package report tells people what lapse does: in the audit trail, in Events and in the log. It never blocks on an output.
package report

import (
	"context"
	"log/slog"
	"sync/atomic"

	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/metrics"
)

// Config is what a Reporter needs.
type Config struct {
	Audit *Spool
	// Events is nil in a dry run, which writes nothing to the cluster.
	Events  coreclient.EventsGetter
	Clock   clock.Clock
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Reporter is safe for concurrent use.
type Reporter struct {
	config Config
	audit  *slog.Logger
	events chan event
	// lastDeletion is the number of the audit trail's lines up to that of the last DELETE.
	lastDeletion atomic.Int64
}

// New returns a Reporter that writes no Event until it runs.
func New(config Config) *Reporter {
	return &Reporter{config: config, audit: slog.New(slog.NewJSONHandler(config.Audit, nil)), events: make(chan event, eventBacklog)}
}

// Warn tells of a mistake on an object, in the log and in an Event.
func (r *Reporter) Warn(subject decide.Subject, warning decide.Warning) {
	r.Log(subject, warning)
	r.Event(subject, warning)
}

// Log is Warn for what only lapse's operator can mend.
func (r *Reporter) Log(subject decide.Subject, warning decide.Warning) {
	r.config.Log.LogAttrs(context.Background(), slog.LevelWarn, warning.Message, append(identity(subject), slog.String("reason", string(warning.Reason)))...)
}

func identity(subject decide.Subject) []slog.Attr {
	key := subject.Key()
	return []slog.Attr{
		slog.String("resource", key.Resource.String()),
		slog.String("namespace", key.Namespace()),
		slog.String("name", key.Name()),
		slog.String("uid", string(subject.UID())),
	}
}
