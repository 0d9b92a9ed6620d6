package preview

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

const concurrentReads = 16

// Filter picks the objects that a plan shows.
type Filter struct {
	Resources []schema.GroupResource `json:"resources,omitempty"` // all, if empty
	Selector  string                 `json:"selector,omitempty"`
	// Namespace, unless empty, is the only one whose objects are shown. Cluster-scoped ones are shown beside them.
	Namespace string `json:"namespace,omitempty"`
	// NamespaceSelector picks Namespaces, with the objects in them.
	NamespaceSelector string `json:"namespaceSelector,omitempty"`
	// Within, unless nil, leaves out all but what goes within that time.
	Within *time.Duration `json:"within,omitempty"`
	// Held leaves out all but what protections hold back.
	Held bool `json:"held,omitempty"`
	// Along adds what no rule concerns, and goes with another object.
	Along bool `json:"along,omitempty"`
	// With, unless nil, leaves out all but what would go with that object if it went now. It needs Along.
	With *decide.ObjectID `json:"with,omitempty"`
}

func (f Filter) hasResource(resource *decide.Resource) bool {
	return len(f.Resources) == 0 || slices.Contains(f.Resources, resource.GroupResource())
}

// entry is an object that a rule concerns. Those that are not shown still count towards breakers.
type entry struct {
	records  []*decide.Record
	forecast decide.Verdict
	misread  []*decide.Rule // by Kyverno, so that it keeps the object
	shown    bool
	// tied is nil if the records show all of its ties, and along unless it goes with another or is in doubt.
	tied  *decide.Ties
	along *decide.Ending
}

func (e *entry) ties() *decide.Ties {
	if e.tied != nil {
		return e.tied
	}
	ties, _ := e.records[0].Ties()
	return ties
}

func (e *entry) ending() *decide.Verdict {
	if e.along != nil {
		return &e.along.Verdict
	}
	return &e.forecast
}

func (e *entry) key() decide.Key { return e.records[0].Key() }

func (e *entry) goesBy(rule *decide.Rule) bool {
	return e.forecast.Rule == rule && e.forecast.Deletes()
}

// Plan is what becomes of a cluster's objects if nothing changes.
type Plan struct {
	*Preview
	filter  Filter
	entries []*entry
}

