package watch

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
)

const (
	probeGap     = 10 * time.Second
	probeRetry   = time.Second
	probeTimeout = 5 * time.Second
)

// Probe finds out whether watches deliver anything at all. A watch cannot: something that drops all events may still
// pass on the end of each request.
type Probe struct {
	clock clock.WithDelayedExecution
	// passed is when the last probe began that had its event.
	passed atomic.Pointer[time.Time]
}

// NewProbe returns one that counts as just passed.
func NewProbe(clock clock.WithDelayedExecution) *Probe {
	p := &Probe{clock: clock}
	p.passed.Store(new(clock.Now()))
	return p
}

// Silent reports whether no probe has passed within SilenceLimit.
func (p *Probe) Silent() bool { return p.clock.Since(*p.passed.Load()) > SilenceLimit }

// Run probes until ctx ends. target returns a watch on one object that exists, or nil if there is none to try.
// recovered follows each probe that ends a silence.
func (p *Probe) Run(ctx context.Context, target func() Opener, recovered func()) {
	for pause := probeGap; ; {
		select {
		case <-p.clock.After(pause):
		case <-ctx.Done():
			return
		}
		began := p.clock.Now()
		if pause = probeRetry; p.try(ctx, target()) == nil {
			wasSilent := p.Silent()
			if p.passed.Store(&began); wasSilent {
				recovered()
			}
			pause = probeGap
		}
	}
}

func (p *Probe) try(ctx context.Context, open Opener) error {
	if open == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer p.clock.AfterFunc(probeTimeout, cancel).Stop()
	return delivers(ctx, open)
}

// delivers returns nil if a watch on one object that exists brings that.
func delivers(ctx context.Context, open Opener) error {
	// From version 0 a watch begins with what exists. The timeout gets that through a proxy that buffers.
	stream, err := open(ctx, metav1.ListOptions{ResourceVersion: "0", TimeoutSeconds: new(int64(1))})
	if err != nil {
		return err
	}
	defer stream.Stop()
	if event, err := stream.Next(); err != nil || event.Type != apiwatch.Added {
		return errors.New("the watch has delivered nothing")
	}
	return nil
}
