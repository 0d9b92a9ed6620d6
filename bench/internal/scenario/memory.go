package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/rig"
	"github.com/kube-lapse/lapse/bench/internal/synthetic"
)

// The scenarios that measure memory, and their subjects. Every object has the TTL label, and a policy matches them all.
const (
	ColdStart = "cold-start"
	Synthetic = "synthetic"

	Labels          = "labels"
	PagedLabels     = "labels-paged"
	ExpiryBodies    = "expiry-policy"
	KyvernoWatched  = "kyverno-watched"
	KyvernoScanning = "kyverno-scanning"
)

// setting is a way to run lapse on the objects.
type setting struct {
	subject          rig.Subject
	environment      []string
	plural, manifest string // of its policy
}

// settings has policies that read every body and delete nothing. The one that scans is a dry run, which stores no time
// and so catches up at each start.
func settings() []setting {
	kyverno := func(key string) string {
		return `{apiVersion: kyverno.io/v2, kind: CleanupPolicy, metadata: {name: bodies, annotations: {lapse.dev/dry-run: "true"}},
  spec: {schedule: "0 0 1 1 *", match: {any: [{resources: {kinds: [ConfigMap]}}]}, conditions: {all: [{key: "` + key + `", operator: Equals, value: gone}]}},
  status: {lastExecutionTime: "2020-01-01T00:00:00Z"}}`
	}
	return []setting{
		{subject: Labels},
		{subject: PagedLabels, environment: []string{"KUBE_FEATURE_WatchListClient=false"}},
		{subject: ExpiryBodies, plural: "expirypolicies", manifest: expiryPolicy("bodies", `names: ["*"]`, `conditions: [{name: data, expression: "has(object.data)"}], expire: {after: 999h}`)},
		{subject: KyvernoWatched, plural: "cleanuppolicies", manifest: kyverno("{{ target.data.data }}")},
		{subject: KyvernoScanning, plural: "cleanuppolicies", manifest: kyverno("{{ target.data.data }} {{ time_now() }}")},
	}
}

func (s *session) overdue() rig.Batch {
	return s.batch(1, time.Now().Add(-time.Second))
}

func (s *session) batch(count int, deadline time.Time) rig.Batch {
	return rig.Batch{Name: "bench-" + rand.String(8), Kind: rig.ConfigMaps(), Subject: s.controller(), Count: count, Deadline: func(int) time.Time { return deadline }}
}

func (s *session) coldStart(ctx context.Context) error {
	made := 0
	for _, size := range slices.Compact([]int{0, s.scaled(10_000), s.scaled(100_000)}) {
		if err := s.site.Create(ctx, s.batch(size-made, time.Now().Add(1000*time.Hour))); err != nil {
			return err
		}
		made = size
		for _, each := range settings() {
			if size == 0 && each.subject != Labels {
				continue
			}
			if err := s.coldStarts(ctx, each, size); errors.Is(err, rig.ErrNotServed) {
				s.Site.Say("%s is skipped, as %v", each.subject, err)
			} else if err != nil {
				return err
			}
		}
		if err := s.readBodies(ctx, size); errors.Is(err, rig.ErrNotServed) {
			s.Site.Say("%s is skipped, as %v", newPolicy, err)
		} else if err != nil {
			return err
		}
	}
	return s.withController(ctx, nil, func(process *rig.Process) error {
		return s.idle(ctx, process, s.series(Labels, made), "resource", "configmaps")
	})
}

func (s *session) coldStarts(ctx context.Context, with setting, size int) (err error) {
	if with.manifest != "" {
		remove, err := s.site.Apply(ctx, with.plural, with.manifest)
		if err != nil {
			return err
		}
		defer func() { _ = remove() }() // at worst it goes with the Namespace
	}
	err = s.site.EnsureAccount(ctx)
	for repeat := 0; repeat < s.Repeats && err == nil; repeat++ {
		if with.subject == Labels && size > 0 {
			err = s.download(ctx, rig.ConfigMaps(), false, size, firstDelete)
		}
		if err == nil {
			err = s.oneColdStart(ctx, with, size, s.overdue())
		}
	}
	return err
}

// oneColdStart runs until the overdue probe is gone, and every object has been read.
func (s *session) oneColdStart(ctx context.Context, with setting, size int, probe rig.Batch) (err error) {
	observer, err := s.site.Observe(ctx, probe)
	if err != nil {
		return err
	}
	defer observer.Stop()
	if err := s.site.Create(ctx, probe); err != nil {
		return err
	}
	process, err := s.site.StartLapse(ctx, with.environment)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, process.Stop()) }()
	_, gone, err := observer.Await(ctx)
	if err == nil && with.manifest != "" {
		err = process.AwaitMetric(ctx, size, "lapse_policy_objects", "state", "matched")
	}
	if err == nil && probe.Subject != rig.Watched { // the objects have the label
		err = process.AwaitMetric(ctx, size, "lapse_objects_tracked")
	}
	if err != nil {
		return err
	}
	return s.recordStart(ctx, process, s.series(with.subject, size), gone)
}

// recordStart reads the peak first, as its own collections would disturb that.
func (s *session) recordStart(ctx context.Context, process *rig.Process, series report.Series, first time.Time) error {
	peak, cpu, took := process.PeakMegabytes(), process.CPUSeconds(), first.Sub(process.Began).Seconds()
	metrics, err := process.Collected(ctx)
	if err != nil {
		return err
	}
	s.Site.Say("%s, %d objects: first delete after %.2f s, %.0f MB at the peak", series.Subject, series.Objects, took, peak)
	s.results.Add(series, firstDelete, "s", took)
	s.results.Add(series, report.PeakResident, "MB", peak)
	s.results.Add(series, "live heap", "MB", liveMegabytes(metrics))
	s.results.Add(series, "CPU to start", "s", cpu)
	return nil
}

func liveMegabytes(metrics rig.Metrics) float64 {
	return metrics.Sum("go_memstats_heap_alloc_bytes") / 1e6
}

func (s *session) synthetic(ctx context.Context) (err error) {
	for _, size := range slices.Compact([]int{0, s.scaled(10_000), s.scaled(100_000), s.scaled(1_000_000)}) {
		for repeat := 0; repeat < s.Repeats && err == nil; repeat++ {
			err = s.oneSyntheticStart(ctx, setting{subject: Labels}, size)
		}
	}
	// This is the limit that lapse gives itself in a container of 512 MiB.
	limited := setting{subject: "labels-in-512Mi", environment: []string{"GOMEMLIMIT=435MiB"}}
	for repeat := 0; repeat < s.Repeats && err == nil && s.Scale <= 1; repeat++ {
		err = s.oneSyntheticStart(ctx, limited, s.scaled(1_000_000))
	}
	return err
}

func (s *session) oneSyntheticStart(ctx context.Context, with setting, size int) (err error) {
	const overdue = 1000
	server := synthetic.Start(size, overdue)
	defer server.Close()
	process, err := rig.Start(ctx, s.Site.Lapse, server.Config(), with.environment, lifted()...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, process.Stop()) }()
	var first, last time.Time
	if err := rig.Until(ctx, "the overdue objects are deleted", 20*time.Millisecond, func() (done bool, err error) {
		first, last, done, err = server.Deletions()
		return done, err
	}); err != nil {
		return err
	}
	if err := process.AwaitMetric(ctx, size, "lapse_objects_tracked"); err != nil {
		return err
	}
	series := s.series(with.subject, size)
	s.results.Add(series, fmt.Sprint(overdue, " overdue deleted in"), "ms", float64(last.Sub(first).Microseconds())/1000)
	return s.recordStart(ctx, process, series, first)
}