// MakePlan reads each object that a rule concerns. With drafts, they are the only rules.
func MakePlan(ctx context.Context, config Config, filter Filter) (*Plan, error) {
	selector, selectorErr := labels.Parse(filter.Selector)
	namespaces, namespacesErr := labels.Parse(filter.NamespaceSelector)
	if err := cmp.Or(selectorErr, namespacesErr); err != nil {
		return nil, err
	}
	byKey := map[decide.Key]*entry{}
	add := func(object *decide.Object, record *decide.Record) *entry {
		key := record.Key()
		if byKey[key] == nil {
			byKey[key] = &entry{shown: selector.Matches(labels.Set(object.Meta.Labels)) && filter.hasResource(key.Resource)}
			if ties := decide.TiesOf(key.Resource, object.Meta); !ties.Bare() {
				byKey[key].tied = ties
			}
		}
		byKey[key].records = append(byKey[key].records, record)
		return byKey[key]
	}
	unseen := 0
	p, err := take(ctx, config, func(object *decide.Object, record *decide.Record) {
		config.count()
		if !config.Drafts.IsEmpty() {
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
			p.noteOn(policy.namespace, "%s does not run (%s): %s", policy.name, policy.Stopped.Reason, policy.Stopped.Detail)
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
	plan := &Plan{Preview: p, filter: filter}
	p.forecast(byKey)
	plan.pick(ctx, byKey, selector, namespaces)
	return plan, context.Cause(ctx)
}

func (p *Preview) noteLimitsOf(rule *decide.Rule) {
	for _, note := range rule.Notes {
		p.noteOn(rule.Namespace, "%s: %s", rule.Name, note)
	}
	if rule.Limits.MaxDeletes > 0 && rule.Namespace == "" && p.config.Namespace != "" {
		p.noteOn("", "%s has a limit that counts other namespaces too: add -A to see whether it stops", rule.Name)
	}
}

// forecast gives each entry that of its own rules.
func (p *Preview) forecast(byKey map[decide.Key]*entry) {
	entries := make([]*entry, 0, len(byKey))
	for _, each := range byKey {
		if each.forecast = p.decider.Forecast(each.records, p.config.Now); each.forecast.Deletes() {
			if entries = append(entries, each); each.shown {
				p.noteReach(each.key(), each.forecast.Release)
			}
		}
	}
	p.foreseeTrips(entries)
}

// pick finds out how each object that is to be shown will really go. Those that go come first, by their time.
func (p *Plan) pick(ctx context.Context, byKey map[decide.Key]*entry, selector, namespaces labels.Selector) {
	kin := p.newKin(ctx, byKey)
	kin.doomed = p.filter.With
	endings := decide.NewEndings(kin, p.config.Now)
	consider := func(each *entry) {
		if !each.shown || !p.hasPlaceOf(each.key(), namespaces) || each.forecast.Reason == decide.NotMatched && !p.filter.Along {
			return
		}
		if p.filter.With != nil {
			each.forecast = decide.Verdict{Reason: decide.NotMatched}
		}
		ending := endings.Of(each.ties(), each.forecast)
		if ending.Along || ending.Doubt != nil {
			each.along = &ending
		}
		if ending.Reason != decide.NotMatched {
			p.entries = append(p.entries, each)
		}
	}
	for _, each := range byKey {
		consider(each)
	}
	if p.filter.Along {
		for _, each := range p.unconcerned(ctx, byKey, selector) {
			consider(each)
		}
	}
	slices.SortFunc(p.entries, func(first, second *entry) int {
		a, b := first.ending(), second.ending()
		if order := cmp.Or(strings.Compare(group(a), group(b)), a.Deadline.Compare(b.Deadline)); order != 0 {
			return order
		}
		if first.along == nil && second.along != nil { // an object comes before those that go with it
			return -1
		} else if first.along != nil && second.along == nil {
			return 1
		}
		return cmp.Or(strings.Compare(first.key().Path, second.key().Path), strings.Compare(first.key().Resource.Resource, second.key().Resource.Resource))
	})
	if unread := p.survey.Unread(); unread != "" && p.config.Drafts.IsEmpty() {
		p.note("this plan promises nothing, and any object may be missing from it, as %s cannot be read", unread)
	}
}

func (p *Plan) hasPlaceOf(key decide.Key, namespaces labels.Selector) bool {
	name := key.Namespace()
	if name != "" && cmp.Or(p.filter.Namespace, name) != name {
		return false
	} else if key.Resource.IsNamespaces() {
		name = key.Name()
	}
	if namespaces.Empty() {
		return true
	}
	namespace := p.survey.Namespace(name)
	return namespace != nil && namespaces.Matches(labels.Set(namespace.Meta().Labels))
}

// unconcerned lists the objects that have no entry.
func (p *Plan) unconcerned(ctx context.Context, byKey map[decide.Key]*entry, selector labels.Selector) (entries []*entry) {
	var unlisted []string
	for _, resource := range slices.DeleteFunc(p.survey.Contents(), func(r *decide.Resource) bool { return !p.filter.hasResource(r) }) {
		err := p.survey.List(ctx, resource, func(meta *metav1.ObjectMeta) {
			if p.config.count(); byKey[decide.KeyOf(resource, meta)] == nil && meta.DeletionTimestamp == nil && selector.Matches(labels.Set(meta.Labels)) {
				record := p.config.Guards.Record(resource, meta)
				entries = append(entries, &entry{records: []*decide.Record{record}, forecast: decide.Verdict{Reason: decide.NotMatched}, shown: true, tied: decide.TiesOf(resource, meta)})
			}
		})
		if err != nil {
			unlisted = append(unlisted, resource.String())
		}
	}
	if unlisted != nil {
		p.note("what goes along is not shown of these, which cannot be listed: %s", strings.Join(unlisted, ", "))
	}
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
			ending := *cmp.Or(each.along, &decide.Ending{Verdict: each.forecast})
			verdict := p.describe(each.ties(), each.records, ending)
			if !ending.Along {
				verdict.SoonerThanKyverno = p.soonerThanKyverno(each.forecast, slices.Contains(each.misread, each.forecast.Rule))
			}
			within := p.filter.Within == nil || verdict.Deletes && verdict.Deadline.Sub(p.config.Now) <= *p.filter.Within
			if p.qualify(&verdict, ending); (within || verdict.Unsure) && (!p.filter.Held || verdict.Held != nil) && !yield(verdict) {
				return
			}
		}
	}
}
