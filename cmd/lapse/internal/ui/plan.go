package ui

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// planPage is the timeline and the lists.
type planPage struct {
	frame
	Board *board
	// Scope is the one namespace that has been read, if it is one.
	Scope        string
	Timeline     timeline
	Coming, Kept slice[*row]
	// Soon counts what goes within an hour, a day and a week.
	Soon struct{ Hour, Day, Week int }
	// From and Until bound the list of what goes.
	From, Until *moment
	Filtered    bool
}

// column is the heading of one by which a list can be sorted.
type column struct{ Title, Link, Sorted string }

// Column takes the name of an order. That of the plan itself is time.
func (p planPage) Column(title, order string) column {
	c := column{Title: title, Link: p.Here("sort", order, "page", "", "kept", "")}
	switch cmp.Or(p.Query.Get("sort"), "time") {
	case order:
		c.Sorted, c.Link = "ascending", p.Here("sort", "-"+order, "page", "", "kept", "")
	case "-" + order:
		c.Sorted = "descending"
	}
	return c
}

// choice is a filter with the values that it offers.
type choice struct {
	Name, Label, All, Value string
	Values                  []string
}

// Choice keeps a value that the address has, even if no object has it any more.
func (f frame) Choice(name, label, all string, values []string) choice {
	c := choice{name, label, all, f.Query.Get(name), values}
	if c.Value != "" && !slices.Contains(values, c.Value) {
		c.Values = append([]string{c.Value}, values...)
	}
	return c
}

var errNamespace = errors.New("that is not the name of a namespace")

func isNamespace(name string) bool { return name == "" || len(validation.IsDNS1123Label(name)) == 0 }

func (s *Server) showPlan(response http.ResponseWriter, request *http.Request) {
	page := planPage{frame: s.newFrame(request, "plan", "What goes when"), Board: &board{}}
	namespace := strings.ToLower(strings.TrimSpace(page.Query.Get("ns")))
	if page.Scope, page.Err = s.scope(namespace), errNamespace; isNamespace(namespace) {
		page.Board, page.progress = s.plan(request.Context(), page.Scope)
	}
	page.Notes = page.Board.notes
	page.fill(namespace)
	s.render(response, "plan", page)
}

func (p *planPage) fill(namespace string) {
	words, kind, rule, period := strings.Fields(strings.ToLower(p.Query.Get("q"))), p.Query.Get("kind"), p.Query.Get("rule"), spanOf(p.frame)
	var going, coming, kept []*row
	for _, each := range p.Board.inOrder(p.Query.Get("sort")) {
		switch {
		case namespace != "" && each.Place() != namespace || kind != "" && each.Resource != kind || rule != "" && each.Rule != rule || !matches(words, each.words):
		case !each.Deletes:
			kept = append(kept, each)
		default:
			if going = append(going, each); period.has(each.Deadline) {
				coming = append(coming, each)
			}
			p.countSoon(each.Deadline.Sub(p.Now))
		}
	}
	p.Timeline, p.Coming, p.Kept = newTimeline(p.frame, going), sliceOf(p.frame, "page", coming), sliceOf(p.frame, "kept", kept)
	p.From, p.Until = p.Moment(period.from), p.Moment(period.to)
	p.Filtered = len(words) > 0 || kind != "" || rule != "" || namespace != "" && p.Everywhere || period != span{}
}

func (p *planPage) countSoon(wait time.Duration) {
	if wait <= time.Hour {
		p.Soon.Hour++
	}
	if wait <= 24*time.Hour {
		p.Soon.Day++
	}
	if wait <= 7*24*time.Hour {
		p.Soon.Week++
	}
}
