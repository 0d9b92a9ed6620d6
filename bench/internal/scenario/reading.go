package scenario

import (
	"context"
	"fmt"
	"time"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/rig"
)

const (
	newPolicy = "new-policy"

	firstDelete, targetsGone, planned = "first delete", "targets gone", "plan"
)

// download records one as the limit for each of those figures.
func (s *session) download(ctx context.Context, kind rig.Kind, bodies bool, size int, figures ...string) error {
	seconds, err := s.site.Download(ctx, kind, bodies)
	if err != nil {
		return err
	}
	s.Site.Say("the download of %d %s takes %.2f s", size, kind.Resource, seconds)
	for _, name := range figures {
		s.results.Add(s.series(report.Download, size), name, "s", seconds)
	}
	return nil
}

// readBodies gives a running lapse a policy that must read every body to find its few targets.
func (s *session) readBodies(ctx context.Context, size int) (err error) {
	for repeat := 0; repeat < s.Repeats && size > 0 && err == nil; repeat++ {
		if err = s.download(ctx, rig.ConfigMaps(), true, size, targetsGone, planned); err == nil {
			err = s.withController(ctx, nil, func(process *rig.Process) error { return s.oneNewPolicy(ctx, process, size) })
		}
	}
	return err
}

func (s *session) oneNewPolicy(ctx context.Context, process *rig.Process, size int) error {
	targets, series := s.batch(20, time.Now()), s.series(newPolicy, size)
	targets.Kind, targets.Subject = rig.ConfigMapsWith("gone"), rig.Watched
	observer, err := s.site.Observe(ctx, targets)
	if err != nil {
		return err
	}
	defer observer.Stop()
	if err := s.site.Create(ctx, targets); err != nil {
		return err
	}
	cpu := process.CPUSeconds()
	remove, err := s.site.Apply(ctx, "expirypolicies", expiryPolicy("new", `names: ["*"]`, `conditions: [{name: data, expression: "object.?data.?data.orValue('') == 'gone'"}], expire: {after: 0s}`))
	if err != nil {
		return err
	}
	defer func() { _ = remove() }() // at worst it goes with the Namespace
	began := time.Now()
	_, gone, err := observer.Await(ctx)
	if err != nil {
		return err
	}
	s.results.Add(series, targetsGone, "s", gone.Sub(began).Seconds())
	s.results.Add(series, "CPU for that", "s", process.CPUSeconds()-cpu)
	s.results.Add(series, report.PeakResident, "MB", process.PeakMegabytes())
	seconds, lines, err := s.site.Plan(ctx)
	if err == nil && lines < size {
		return fmt.Errorf("the plan has %d lines, for %d objects", lines, size)
	}
	s.Site.Say("a new policy, %d objects: its targets are gone after %.2f s, and a plan takes %.2f s", size, gone.Sub(began).Seconds(), seconds)
	if err == nil {
		s.results.Add(series, planned, "s", seconds)
	}
	return err
}

func (s *session) finishedPods(ctx context.Context) error {
	size := s.scaled(20_000)
	pods := func(count int, deadline time.Time) rig.Batch {
		batch := s.batch(count, deadline)
		batch.Kind, batch.Subject = rig.Pods(), rig.Watched
		return batch
	}
	with := setting{subject: report.Lapse, manifest: `{apiVersion: lapse.dev/v1alpha1, kind: ExpiryPolicy, metadata: {name: finished},
  spec: {match: {resources: [pods]}, expire: {from: Finished, after: ` + rig.PodLife.String() + `}}}`}
	_, err := s.site.Apply(ctx, "expirypolicies", with.manifest)
	if err == nil {
		err = s.site.Create(ctx, pods(size, time.Now().Add(rig.PodLife)))
	}
	for repeat := 0; repeat < s.Repeats && err == nil; repeat++ {
		if err = s.download(ctx, rig.Pods(), true, size, firstDelete); err == nil {
			err = s.oneColdStart(ctx, with, size, pods(1, time.Now().Add(-time.Minute)))
		}
	}
	return err
}
