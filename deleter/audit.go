package deleter

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/report"
)

// outcome is what an audit line says became of a due object.
type outcome string

const (
	outcomeDeleted outcome = "deleted"
	outcomeDryRun  outcome = "dry-run"
	outcomeWarned  outcome = "warned"
	outcomeKept    outcome = "kept"
	outcomeGone    outcome = "gone"
	outcomeFailed  outcome = "failed"
	outcomeStuck   outcome = "stuck"
)

// maxAuditBacklog is the bytes of unwritten lines past which the workers wait.
const maxAuditBacklog = 256 << 10

// auditLine stands for one that is written only once for an object.
type auditLine struct {
	outcome outcome
	reason  decide.Reason
	rule    string
}

func newAuditLog(out io.Writer) *slog.Logger { return slog.New(slog.NewJSONHandler(out, nil)) }

func (d *Deleter) record(outcome outcome, verdict decide.Verdict, now time.Time) {
	attributes := append([]slog.Attr{slog.String("outcome", string(outcome))}, identity(verdict.Record)...)
	source := slog.String("ttl", verdict.Record.TTL())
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
	d.audit.LogAttrs(context.Background(), slog.LevelInfo, "audit", attributes...)
	if outcome == outcomeDeleted || outcome == outcomeFailed {
		d.lastDeletion.Store(d.config.Audit.State().Queued)
	}
}

// awaitAudit waits until the audit trail has the deletions so far, so that no more than those under way can be missing
// from it. It reports false if the trail cannot be written.
func (d *Deleter) awaitAudit(ctx context.Context) bool {
	last := d.lastDeletion.Load()
	state, ok := d.config.Audit.Await(ctx, func(state report.State) bool { return state.Written >= last || state.Err != nil })
	return ok && state.Err == nil
}

// recordOnce writes the line unless the object has had one with this outcome, reason and rule. It reports whether it wrote.
func (d *Deleter) recordOnce(outcome outcome, verdict decide.Verdict) (first bool) {
	line := auditLine{outcome, verdict.Reason, verdict.Rule.Name}
	d.ledger.update(verdict.Record, func(history *history) {
		if first = !slices.Contains(history.reported, line); first {
			history.reported = append(history.reported, line)
		}
	})
	if first {
		d.record(outcome, verdict, d.config.Clock.Now())
	}
	return first
}

func identity(record *decide.Record) []slog.Attr {
	key := record.Key()
	return []slog.Attr{
		slog.String("resource", key.Resource.String()),
		slog.String("namespace", key.Namespace()),
		slog.String("name", key.Name()),
		slog.String("uid", string(record.UID())),
	}
}
