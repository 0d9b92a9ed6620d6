package scenario

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/rig"
)

func (s *session) lone(ctx context.Context) error {
	return s.compare(ctx, rig.Trial{Kind: rig.ConfigMaps(), EachSecond: 1, Seconds: s.scaled(7)}, s.controller())
}

func (s *session) steady(ctx context.Context) error {
	return s.compare(ctx, rig.Trial{Kind: rig.ConfigMaps(), EachSecond: s.scaled(200), Seconds: s.scaled(5)}, s.controller())
}

func (s *session) burst(ctx context.Context) error {
	return s.compare(ctx, rig.Trial{Kind: rig.ConfigMaps(), EachSecond: s.scaled(1000), Seconds: 1}, s.controller())
}

func (s *session) jobs(ctx context.Context) error {
	return s.compare(ctx, rig.Trial{Kind: rig.Jobs(), EachSecond: s.scaled(20), Seconds: s.scaled(3)}, s.controller(), rig.AfterFinished)
}

func (s *session) namespaces(ctx context.Context) error {
	return s.compare(ctx, rig.Trial{Kind: rig.Namespaces(), EachSecond: s.scaled(10), Seconds: 1}, s.controller())
}

func (s *session) policies(ctx context.Context) error {
	const until = "timestamp(object.metadata.annotations.until)"
	for subject, when := range map[rig.Subject]string{
		rig.Watched:  `expire: {at: "` + until + `"}`,
		rig.Scanning: `schedule: "@every 2s", conditions: [{name: due, expression: "now >= ` + until + `"}]`,
	} {
		_, err := s.site.Apply(ctx, "expirypolicies", expiryPolicy(string(subject), "selector: {matchLabels: {by: "+string(subject)+"}}", when))
		if errors.Is(err, rig.ErrNotServed) {
			s.Site.Say("skipped, as lapse's CRDs are not installed")
			return nil
		} else if err != nil {
			return err
		}
	}
	return s.compare(ctx, rig.Trial{Kind: rig.ConfigMaps(), EachSecond: s.scaled(200), Seconds: 1, Align: 2 * time.Second}, rig.Watched, rig.Scanning)
}

func expiryPolicy(name, match, rest string) string {
	return "{apiVersion: lapse.dev/v1alpha1, kind: ExpiryPolicy, metadata: {name: " + name + "}, spec: {match: {resources: [configmaps], " + match + "}, " + rest + "}}"
}

// compare runs the trial for each subject and the ideal client, in an order that rotates, with the rate limit lifted.
func (s *session) compare(ctx context.Context, trial rig.Trial, subjects ...rig.Subject) error {
	subjects, count := append(subjects, rig.Ideal), trial.EachSecond*trial.Seconds
	return s.withController(ctx, lifted(), func(process *rig.Process) error {
		for repeat := range s.Repeats {
			for turn := range subjects {
				trial.Subject = subjects[(repeat+turn)%len(subjects)]
				cpu := process.CPUSeconds()
				outcome, err := s.site.Measure(ctx, trial)
				if err != nil {
					return err
				}
				series := s.series(trial.Subject, count)
				s.recordLateness(series, repeat, outcome)
				if trial.Kind.Resource == "namespaces" { // Kubernetes then empties them, with writes of its own
					s.results.Add(series, "all gone", "ms", float64(outcome.Gone.Milliseconds()))
					continue
				}
				s.results.Add(series, "writes for each object", "", outcome.Writes/float64(count))
				if trial.Subject != rig.Ideal && trial.Subject != rig.AfterFinished && count >= 100 { // the clock of CPU time is coarse
					s.results.Add(series, "CPU for each object", "µs", (process.CPUSeconds()-cpu)*1e6/float64(count))
				}
			}
		}
		s.results.Add(s.series(subjects[0], count), report.PeakResident, "MB", process.PeakMegabytes())
		return nil
	})
}

func (s *session) recordLateness(series report.Series, repeat int, outcome rig.Outcome) {
	median, last := report.Quantile(outcome.Lateness, 0.5), slices.Max(outcome.Lateness)
	s.Site.Say("%s, run %d of %d: median %.1f ms late, at most %.1f", series.Subject, repeat+1, s.Repeats, median, last)
	s.results.AddLateness(series, outcome.Lateness)
	s.results.Add(series, "median lateness", "ms", median)
	s.results.Add(series, "p99 lateness", "ms", report.Quantile(outcome.Lateness, 0.99))
	s.results.Add(series, "greatest lateness", "ms", last)
	s.results.Add(series, "deleted early", "", float64(len(slices.DeleteFunc(slices.Clone(outcome.Lateness), func(late float64) bool { return late >= 0 }))))
}

// backlog has all its objects fall due in one second, since an external controller cannot be stopped while they pile up.
func (s *session) backlog(ctx context.Context) error {
	size, fresh := s.scaled(20_000), rig.Trial{Kind: rig.ConfigMaps(), Subject: s.controller(), EachSecond: s.scaled(50), Seconds: s.scaled(10)}
	return s.withController(ctx, nil, func(*rig.Process) error {
		group, ctx := errgroup.WithContext(ctx)
		due, drained := make(chan time.Time, 1), make(chan rig.Outcome, 1)
		group.Go(func() error {
			outcome, err := s.site.Measure(ctx, rig.Trial{Kind: fresh.Kind, Subject: fresh.Subject, EachSecond: size, Seconds: 1, Made: func(first time.Time) { due <- first }})
			drained <- outcome
			return err
		})
		group.Go(func() (err error) {
			select {
			case first := <-due:
				err = rig.Sleep(ctx, time.Until(first))
			case <-ctx.Done():
			}
			for repeat := 0; repeat < s.Repeats && err == nil; repeat++ {
				var outcome rig.Outcome
				if outcome, err = s.site.Measure(ctx, fresh); err == nil && len(drained) > 0 {
					s.Site.Say("the backlog has drained, so this run of fresh deadlines does not count")
					return nil
				} else if err == nil {
					s.recordLateness(s.series(fresh.Subject, size), repeat, outcome)
				}
			}
			return err
		})
		if err := group.Wait(); err != nil {
			return err
		}
		s.results.Add(s.series(fresh.Subject, size), "backlog drained in", "s", (<-drained).Gone.Seconds())
		return nil
	})
}

// archive drains a backlog with the rate limit lifted, in turn without an archive and with one in a folder.
func (s *session) archive(ctx context.Context) error {
	folder, err := os.MkdirTemp("", "lapse-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	trial := rig.Trial{Kind: rig.ConfigMaps(), Subject: s.controller(), EachSecond: s.scaled(2000), Seconds: 1}
	for turn := 0; turn < 2*s.Repeats && err == nil; turn++ {
		subject, flags := s.controller(), lifted()
		if turn%2 == 1 {
			subject, flags = "with-archive", append(flags, "--archive="+folder)
		}
		err = s.withController(ctx, flags, func(*rig.Process) error {
			outcome, err := s.site.Measure(ctx, trial)
			if err == nil {
				s.results.Add(s.series(subject, trial.EachSecond), "deletions", "a second", float64(trial.EachSecond)/outcome.Gone.Seconds())
			}
			return err
		})
	}
	return err
}
