package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-lapse/lapse/decide"
)

// benchScene gives lapse the most to start: every resource, in the whole cluster.
func benchScene(b *testing.B) *scene {
	b.Helper()
	s := newScene(b, "*.*")
	s.scope = nil
	return s
}

func reportSpread(b *testing.B, unit string, samples []float64) {
	b.Helper()
	slices.Sort(samples)
	b.ReportMetric(0, "ns/op") // it would count the set-up of each round
	b.ReportMetric(samples[len(samples)/2], "median-"+unit)
	b.ReportMetric(samples[len(samples)-1], "max-"+unit)
}

// coldStarts reports the time from starting the process to its first deletion, and its peak memory once it tracks all.
func coldStarts(b *testing.B, s *scene, tracked int) {
	b.Helper()
	var seconds, megabytes []float64
	for b.Loop() {
		o := s.configMap("overdue", expired)
		began := time.Now()
		s.launch()
		seconds = append(seconds, s.awaitAudit(o, "deleted", "Expired").Time.Sub(began).Seconds())
		s.awaitMetric(float64(tracked), "lapse_objects_tracked")
		s.passTime(3)
		process, err := procfs.NewProc(s.lapse.PID())
		require.NoError(b, err)
		status, err := process.NewStatus()
		require.NoError(b, err)
		megabytes = append(megabytes, float64(status.VmHWM)/1e6)
		require.NoError(b, s.lapse.Stop())
	}
	reportSpread(b, "s-to-first-delete", seconds)
	reportSpread(b, "peak-MB", megabytes)
}

func BenchmarkStartOnAnEmptyCluster(b *testing.B) { coldStarts(b, benchScene(b), 0) }

// BenchmarkLoneExpiry reports the lateness of objects that fall due a second apart, five in each round.
func BenchmarkLoneExpiry(b *testing.B) {
	s := benchScene(b)
	s.start()
	var millis []float64
	for b.Loop() {
		var objects []object
		for i := range 5 {
			objects = append(objects, s.configMap(unique("lone"), ttl(fmt.Sprint(i+2, "s"))))
		}
		for _, o := range objects {
			millis = append(millis, s.awaitAudit(o, "deleted", "Expired").Lateness*1000)
		}
	}
	reportSpread(b, "ms-late", millis)
}

// BenchmarkStartOnManyObjects leaves its objects behind, so it comes last.
func BenchmarkStartOnManyObjects(b *testing.B) {
	const count = 100_000
	s, filler := benchScene(b), strings.Repeat("x", 512)
	s.configMaps(count, func(configMap *corev1.ConfigMap) {
		configMap.Labels = map[string]string{decide.TTLLabel: "1000h", "app": "ci", "build": configMap.Name}
		configMap.Annotations, configMap.Data = map[string]string{"note": filler}, map[string]string{"data": filler}
	})
	for _, streaming := range []bool{true, false} {
		b.Run(fmt.Sprint("streaming=", streaming), func(b *testing.B) {
			round := *s
			round.TB, round.environment = b, []string{fmt.Sprint("KUBE_FEATURE_WatchListClient=", streaming)}
			coldStarts(b, &round, count)
		})
	}
}
