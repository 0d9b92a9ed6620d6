package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/rig"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const scheduledAfter, readyAfter = "deadlines set after", "ready after"

// unused starts lapse again and again on the same tenants. Each start but the first finds the clocks of the one before.
func (s *session) unused(ctx context.Context) error {
	tenants := s.scaled(500)
	size := tenants * rig.TenantConfigMaps
	// This comes first, so that Kubernetes' garbage collector has listed the new resource before anything is counted.
	err := s.site.Define(ctx, schema.GroupVersionKind{Group: v1alpha1.Group, Version: v1alpha1.Version, Kind: "ClusterExpiryPolicy"}, "clusterexpirypolicies")
	if err == nil {
		err = s.site.CreateTenants(ctx, tenants)
	}
	for repeat := 0; repeat < s.Repeats && err == nil; repeat++ {
		var seconds float64
		if seconds, err = s.site.DownloadTenants(ctx); err == nil {
			s.Site.Say("the download of %d configmaps and %d pods takes %.2f s", size, tenants*rig.TenantPods, seconds)
			s.results.Add(s.series(report.Download, size), scheduledAfter, "s", seconds)
			s.results.Add(s.series(report.Download, size), readyAfter, "s", seconds)
			err = s.oneUnusedStart(ctx, size, tenants*rig.TenantUsed, repeat == s.Repeats-1)
		}
	}
	return err
}

// oneUnusedStart makes the policy anew, so that its status is this process's.
func (s *session) oneUnusedStart(ctx context.Context, size, used int, thenIdle bool) (err error) {
	remove, err := s.site.Apply(ctx, "clusterexpirypolicies", `{apiVersion: lapse.dev/v1alpha1, kind: ClusterExpiryPolicy, metadata: {name: unused},
  spec: {match: {resources: [configmaps], namespaces: ["`+rig.TenantPrefix+`*"]}, expire: {from: Unused, after: 7d}}}`)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove()) }()
	process, err := s.site.StartLapse(ctx, []string{"POD_NAMESPACE=" + s.site.Namespace})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, process.Stop()) }()
	// No clock starts before every holder has been read. The status can come much later, as lapse paces its counting.
	if err := process.AwaitMetric(ctx, size-used, "lapse_heap_depth"); err != nil {
		return err
	}
	scheduled := time.Since(process.Began).Seconds()
	if err := s.awaitReasons(ctx, "ClusterExpiryPolicy", "clusterexpirypolicies", "unused", map[decide.Reason]int{decide.InUse: used, decide.NotYetDue: size - used}); err != nil {
		return err
	}
	series, took, cpu := s.series(report.Lapse, size), time.Since(process.Began).Seconds(), process.CPUSeconds()
	var stored int
	if err := rig.Until(ctx, "the clocks are stored", 250*time.Millisecond, func() (_ bool, err error) {
		stored, err = s.site.StoredClocks(ctx)
		return stored > 0, err
	}); err != nil {
		return err
	}
	peak := process.PeakMegabytes()
	s.Site.Say("deadlines set after %.2f s, ready after %.2f s, %.2f s of CPU, %.0f MB at the peak", scheduled, took, cpu, peak)
	s.results.Add(series, scheduledAfter, "s", scheduled)
	s.results.Add(series, readyAfter, "s", took)
	s.results.Add(series, report.PeakResident, "MB", peak)
	s.results.Add(series, "CPU to start", "s", cpu)
	s.results.Add(series, "stored clocks", "kB", float64(stored)/1e3)
	if thenIdle {
		if err := s.idle(ctx, process, series); err != nil {
			return err
		}
		s.results.Add(series, "peak resident after idling", "MB", process.PeakMegabytes())
	}
	metrics, err := process.Collected(ctx)
	s.results.Add(series, "live heap", "MB", liveMegabytes(metrics))
	return err
}

// awaitReasons waits until the policy's status gives every object a reason other than Unknown, and checks the counts.
func (s *session) awaitReasons(ctx context.Context, kind, plural, name string, want map[decide.Reason]int) error {
	var total int64
	for _, count := range want {
		total += int64(count)
	}
	return rig.Until(ctx, "the policy's status counts every object", 50*time.Millisecond, func() (bool, error) {
		status, err := s.site.PolicyStatus(ctx, kind, plural, name)
		if err != nil || status.Matched < total || status.Reasons[string(decide.Unknown)] > 0 {
			return false, err
		}
		for reason, count := range want {
			if status.Matched != total || status.Reasons[string(reason)] != int64(count) {
				return false, fmt.Errorf("it has %v, and should have %v", status.Reasons, want)
			}
		}
		return true, nil
	})
}
