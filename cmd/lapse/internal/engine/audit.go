package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/deleter/report"
)

// newAuditTrail returns one whose lines go to the log too if they cannot be written, so that none is lost.
func newAuditTrail(config Config) *report.Spool {
	return report.NewSpool(report.SpoolConfig{To: config.Audit, Clock: clock.RealClock{}, Stranded: func(line []byte) {
		config.Log.Error("the audit trail lacks this line", slog.Any("line", json.RawMessage(bytes.TrimSpace(line))))
	}})
}

func auditProblem(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("cannot write the audit trail to standard output, and deletes nothing until it can: %w", cause)
}

// whileAuditable calls act for each spell in which the audit trail can be written, with a context that ends with it.
func (e *Engine) whileAuditable(ctx context.Context, act func(context.Context) error) error {
	_, _ = e.audit.Write(nil) // it cannot fail
	for ctx.Err() == nil {
		state, ok := e.audit.Await(ctx, func(state report.State) bool { return state.Err != nil || state.Written == state.Queued })
		if ok && state.Err != nil {
			e.config.Log.Error(auditProblem(state.Err).Error())
			if _, ok = e.audit.Await(ctx, func(state report.State) bool { return state.Err == nil }); ok {
				e.config.Log.Info("the audit trail is written again")
			}
		}
		if !ok {
			break
		}
		spell, end := context.WithCancel(ctx)
		go func() {
			defer end()
			e.audit.Await(spell, func(state report.State) bool { return state.Err != nil })
		}()
		err := act(spell)
		if end(); err != nil {
			return err
		}
	}
	return nil
}
