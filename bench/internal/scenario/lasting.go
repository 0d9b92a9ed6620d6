package scenario

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/rig"
)

// churn records the process's state after each batch. A plateau shows as a narrow range.
func (s *session) churn(ctx context.Context) error {
	const batches = 10
	size := s.scaled(10_000)
	series := s.series(s.controller(), batches*size)
	return s.withController(ctx, lifted(), func(process *rig.Process) error {
		for i := range batches {
			if err := s.comeAndGo(ctx, s.batch(size, time.Now().Add(s.scaledWait(10*time.Second)))); err != nil {
				return err
			}
			s.Site.Say("batch %d of %d has gone", i+1, batches)
			s.results.Add(series, report.PeakResident, "MB", process.PeakMegabytes())
			if s.Site.External {
				continue
			}
			metrics, err := process.Collected(ctx)
			if err != nil {
				return err
			}
			s.results.Add(series, "live heap", "MB", liveMegabytes(metrics))
			s.results.Add(series, "goroutines", "", metrics.Sum("go_goroutines"))
			s.results.Add(series, "metric series", "", float64(metrics.Series()))
		}
		return nil
	})
}

func (s *session) scaledWait(full time.Duration) time.Duration {
	return time.Duration(s.scaled(int(full.Seconds()))) * time.Second
}

func (s *session) comeAndGo(ctx context.Context, batch rig.Batch) error {
	observer, err := s.site.Observe(ctx, batch)
	if err != nil {
		return err
	}
	defer observer.Stop()
	if err = s.site.Create(ctx, batch); err == nil {
		_, _, err = observer.Await(ctx)
	}
	return err
}

func (s *session) idleCRDs(ctx context.Context) error {
	const group = "bench.lapse.dev"
	count := s.scaled(300)
	definitions, defining := errgroup.WithContext(ctx)
	definitions.SetLimit(16)
	for i := range count {
		definitions.Go(func() error {
			return s.site.Define(defining, schema.GroupVersionKind{Group: group, Version: "v1", Kind: fmt.Sprintf("Widget%d", i)}, fmt.Sprintf("widget%ds", i))
		})
	}
	if err := definitions.Wait(); err != nil {
		return err
	}
	s.Site.Say("waiting for Kubernetes' garbage collector, which lists new resources too")
	if err := rig.Sleep(ctx, s.scaledWait(40*time.Second)); err != nil {
		return err
	}
	return s.withController(ctx, nil, func(process *rig.Process) error {
		series := s.series(report.Lapse, count)
		s.results.Add(series, readyAfter, "s", time.Since(process.Began).Seconds())
		defer func() { s.results.Add(series, report.PeakResident, "MB", process.PeakMegabytes()) }()
		return s.idle(ctx, process, series, "group", group)
	})
}

// idle counts the lists of what has those labels. At full scale it spans two rounds of discovery, and one of the
// garbage collections that Go makes every two minutes.
func (s *session) idle(ctx context.Context, process *rig.Process, series report.Series, labels ...string) error {
	wait := s.scaledWait(125 * time.Second)
	s.Site.Say("idling for %s", wait)
	if err := rig.Sleep(ctx, time.Second); err != nil {
		return err
	}
	before, cpu := s.site.Requests(ctx), process.CPUSeconds()
	if err := rig.Sleep(ctx, wait); err != nil {
		return err
	}
	s.results.Add(series, "idle CPU", "% of a core", (process.CPUSeconds()-cpu)/wait.Seconds()*100)
	after := s.site.Requests(ctx)
	reviews := func(m rig.Metrics) float64 {
		return m.Sum("apiserver_request_total", "resource", "selfsubjectaccessreviews")
	}
	s.results.Add(series, "lists while idle", "", after.Lists(labels...)-before.Lists(labels...))
	s.results.Add(series, "access reviews while idle", "", reviews(after)-reviews(before))
	return nil
}
