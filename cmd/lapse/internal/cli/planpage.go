package cli

import (
	"cmp"
	"fmt"
	"iter"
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

// planView is how a plan is shown to people.
type planView struct {
	planHead
	now              time.Time
	wide, held       bool
	within, selector string
}

// counts sums the plan up.
func (view planView) counts() string {
	switch totals := view.Totals; {
	case view.held:
		return fmt.Sprintf("%d held back by protections", totals.Deletes+totals.Kept)
	case view.within != "" && totals.Kept == 0:
		return fmt.Sprintf("%d to delete within %s%s", totals.Deletes, view.within, breakdown(totals.DeletesByRule))
	default:
		return fmt.Sprintf("%d to delete%s, %d kept%s", totals.Deletes, breakdown(totals.DeletesByRule), totals.Kept, breakdown(totals.KeptByReason))
	}
}

func printPlan(out page, verdicts iter.Seq[preview.Verdict], view planView) error {
	var heading []string
	quiet, rows := 0, 0
	for verdict := range verdicts {
		if !view.wide && waitsQuietly(verdict) {
			quiet++
			continue
		}
		titles, cells := view.row(verdict)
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
	printTotals(out, view, quiet)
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

func (view planView) row(v preview.Verdict) (titles, cells []string) {
	add := func(title, cell string) { titles, cells = append(titles, title), append(cells, cell) }
	wide := view.wide
	switch {
	case view.held:
		add("HELD SINCE", preview.Stamp(v.Held.Since))
		add("UNTIL", preview.Stamp(v.Held.Until))
	case !v.Deletes:
		add("KEPT AS", string(v.Reason))
	case v.SoonerThanKyverno != "":
		add("GOES", preview.Relative(v.Deadline, view.now)+" *")
	default:
		add("GOES", preview.Relative(v.Deadline, view.now))
	}
	if !view.held && (v.Deletes || wide) {
		add("DEADLINE", preview.Stamp(v.Deadline))
	}
	if view.Namespace == "" {
		add("NAMESPACE", cmp.Or(v.Namespace, "-"))
	}
	add("OBJECT", v.Resource+"/"+v.Name)
	add("RULE", strings.Trim(v.Rule+", "+v.Along(), ", "))
	if wide {
		add("UID", v.UID)
	}
	switch {
	case view.held:
		add("WHY", v.Held.Detail)
	case !v.Deletes:
		add("WHY", v.Detail)
	case wide:
		add("SOONER THAN IN KYVERNO", cmp.Or(v.SoonerThanKyverno, "-"))
	}
	return titles, cells
}

func printTotals(out page, view planView, quiet int) {
	totals, where := view.Totals, "all namespaces"
	if view.Namespace != "" {
		where = fmt.Sprintf("the namespace %s (-A for all)", view.Namespace)
	} else if view.selector != "" {
		where = "the namespaces with " + view.selector
	}
	out.line("In %s: %s.", where, view.counts())
	if quiet > 0 {
		out.line("-o wide also lists the %d kept as %s, %s or %s.", quiet, decide.ConditionFalse, decide.NotFinished, decide.Inherited)
	}
	if totals.SoonerThanKyverno > 0 {
		out.line("* Kyverno would delete %s later or never; -o wide says why.", counted(totals.SoonerThanKyverno, "object", "objects"))
	}
	if totals.Deletes == 0 || view.held {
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
