package ui

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxLanes is how many namespaces have a row of their own.
	maxLanes = 8
	// A cell's shade and a bar's height are classes of the style sheet, as a page may have no style of its own.
	shades, heights = 4, 12
)

// timeline counts the coming deletions by period and namespace.
type timeline struct {
	ByHour  bool
	Periods []period
	Lanes   []lane
}

// period is a column. The first also has what is overdue, and the last all that is later.
type period struct {
	cell
	Label, Sublabel string
	from, to        time.Time // zero for no bound
}

// lane is the row of a namespace, or of all the others.
type lane struct {
	Name, Link string
	Total      int
	Cells      []cell
}

type cell struct {
	Count, Level int
	Link, Title  string
	Selected     bool
}

// span is the part of the timeline that the list is narrowed to.
type span struct{ from, to time.Time }

func spanOf(f frame) span {
	read := func(name string) time.Time {
		at, _ := time.Parse(time.RFC3339, f.Query.Get(name)) // anything else is no bound
		return at
	}
	return span{read("from"), read("to")}
}

func (s span) has(at time.Time) bool {
	return !at.Before(s.from) && (s.to.IsZero() || at.Before(s.to))
}

func periodsOf(now time.Time, byHour bool) []period {
	year, month, day := now.Date()
	count, start := 7, func(i int) time.Time { return time.Date(year, month, day+i, 0, 0, 0, 0, now.Location()) }
	if byHour {
		hour := now.Add(-time.Duration(now.Minute())*time.Minute - time.Duration(now.Second())*time.Second).Truncate(time.Second)
		count, start = 24, func(i int) time.Time { return hour.Add(time.Duration(i) * time.Hour) }
	}
	var periods []period
	for i := range count {
		each := period{Label: start(i).Format("Mon"), Sublabel: start(i).Format("2 Jan"), from: start(i), to: start(i + 1)}
		if byHour {
			if each.Label, each.Sublabel = each.from.Format("15"), ""; i == 0 || each.from.Hour() == 0 {
				each.Sublabel = each.from.Format("Mon")
			}
		}
		periods = append(periods, each)
	}
	if periods[0].from = (time.Time{}); !byHour {
		periods[0].Label = "Today"
	}
	return append(periods, period{Label: "Later", from: start(count)})
}

// newTimeline takes the rows that go.
func newTimeline(f frame, rows []*row) timeline {
	t := timeline{ByHour: f.Query.Get("by") == "hour"}
	t.Periods = periodsOf(f.Now.In(f.zone), t.ByHour)
	counts, totals := map[string][]int{}, map[string]int{}
	for _, each := range rows {
		i, _ := slices.BinarySearchFunc(t.Periods[:len(t.Periods)-1], each.Deadline, func(p period, at time.Time) int {
			return cmp.Or(p.to.Compare(at), -1)
		})
		if counts[each.Place()] == nil {
			counts[each.Place()] = make([]int, len(t.Periods))
		}
		counts[each.Place()][i]++
		totals[each.Place()]++
		t.Periods[i].Count++
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(totals[b]-totals[a], strings.Compare(a, b)) })
	others := lane{Cells: make([]cell, len(t.Periods))}
	for i, name := range names {
		if name != "" && (i < maxLanes || len(names) == maxLanes+1) {
			t.Lanes = append(t.Lanes, t.laneOf(f, name, counts[name], totals[name]))
			continue
		}
		for j, count := range counts[name] {
			others.Cells[j].Count, others.Total = others.Cells[j].Count+count, others.Total+count
		}
	}
	if others.Name = "all others"; others.Total > 0 {
		t.Lanes = append(t.Lanes, others)
	}
	t.scale(f)
	return t
}

func bound(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339)
}

// cellOf links to the list of a period, in the namespace.
func (p period) cellOf(f frame, namespace string, count int) cell {
	c := cell{Count: count, Title: strconv.Itoa(count) + " in " + cmp.Or(namespace, "all") + ", " + strings.TrimSpace(p.Label+" "+p.Sublabel)}
	c.Selected = f.Query.Get("from") == bound(p.from) && f.Query.Get("to") == bound(p.to)
	if c.Link = f.Here("ns", namespace, "from", bound(p.from), "to", bound(p.to), "page", ""); c.Selected {
		c.Link = f.Here("from", "", "to", "", "page", "")
	}
	return c
}

func (t timeline) laneOf(f frame, name string, counts []int, total int) lane {
	own := lane{Name: name, Link: f.Here("ns", name, "page", "", "kept", ""), Total: total}
	for i, count := range counts {
		own.Cells = append(own.Cells, t.Periods[i].cellOf(f, name, count))
	}
	return own
}

// scale goes by the square root, so that a few still show beside thousands.
func (t timeline) scale(f frame) {
	level := func(count, most, levels int) int {
		return int(math.Ceil(math.Sqrt(float64(count)/float64(max(most, 1))) * float64(levels)))
	}
	tallest, densest := 0, 0
	for i, each := range t.Periods {
		tallest = max(tallest, each.Count)
		for _, lane := range t.Lanes {
			densest = max(densest, lane.Cells[i].Count)
		}
	}
	for i, each := range t.Periods {
		t.Periods[i].cell = each.cellOf(f, f.Query.Get("ns"), each.Count)
		t.Periods[i].Level = level(each.Count, tallest, heights)
		for _, lane := range t.Lanes {
			lane.Cells[i].Level = level(lane.Cells[i].Count, densest, shades)
		}
	}
}
