package scenario

import (
	"context"
	"errors"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/rig"
	"github.com/kube-lapse/lapse/decide"
)

// releases starts lapse without any, then on their labels, and then with a policy on them too.
func (s *session) releases(ctx context.Context) error {
	count := s.scaled(5000)
	err := s.releaseStarts(ctx, Labels, 0)
	if err == nil {
		err = s.site.CreateReleases(ctx, count)
	}
	if err == nil {
		err = s.releaseStarts(ctx, Labels, count)
	}
	if err == nil {
		err = s.releaseStarts(ctx, ExpiryBodies, count)
	}
	return err
}

func (s *session) releaseStarts(ctx context.Context, subject rig.Subject, count int) (err error) {
	for repeat := 0; repeat < s.Repeats && err == nil; repeat++ {
		err = s.oneReleaseStart(ctx, subject, count)
	}
	return err
}

func (s *session) oneReleaseStart(ctx context.Context, subject rig.Subject, count int) (err error) {
	if subject != Labels {
		remove, applyErr := s.site.Apply(ctx, "clusterexpirypolicies", `{apiVersion: lapse.dev/v1alpha1, kind: ClusterExpiryPolicy, metadata: {name: releases},
  spec: {match: {resources: [releases.helm.sh], names: ["preview-*"]}, expire: {from: LastDeployed, after: 7d}}}`)
		if applyErr != nil {
			return applyErr
		}
		defer func() { err = errors.Join(err, remove()) }()
	}
	return s.withController(ctx, nil, func(process *rig.Process) error {
		err := process.AwaitMetric(ctx, count, "lapse_heap_depth")
		if err == nil && subject != Labels {
			err = s.awaitReasons(ctx, "ClusterExpiryPolicy", "clusterexpirypolicies", "releases", map[decide.Reason]int{decide.NotYetDue: count})
		}
		if err != nil {
			return err
		}
		series, peak := s.series(subject, count), process.PeakMegabytes()
		s.Site.Say("%s, %d releases: %.0f MB at the peak", subject, count, peak)
		s.results.Add(series, report.PeakResident, "MB", peak)
		metrics, err := process.Collected(ctx)
		s.results.Add(series, "live heap", "MB", liveMegabytes(metrics))
		return err
	})
}
