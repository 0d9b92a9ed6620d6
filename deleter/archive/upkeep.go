package archive

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	// LongestWrite is how long one entry may take: that of a Namespace with its contents.
	LongestWrite = 10 * time.Minute
	// expiryGap is the wait between looks for old entries, which cost one list of the days.
	expiryGap = time.Hour
	// haltedGap is the wait between looks at the stop, which cost no request.
	haltedGap = time.Second
)

// Upkeep is what tidying an archive needs.
type Upkeep struct {
	Retention time.Duration
	// Halted reports whether old entries are to stay for now: whoever pulls the stop may need them, and a clock that is
	// ahead would take them early.
	Halted func() bool
	Clock  clock.Clock
	Log    *slog.Logger
}

// Tidy removes old entries and abandoned files, until ctx ends.
func (a *Archive) Tidy(ctx context.Context, upkeep Upkeep) {
	var clearing sync.WaitGroup
	defer clearing.Wait()
	clearing.Go(func() { a.clearUp(ctx, upkeep) })
	for pause := time.Duration(0); wake.Sleep(ctx, upkeep.Clock, pause); {
		if pause = haltedGap; upkeep.Halted() {
			continue
		}
		removed, err := a.expire(ctx, upkeep.Clock.Now().Add(-upkeep.Retention), upkeep.Halted)
		if removed > 0 {
			upkeep.Log.Info("removed old entries from the archive", slog.Int("entries", removed))
		}
		if errors.Is(err, errHalted) {
			continue
		}
		if pause = expiryGap; err != nil && ctx.Err() == nil {
			upkeep.Log.Warn("cannot remove the archive's old entries: check that lapse may list and delete there", slog.String("error", err.Error()))
		}
	}
}

// clearUp removes what the processes before this one have left. It looks again for what was too new to tell.
func (a *Archive) clearUp(ctx context.Context, upkeep Upkeep) {
	for pause := time.Duration(0); wake.Sleep(ctx, upkeep.Clock, pause); pause = LongestWrite {
		removed, left, err := a.removeAbandoned(ctx, upkeep.Clock.Now().Add(-LongestWrite))
		if removed > 0 {
			upkeep.Log.Info("removed abandoned temporary files from the archive", slog.Int("files", removed))
		}
		if err != nil && ctx.Err() == nil {
			upkeep.Log.Warn("cannot remove abandoned temporary files from the archive", slog.String("error", err.Error()))
		}
		if !left {
			return
		}
	}
}
