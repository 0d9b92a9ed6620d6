// Package sizing recommends lapse's settings for a load, from the figures of a run.
package sizing

import (
	"cmp"
	_ "embed" // for the recorded run
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/bench/internal/scenario"
)

const (
	maxObjects = 100_000_000
	maxRate    = 100_000
	mebibyte   = 1 << 20 / 1e6 // in MB
	// limitFactor leaves room for a watch that starts over, while which the old records and the new are both held.
	limitFactor = 2
	// lapse's defaults, below which nothing is gained.
	defaultRate, defaultWorkers, maxWorkers = 200, 32, 1024
)

// recorded is the run that docs/performance.md reports, without its samples.
//
//go:embed recorded.json
var recorded []byte

// Recorded returns the figures that lapse-bench comes with.
func Recorded() (*report.Report, error) { return report.Parse(recorded) }

// Load is what lapse will have to do.
type Load struct {
	Objects          int
	DeletesPerSecond float64
	policies         int
	passedOver       []string // the kinds of the objects that are no policies
	subjects         []string // the measured settings that its policies resemble
}

// Advice is the recommendation.
type Advice struct {
	PeakMegabytes float64  `json:"peakMegabytes"`
	RequestMi     int      `json:"memoryRequestMi"`
	LimitMi       int      `json:"memoryLimitMi"`
	Rate          int      `json:"deleteRate"`
	Burst         int      `json:"deleteBurst"`
	Workers       int      `json:"workers"`
	Notes         []string `json:"notes"`
}

// Recommend needs the figures of cold-start, and makes use of those of lone and burst.
func Recommend(measured *report.Report, load Load) (Advice, error) {
	switch {
	case load.Objects < 0 || load.Objects > maxObjects:
		return Advice{}, fmt.Errorf("--objects is %d: give 0 to %d", load.Objects, maxObjects)
	case !(load.DeletesPerSecond >= 0 && load.DeletesPerSecond <= maxRate):
		return Advice{}, fmt.Errorf("--deletes-per-second is %v: give 0 to %d", load.DeletesPerSecond, maxRate)
	}
	a := Advice{Notes: []string{fmt.Sprintf("The figures are from %q, on %q.", measured.Server, measured.Machine)}}
	if err := a.sizeMemory(measured, load); err != nil {
		return a, err
	}
	// Twice the load lets a backlog drain as fast as it grew. The backlog leaves fresh deadlines a quarter of the burst.
	a.Rate = max(defaultRate, int(math.Ceil(2*load.DeletesPerSecond)))
	a.Burst, a.Workers = 5*a.Rate, defaultWorkers
	if lone := lapses(measured, "lone", "median lateness"); lone != nil {
		// Requests under way are their rate times their length, which load may double. One API group gets 3/4 of the workers.
		a.Workers = min(maxWorkers, max(defaultWorkers, int(math.Ceil(float64(a.Rate)*2*lone.Median/1000*4/3))))
	}
	if burst := lapses(measured, "burst", "greatest lateness"); burst != nil {
		if most := float64(burst.Objects) / burst.Median * 1000; float64(a.Rate) > most {
			a.Notes = append(a.Notes, fmt.Sprintf("That API server took only %.0f deletions a second. Measure yours with the scenario burst.", most))
		}
	}
	return a, nil
}

func lapses(measured *report.Report, scenario, name string) *report.Figure {
	for _, f := range measured.Figures {
		if f.Scenario == scenario && f.Subject == report.Lapse && f.Name == name && f.Median > 0 {
			return f
		}
	}
	return nil
}

// sizeMemory takes the dearest of the settings that the load resembles.
func (a *Advice) sizeMemory(measured *report.Report, load Load) error {
	for _, subject := range append([]string{scenario.Labels}, load.subjects...) {
		peaks := peaksOf(measured, scenario.ColdStart, subject)
		if len(peaks) < 2 {
			return errors.New("the results lack two sizes of the scenario cold-start for " + subject + ": run it, or leave out --results")
		}
		a.PeakMegabytes = max(a.PeakMegabytes, math.Round(along(peaks, load.Objects)))
	}
	largest := peaksOf(measured, scenario.ColdStart, scenario.Labels)
	if most := largest[len(largest)-1].Objects; load.Objects > most {
		a.Notes = append(a.Notes, fmt.Sprintf("Memory is extrapolated from %d objects.", most))
	}
	if paged := peaksOf(measured, scenario.ColdStart, scenario.PagedLabels); len(paged) > 1 && along(paged, load.Objects) > a.PeakMegabytes*1.1 {
		a.Notes = append(a.Notes, fmt.Sprintf("If the API server has no streaming lists, expect a peak of %.0f MB.", along(paged, load.Objects)))
	}
	if load.policies > 0 {
		a.Notes = append(a.Notes, fmt.Sprintf("Policies read: %d. The estimate has every object labelled, and matched by one that reads its body.", load.policies))
	}
	if len(load.passedOver) > 0 {
		a.Notes = append(a.Notes, fmt.Sprintf("These are no policies that lapse runs, and do not count: %q.", slices.Compact(slices.Sorted(slices.Values(load.passedOver)))))
	}
	roundUp := func(megabytes float64) int { return int(math.Ceil(megabytes/mebibyte/16)) * 16 }
	a.RequestMi, a.LimitMi = roundUp(a.PeakMegabytes), roundUp(limitFactor*a.PeakMegabytes)
	return nil
}

func peaksOf(measured *report.Report, scenario, subject string) []*report.Figure {
	peaks := slices.DeleteFunc(slices.Clone(measured.Figures), func(f *report.Figure) bool {
		return f.Scenario != scenario || f.Subject != subject || f.Name != report.PeakResident
	})
	slices.SortFunc(peaks, func(a, b *report.Figure) int { return cmp.Compare(a.Objects, b.Objects) })
	return slices.CompactFunc(peaks, func(a, b *report.Figure) bool { return a.Objects == b.Objects })
}

// along reads the line through the two measured sizes that are nearest.
func along(peaks []*report.Figure, objects int) float64 {
	for len(peaks) > 2 && objects > peaks[1].Objects {
		peaks = peaks[1:]
	}
	slope := max(0, (peaks[1].Median-peaks[0].Median)/float64(peaks[1].Objects-peaks[0].Objects))
	return peaks[0].Median + slope*float64(objects-peaks[0].Objects)
}

// String gives the advice as part of a container's spec.
func (a Advice) String() string {
	return fmt.Sprintf(`# Expect a peak of %.0f MB resident.
# %s
resources:
  requests: {memory: %dMi}
  limits: {memory: %dMi}
args: [run, --delete-rate=%d, --delete-burst=%d, --workers=%d]
`, a.PeakMegabytes, strings.Join(a.Notes, "\n# "), a.RequestMi, a.LimitMi, a.Rate, a.Burst, a.Workers)
}
