package preview

import (
	"iter"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// Totals sums up a plan.
type Totals struct {
	Deletes           int                   `json:"deletes"`
	Kept              int                   `json:"kept"`
	SoonerThanKyverno int                   `json:"soonerThanKyverno"`
	DeletesByRule     map[string]int        `json:"deletesByRule"`
	KeptByReason      map[decide.Reason]int `json:"keptByReason"`
	Timeline          []Period              `json:"timeline"`
}

// Period counts the deletions that come within a time from now, and in no earlier period.
type Period struct {
	Within  string `json:"within"`
	Deletes int    `json:"deletes"`
	length  time.Duration
}

// Count sums the verdicts up.
func Count(verdicts iter.Seq[Verdict], now time.Time) Totals {
	const day = 24 * time.Hour
	totals := Totals{DeletesByRule: map[string]int{}, KeptByReason: map[decide.Reason]int{}, Timeline: []Period{
		{Within: "now"}, {Within: "10m", length: 10 * time.Minute}, {Within: "1h", length: time.Hour}, {Within: "6h", length: 6 * time.Hour},
		{Within: "1d", length: day}, {Within: "7d", length: 7 * day}, {Within: "later", length: decide.Forever},
	}}
	for verdict := range verdicts {
		if !verdict.Deletes {
			totals.Kept++
			totals.KeptByReason[verdict.Reason]++
			continue
		}
		totals.Deletes++
		totals.DeletesByRule[verdict.Rule]++
		wait := verdict.Deadline.Sub(now)
		totals.Timeline[slices.IndexFunc(totals.Timeline, func(period Period) bool { return wait <= period.length })].Deletes++
		if verdict.SoonerThanKyverno != "" {
			totals.SoonerThanKyverno++
		}
	}
	return totals
}
