package ui

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
)

// row is one verdict of a plan.
type row struct {
	preview.Verdict
	// words is what a search looks through, in lower case.
	words string
}

// Place is the namespace that the object is in, or is.
func (r *row) Place() string {
	if r.Resource == "namespaces" {
		return r.Name
	}
	return r.Namespace
}

// board is one reading of a plan. It is immutable.
type board struct {
	rows  []*row // as the plan has them: those that go by their time, and then the others by their reason
	notes []string
	// These are the values that the filters offer.
	Namespaces, Kinds, Rules []string
	// sorted gives the rows in each other order, which is worked out when it is first asked for.
	sorted map[string]func() []*row
}

func planKey(namespace string) string { return "plan of " + namespace }

func (s *Server) plan(ctx context.Context, namespace string) (*board, progress) {
	return s.board(ctx, planKey(namespace), namespace, preview.Filter{})
}

// planned returns what the last plan has said of the object and when, or nil.
func (s *Server) planned(o subject) (*row, time.Time) {
	plan, at := last[*board](s.readings, planKey(s.scope(o.Namespace)))
	if plan != nil {
		for _, each := range plan.rows {
			if (subject{each.Resource, each.Namespace, each.Name}) == o {
				return each, at
			}
		}
	}
	return nil, at
}

// board is empty until there is an answer.
func (s *Server) board(ctx context.Context, key, namespace string, filter preview.Filter) (*board, progress) {
	found, state := get(ctx, s.readings, key, func(ctx context.Context, count *atomic.Int64) (*board, error) {
		advisor, err := s.config.Advisor(count)
		if err != nil {
			return nil, err
		}
		verdicts, _, err := advisor.Plan(ctx, namespace, preview.Drafts{}, filter)
		if err != nil {
			return nil, err
		}
		read := &board{notes: advisor.Notes()}
		for verdict := range verdicts {
			read.rows = append(read.rows, &row{Verdict: verdict})
		}
		read.index()
		return read, nil
	})
	return cmp.Or(found, &board{}), state
}

func (b *board) index() {
	namespaces, kinds, rules := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, each := range b.rows {
		each.words = strings.ToLower(each.Namespace + " " + each.Resource + "/" + each.Name + " " + each.Rule + " " + string(each.Reason) + " " + each.Detail)
		namespaces[each.Place()], kinds[each.Resource], rules[each.Rule] = true, true, true
	}
	values := func(set map[string]bool) []string {
		delete(set, "")
		return slices.Sorted(maps.Keys(set))
	}
	b.Namespaces, b.Kinds, b.Rules, b.sorted = values(namespaces), values(kinds), values(rules), map[string]func() []*row{}
	for name, field := range map[string]func(*row) string{
		"name": func(r *row) string { return r.Name }, "namespace": (*row).Place, "rule": func(r *row) string { return r.Rule },
	} {
		b.sorted[name] = sync.OnceValue(func() []*row { return sortedBy(b.rows, field) })
	}
}

// sortedBy keeps the order of rows that are alike.
func sortedBy(rows []*row, field func(*row) string) []*row {
	type keyed struct {
		key   string
		place int
	}
	keys := make([]keyed, len(rows))
	for i, each := range rows {
		keys[i] = keyed{field(each), i}
	}
	slices.SortFunc(keys, func(a, b keyed) int { return cmp.Or(strings.Compare(a.key, b.key), a.place-b.place) })
	sorted := make([]*row, len(rows))
	for i, each := range keys {
		sorted[i] = rows[each.place]
	}
	return sorted
}

// inOrder takes the name of a column, with a dash before it for the reverse.
func (b *board) inOrder(order string) []*row {
	name, reversed := strings.CutPrefix(order, "-")
	rows := b.rows
	if sorted := b.sorted[name]; sorted != nil {
		rows = sorted()
	}
	if reversed {
		rows = slices.Clone(rows)
		slices.Reverse(rows)
	}
	return rows
}
