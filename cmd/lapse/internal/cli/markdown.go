package cli

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// maxMarkdown keeps the tables within the 65,536 characters of a comment on a pull request.
const maxMarkdown = 55_000

// printMarkdown gives the summary and then the tables of printPlan.
func printMarkdown(to io.Writer, verdicts iter.Seq[preview.Verdict], view planView) error {
	out := bufio.NewWriter(to) // it keeps its first error for Flush
	where := "all namespaces"
	if view.Namespace != "" {
		where = "the namespace " + asCode(view.Namespace, "|")
	} else if view.selector != "" {
		where = "the namespaces with " + asCode(view.selector, "|")
	}
	view.Totals.DeletesByRule = nil // the table has the rules
	_, _ = fmt.Fprintf(out, "**lapse**, as of %s, in %s: %s.\n", preview.Stamp(view.Time), where, view.counts())
	var heading []string
	size, omitted := 0, 0
	row := func(cells []string) {
		written, _ := fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
		size += written
	}
	for verdict := range verdicts {
		if waitsQuietly(verdict) {
			continue
		} else if size > maxMarkdown {
			omitted++
			continue
		}
		verdict.SoonerThanKyverno = ""
		titles, cells := view.row(verdict)
		if !slices.Equal(titles, heading) {
			heading = slices.Clone(titles)
			for i, title := range titles {
				titles[i] = title[:1] + strings.ToLower(title[1:])
			}
			_ = out.WriteByte('\n')
			row(titles)
			row(slices.Repeat([]string{"---"}, len(titles)))
		}
		for i, cell := range cells {
			if !slices.Contains([]string{"GOES", "DEADLINE", "KEPT AS", "HELD SINCE", "UNTIL"}, heading[i]) { // those are lapse's own words
				cells[i] = asCode(cell, `\|`)
			}
		}
		row(cells)
	}
	if omitted > 0 {
		_, _ = fmt.Fprintf(out, "\n… and %d more, which `-o json` has.\n", omitted)
	}
	for i, note := range view.Notes {
		if slices.Index(view.Notes, note) == i {
			_, _ = fmt.Fprintf(out, "\nNote: %s\n", asCode(fmt.Sprintf("%.400s", note), "|"))
		}
	}
	return out.Flush()
}

// asCode keeps users' text from becoming markup, a link or a mention. bar is how a | is written there.
func asCode(text, bar string) string {
	if text == "" {
		return ""
	}
	return "`" + strings.NewReplacer("`", "'", `\|`, `\ `+bar, "|", bar).Replace(decide.Printable(text)) + "`"
}
