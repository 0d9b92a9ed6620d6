package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/rig"
	"github.com/kube-lapse/lapse/decide"
)

// runGap is longer than lapse waits between two writes of a status, so that no two runs share any work.
const runGap = 1250 * time.Millisecond

func (s *session) newest(ctx context.Context) error {
	sizes := slices.Compact([]int{s.scaled(100), s.scaled(10_000)})
	for _, size := range sizes {
		if err := s.oneGroup(ctx, size, size == slices.Max(sizes)); errors.Is(err, rig.ErrNotServed) {
			s.Site.Say("skipped, as lapse's CRDs are not installed")
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// oneGroup has a policy keep as many Jobs as there are, so that each new one displaces exactly one.
func (s *session) oneGroup(ctx context.Context, size int, thenIdle bool) error {
	group := s.batch(size, time.Now())
	group.Kind, group.Subject = rig.Jobs(), rig.Watched
	remove, err := s.site.Apply(ctx, "expirypolicies", fmt.Sprintf(`{apiVersion: lapse.dev/v1alpha1, kind: ExpiryPolicy, metadata: {name: %s},
  spec: {match: {resources: [jobs], selector: {matchLabels: {batch: %[1]s}}}, keep: {newest: %d}}}`, group.Name, size))
	if err != nil {
		return err
	}
	defer func() { _ = remove() }() // at worst it goes with the Namespace
	if err := s.site.Create(ctx, group); err != nil {
		return err
	}
	return s.withController(ctx, nil, func(process *rig.Process) error {
		if err := s.awaitReasons(ctx, "ExpiryPolicy", "expirypolicies", group.Name, map[decide.Reason]int{decide.Retained: size}); err != nil {
			return err
		}
		pipeline, err := s.site.Continue(ctx, group)
		if err != nil {
			return err
		}
		defer pipeline.Stop()
		for repeat := 0; repeat < s.Repeats && err == nil; repeat++ {
			if err = s.newRuns(ctx, process, pipeline, s.series(report.Lapse, size), s.scaled(20)); err == nil {
				// Other writes keep lapse from seeing at a glance that its watch is current.
				err = s.site.AmidWrites(ctx, func() error { return s.newRuns(ctx, process, pipeline, s.series("amid-writes", size), s.scaled(10)) })
			}
		}
		if err == nil && thenIdle {
			err = s.idle(ctx, process, s.series(report.Lapse, size), "resource", "jobs")
		}
		return err
	})
}

// newRuns counts the gap after each run as part of it, and with that what lapse would use anyway.
func (s *session) newRuns(ctx context.Context, process *rig.Process, pipeline *rig.Pipeline, series report.Series, count int) error {
	before, cpu := s.site.Requests(ctx), process.CPUSeconds()
	var lateness []float64
	for range count {
		took, err := pipeline.Run(ctx)
		if err == nil {
			err = rig.Sleep(ctx, runGap)
		}
		if err != nil {
			return err
		}
		lateness = append(lateness, float64(took.Microseconds())/1000)
	}
	cpu = process.CPUSeconds() - cpu
	after, median := s.site.Requests(ctx), report.Quantile(lateness, 0.5)
	s.Site.Say("%s, a group of %d: the oldest goes after a median of %.1f ms", series.Subject, series.Objects, median)
	s.results.Add(series, "median lateness", "ms", median)
	s.results.Add(series, "greatest lateness", "ms", slices.Max(lateness))
	s.results.Add(series, "CPU for each run", "ms", cpu*1000/float64(count))
	for _, each := range []struct{ name, verb, resource string }{
		{"LISTs", "LIST", "jobs"}, {"watches", "WATCH", "jobs"}, {"GETs", "GET", "jobs"}, {"DELETEs", "DELETE", "jobs"}, {"status writes", "PATCH", "expirypolicies"},
	} {
		made := func(m rig.Metrics) float64 {
			return m.Sum("apiserver_request_total", "verb", each.verb, "resource", each.resource)
		}
		s.results.Add(series, each.name+" for each run", "", (made(after)-made(before))/float64(count))
	}
	return nil
}
