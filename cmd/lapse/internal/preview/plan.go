package preview

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

const concurrentReads = 16

// Filter picks the objects that a plan shows.
type Filter struct {
	Resources []schema.GroupResource // all, if empty
	Selector  labels.Selector
}

// entry is an object that a rule concerns. Those that are not shown still count towards breakers.
type entry struct {
	records  []*decide.Record
	forecast decide.Verdict
	misread  []*decide.Rule // by Kyverno, so that it keeps the object
	shown    bool
}

func (e *entry) goesBy(rule *decide.Rule) bool {
	return e.forecast.Rule == rule && e.forecast.Deletes()
}

// Plan is what becomes of a cluster's objects if nothing changes.
type Plan struct {
	*Preview
	entries []*entry
}

// MakePlan reads each object that a rule concerns. With drafts, they are the only rules.
func MakePlan(ctx context.Context, config Config, filter Filter) (*Plan, error) {
	byKey := map[decide.Key]*entry{}
	add := func(object *decide.Object, record *decide.Record) *entry {
		key := record.Key()
		if byKey[key] == nil {
			byKey[key] = &entry{shown: filter.Selector.Matches(labels.Set(object.Meta.Labels)) && (len(filter.Resources) == 0 || slices.Contains(filter.Resources, key.Resource.GroupResource()))}
		}
		byKey[key].records = append(byKey[key].records, record)
		return byKey[key]
	}
	unseen := 0
	p, err := take(ctx, config, func(object *decide.Object, record *decide.Record) {
		config.count()
		if !config.Drafts.isEmpty() {
			return
		}
		if config.outOfScope(record.Key()) == "" {
			add(object, record)
		} else {
			unseen++
		}
	})
	if err != nil {
		return nil, err
	}
	for _, policy := range p.policies {
		if !policy.runs() {
			p.note("%s does not run (%s): %s", policy.name, policy.Stopped.Reason, policy.Stopped.Detail)
			continue
		}
		p.relate(ctx, policy, false)
		run := newKyvernoRun(policy.Rule)
		p.survey.Each(ctx, policy.Rule, policy.evaluatedAt(config.Now), func(object *decide.Object) {
			config.count()
			if record := p.evaluate(object, policy.Rule); record != nil {
				if added := add(object, record); run.keeps(object) {
					added.misread = append(added.misread, policy.Rule)
				}
			}
		})
		p.noteLimitsOf(policy.Rule)
	}
	if unseen > 0 {
		p.note("objects with a TTL label that are outside this lapse's scope are left out: %d", unseen)
	}
	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	for _, each := range byKey {
		// The contents of every Namespace that will ever go would take too long.
		if !slices.ContainsFunc(each.records, (*decide.Record).NeedsInspection) {
			continue
		} else if forecast := p.decider.Forecast(each.records, config.Now); (forecast.Deletes() || forecast.Transient) && forecast.Record.NeedsInspection() {
			reads.Go(func() error {
				for _, record := range each.records {
					p.survey.Inspect(ctx, record, !forecast.Deadline.After(config.Now))
				}
				return nil
			})
		}
	}
	_ = reads.Wait() // what fails shows in the verdicts
	return &Plan{p, p.forecast(byKey)}, context.Cause(ctx)
}

func (p *Preview) noteLimitsOf(rule *decide.Rule) {
	for _, note := range rule.Notes {
		p.note("%s: %s", rule.Name, note)
	}
	if rule.Limits.MaxDeletes > 0 && rule.Namespace == "" && p.config.Namespace != "" {
		p.note("%s has a limit that counts other namespaces too: add -A to see whether it stops", rule.Name)
	}
}

// forecast returns the entries to show: those that go, by their time, and then the others.
func (p *Preview) forecast(byKey map[decide.Key]*entry) []*entry {
	entries := make([]*entry, 0, len(byKey))
	for _, each := range byKey {
		if each.forecast = p.decider.Forecast(each.records, p.config.Now); each.forecast.Reason != decide.NotMatched {
			entries = append(entries, each)
		}
		if each.shown && each.forecast.Deletes() {
			p.noteReach(each.forecast.Record.Key(), each.forecast.Release)
		}
	}
	p.foreseeTrips(entries)
	entries = slices.DeleteFunc(entries, func(each *entry) bool { return !each.shown })
	slices.SortFunc(entries, func(first, second *entry) int {
		a, b := &first.forecast, &second.forecast
		if order := strings.Compare(group(a), group(b)); order != 0 {
			return order
		}
		return cmp.Or(a.Deadline.Compare(b.Deadline), strings.Compare(a.Record.Key().Path, b.Record.Key().Path),
			strings.Compare(a.Record.Key().Resource.Resource, b.Record.Key().Resource.Resource))
	})
	return entries
}

func group(forecast *decide.Verdict) string {
	if forecast.Deletes() {
		return ""
	}
	return string(forecast.Reason)
}

// Verdicts yields those of the objects that go, by their time, and then the others by their reason.
func (p *Plan) Verdicts() iter.Seq[Verdict] {
	return func(yield func(Verdict) bool) {
		for _, each := range p.entries {
			verdict := describe(each.forecast, p.config.Now)
			verdict.SoonerThanKyverno = p.soonerThanKyverno(each.forecast, slices.Contains(each.misread, each.forecast.Rule))
			if !yield(verdict) {
				return
			}
		}
	}
}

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

// Totals counts what Verdicts yields.
func (p *Plan) Totals() Totals {
	const day = 24 * time.Hour
	totals := Totals{DeletesByRule: map[string]int{}, KeptByReason: map[decide.Reason]int{}, Timeline: []Period{
		{Within: "now"}, {Within: "10m", length: 10 * time.Minute}, {Within: "1h", length: time.Hour}, {Within: "6h", length: 6 * time.Hour},
		{Within: "1d", length: day}, {Within: "7d", length: 7 * day}, {Within: "later", length: decide.Forever},
	}}
	for verdict := range p.Verdicts() {
		if !verdict.Deletes {
			totals.Kept++
			totals.KeptByReason[verdict.Reason]++
			continue
		}
		totals.Deletes++
		totals.DeletesByRule[verdict.Rule]++
		wait := verdict.Deadline.Sub(p.config.Now)
		totals.Timeline[slices.IndexFunc(totals.Timeline, func(period Period) bool { return wait <= period.length })].Deletes++
		if verdict.SoonerThanKyverno != "" {
			totals.SoonerThanKyverno++
		}
	}
	return totals
}
