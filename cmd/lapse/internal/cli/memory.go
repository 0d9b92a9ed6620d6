package cli

import (
	"log/slog"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// Most of a large heap is records that stay, and Go's room for as much garbage again would be the largest part of
	// lapse's memory. So a command has half of that. The controller has leastRoom, within these shares of what is live.
	commandPercent         = 50
	leastRoom              = 6 << 20
	minPercent, maxPercent = 20, 100
	// limitShare leaves room for the binary's own pages, which Go's limit does not count.
	limitShare = 0.85
)

func tuneCollector(percent uint64) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(int(percent))
	}
}

// followLiveHeap runs again after each collection.
func followLiveHeap(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	tuneCollector(min(maxPercent, max(minPercent, 100*leastRoom/max(1, live[0].Value.Uint64()))))
	runtime.AddCleanup(new(*byte), followLiveHeap, struct{}{})
}

// limitMemory tunes the collector for the controller. It sets what GOMEMLIMIT leaves open from the container's limit, and returns that setting.
func limitMemory(log *slog.Logger) string {
	followLiveHeap(struct{}{})
	if _, err := memlimit.Set(memlimit.WithRatio(limitShare)); err != nil {
		log.Info("no container limit can be read, so set GOMEMLIMIT if lapse has one", slog.String("error", err.Error()))
	}
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		return resource.NewQuantity(limit, resource.BinarySI).String()
	}
	return "none"
}
