package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

const (
	barWidth = 30
	// tableRows are held in memory to line them up. A longer table starts over, with its heading.
	tableRows = 5000
)

func printPlan(out page, plan *preview.Plan, head planHead, now time.Time, wide bool) error {
	var heading []string
	quiet, rows := 0, 0
	for verdict := range plan.Verdicts() {
		if !wide && waitsQuietly(verdict) {
			quiet++
			continue
		}
		titles, cells := planRow(verdict, now, head.Namespace == "", wide)
		if rows++; rows > tableRows || !slices.Equal(titles, heading) {
			if heading != nil {
				out.row()
			}
			heading, rows = titles, 1
			out.row(titles...)
		}
		out.row(cells...)
		printMembers(out, titles, verdict)
		rows += len(verdict.Members)
	}
	if heading != nil {
		out.row()
	}
	printTotals(out, head, quiet)
	return out.flush()
}

// printMembers gives each a row below that of its release.
func printMembers(out page, titles []string, release preview.Verdict) {
	for _, member := range slices.Concat(release.Members, release.LeftBehind) {
		values := map[string]string{"NAMESPACE": cmp.Or(member.Namespace, "-"), "OBJECT": "  " + member.String(), "RULE": "with its release"}
		if member.Detail != "" {
			values["RULE"] = "stays, " + member.Detail
		}
		var cells []string
		for _, title := range titles[:slices.Index(titles, "RULE")+1] {
			cells = append(cells, values[title])
		}
		out.row(cells...)
	}
}

func planRow(v preview.Verdict, now time.Time, withNamespace, wide bool) (titles, cells []string) {
	add := func(title, cell string) { titles, cells = append(titles, title), append(cells, cell) }
	switch {
	case !v.Deletes:
		add("KEPT AS", string(v.Reason))
	case v.SoonerThanKyverno != "":
		add("GOES", relative(v.Deadline, now)+" *")
	default:
		add("GOES", relative(v.Deadline, now))
	}
	if v.Deletes || wide {
		add("DEADLINE", preview.Stamp(v.Deadline))
	}
	if withNamespace {
		add("NAMESPACE", cmp.Or(v.Namespace, "-"))
	}
	add("OBJECT", v.Resource+"/"+v.Name)
	add("RULE", v.Rule)
	if wide {
		add("UID", v.UID)
	}
	if !v.Deletes {
		add("WHY", v.Detail)
	} else if wide {
		add("SOONER THAN IN KYVERNO", cmp.Or(v.SoonerThanKyverno, "-"))
	}
	return titles, cells
}

func printTotals(out page, head planHead, quiet int) {
	totals, where := head.Totals, "all namespaces"
	if head.Namespace != "" {
		where = fmt.Sprintf("the namespace %s (-A for all)", head.Namespace)
	}
	out.line("In %s: %d to delete%s, %d kept%s.", where, totals.Deletes, breakdown(totals.DeletesByRule), totals.Kept, breakdown(totals.KeptByReason))
	if quiet > 0 {
		out.line("-o wide also lists the %d kept as %s, %s or %s.", quiet, decide.ConditionFalse, decide.NotFinished, decide.Inherited)
	}
	if totals.SoonerThanKyverno > 0 {
		out.line("* Kyverno would delete %s later or never; -o wide says why.", counted(totals.SoonerThanKyverno, "object", "objects"))
	}
	if totals.Deletes == 0 {
		return
	}
	out.row()
	most := slices.MaxFunc(totals.Timeline, func(a, b preview.Period) int { return a.Deletes - b.Deletes }).Deletes
	for i, period := range totals.Timeline {
		if i > 0 && i < len(totals.Timeline)-1 {
			period.Within = "within " + period.Within
		}
		bar := strings.Repeat("#", (period.Deletes*barWidth+most-1)/most)
		out.row(period.Within, strings.TrimRight(fmt.Sprintf("%*d  %s", len(fmt.Sprint(most)), period.Deletes, bar), " "))
	}
}

func breakdown[K ~string](counts map[K]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[name], " ", name))
	}
	if parts == nil {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
