package report

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// Outcome is what an audit line says became of a due object.
type Outcome string

// The outcomes.
const (
	Deleted Outcome = "deleted"
	DryRun  Outcome = "dry-run"
	Warned  Outcome = "warned"
	Kept    Outcome = "kept"
	Gone    Outcome = "gone"
	Failed  Outcome = "failed"
	Stuck   Outcome = "stuck"
)

// maxAuditBacklog is the bytes of unwritten lines past which the workers wait.
const maxAuditBacklog = 256 << 10

// Audit writes a line of the audit trail.
func (r *Reporter) Audit(outcome Outcome, verdict decide.Verdict, now time.Time) {
	attributes := append([]slog.Attr{slog.String("outcome", string(outcome))}, identity(verdict.Record)...)
	if verdict.PartOf != nil {
		attributes = append(attributes, slog.String("release", verdict.PartOf.Key().Path))
	}
	source := slog.String("ttl", cmp.Or(verdict.PartOf, verdict.Record).TTL())
	if policy := verdict.Rule.Policy; policy != nil {
		source = slog.Int64("generation", policy.Generation())
	}
	attributes = append(attributes,
		slog.String("rule", verdict.Rule.Name),
		source,
		slog.String("reason", string(verdict.Reason)),
		slog.Time("deadline", verdict.Deadline.UTC()),
		slog.Float64("lateness", float64(now.Sub(verdict.Deadline).Microseconds())/1e6))
	if verdict.Detail != "" {
		attributes = append(attributes, slog.String("detail", verdict.Detail))
	}
	r.audit.LogAttrs(context.Background(), slog.LevelInfo, "audit", attributes...)
	if outcome == Deleted || outcome == Failed {
		r.lastDeletion.Store(r.config.Audit.State().Queued)
	}
}

// AwaitAudit waits until the audit trail has the deletions so far, so that no more than those under way can be missing
// from it. It reports false if the trail cannot be written.
func (r *Reporter) AwaitAudit(ctx context.Context) bool {
	last := r.lastDeletion.Load()
	state, ok := r.config.Audit.Await(ctx, func(state State) bool { return state.Written >= last || state.Err != nil })
	return ok && state.Err == nil
}

// AwaitRoom waits while the audit trail is far behind. A reader that is slow, and has not failed, thus slows the work
// that would pile up more lines.
func (r *Reporter) AwaitRoom(ctx context.Context) {
	r.config.Audit.Await(ctx, func(state State) bool { return state.Backlog < maxAuditBacklog })
}
