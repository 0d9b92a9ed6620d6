package cli

import (
	"log/slog"
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// gcPercent is below Go's 100 because most of the heap is records that stay: room for as much garbage again would be
	// the largest part of lapse's memory.
	gcPercent = 50
	// limitShare leaves room for the binary's own pages, which Go's limit does not count.
	limitShare = 0.85
)

func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// limitMemory sets what GOMEMLIMIT leaves open from the container's limit, and returns that setting.
func limitMemory(log *slog.Logger) string {
	if _, err := memlimit.Set(memlimit.WithRatio(limitShare)); err != nil {
		log.Info("no container limit can be read, so set GOMEMLIMIT if lapse has one", slog.String("error", err.Error()))
	}
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		return resource.NewQuantity(limit, resource.BinarySI).String()
	}
	return "none"
}
