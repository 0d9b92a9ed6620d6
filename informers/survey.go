package informers

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers/internal/graph"
)

const concurrentLists = 16

// SurveyConfig is what a Survey needs. All but REST describes the controller that it speaks for.
type SurveyConfig struct {
	REST          *rest.Config
	Scope         Scope
	Guards        *decide.Guards
	KyvernoConfig types.NamespacedName
	Own           types.NamespacedName
	Granted       Granted
	// Namespace, unless empty, limits the survey to that Namespace and the objects in it.
	Namespace string
	// Now is the time for which deadlines are worked out.
	Now time.Time
	// Labelled hears of each object with the TTL label, one at a time.
	Labelled func(*decide.Object, *decide.Record)
}

// Survey reads a cluster once, with someone's own credentials, for verdicts like the controller's. It writes nothing.
type Survey struct {
	config  SurveyConfig
	cluster *Cluster
	served  *catalog

	mu       sync.Mutex
	policies []*decide.Record
	filters  kyverno.Filters
	refused  map[string]bool // the resources that the credentials cannot read
	failures []string
}

// unheard is the Sink of a survey, which makes no other call.
type unheard struct{ Sink }

func (unheard) Reconsider(decide.Reason, string) {}
func (unheard) Remember()                        {}

// stopped is the clock by which a survey's reads never grow old.
type stopped struct{ clock.PassiveClock }

func (stopped) Now() time.Time { return time.Unix(1, 0) }

// Discover returns the resources that a cluster can expire.
func Discover(ctx context.Context, config *rest.Config) ([]*decide.Resource, error) {
	c, err := New(Config{REST: config, Clock: clock.RealClock{}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	return c.Resources(ctx)
}

// TakeSurvey reads the Namespaces, the policies, and the objects that have a TTL or a protection.
// What it cannot read is no error: Gaps names it.
func TakeSurvey(ctx context.Context, config SurveyConfig) (*Survey, error) {
	c, err := New(Config{
		REST: config.REST, Scope: config.Scope, Guards: config.Guards, Own: config.Own,
		Sink: unheard{}, Clock: clock.RealClock{}, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	served, err := c.discover(ctx, &catalog{})
	if err != nil {
		return nil, err
	}
	namespaces := c.newWatcher(watchKey{})
	c.layout.Store(&layout{permissions: &permissions{catalog: served}, namespaces: namespaces})
	s := &Survey{config: config, cluster: c, served: served, refused: map[string]bool{}}
	c.surveys, c.speaksFor, c.unread = true, config.Granted, s.note
	c.contents, c.uses = newContents(c, stopped{}), newUses(c, stopped{})
	_ = c.recall(ctx, served) // few may read it, and managedFields tell most of it
	s.readNamespaces(ctx, namespaces)

	var lists errgroup.Group
	lists.SetLimit(concurrentLists)
	start := func(read func()) {
		lists.Go(func() error {
			read()
			return nil
		})
	}
	for _, home := range append(c.memory.kyvernoHomes(), config.KyvernoConfig.Namespace) {
		start(func() { s.readFilters(ctx, home) })
	}
	for _, resource := range served.expirableResources() {
		start(func() { s.readLabelled(ctx, resource) })
		if config.Granted.anywhere(area{resource: resource}).has(verbList) {
			start(func() { s.readProtected(ctx, resource) })
		}
		if name := resource.GroupResource(); policy.Is(name) || kyverno.IsExceptions(name) {
			start(func() { s.readPolicies(ctx, resource) })
		}
	}
	_ = lists.Wait() // lists report through note
	c.graph.ReadAll(ctx)
	return s, context.Cause(ctx)
}

// list reads what the survey reaches of a resource.
func (s *Survey) list(ctx context.Context, from source, resource *decide.Resource, selector string, take func(item)) (err error) {
	read := from.list
	if resource.IsNamespaces() && s.config.Namespace != "" {
		read = from.only(s.config.Namespace).listByGet
	}
	_, err = read(ctx, selector, func(each item) {
		s.mu.Lock()
		defer s.mu.Unlock()
		take(each)
	})
	return err
}

func (s *Survey) reach(resource *decide.Resource) area {
	if resource.Namespaced {
		return area{resource, s.config.Namespace}
	}
	return area{resource: resource}
}

// note records a failure to read, if the controller may read the resource.
func (s *Survey) note(resource *decide.Resource, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil || apierrors.IsNotFound(err):
	case !resource.IsNamespaces() && !s.config.Granted.anywhere(area{resource: resource}).has(verbList): // on Roles alone it gets those
	case apierrors.IsForbidden(err):
		s.refused[resource.String()] = true
	default:
		s.failures = append(s.failures, fmt.Sprintf("%s cannot be read, so what rests on them is left out: %v", resource, err))
	}
}

// noteGuard is note for a list of which a survey of one namespace can do without.
func (s *Survey) noteGuard(resource *decide.Resource, err error) {
	if s.config.Namespace == "" || resource.Namespaced {
		s.note(resource, err)
	}
}

func (s *Survey) readNamespaces(ctx context.Context, into *watcher) {
	resource := s.served.resources[namespacesResource()]
	store := cache.NewStore(func(object any) (string, error) { return asRecord(object).Key().Path, nil })
	into.store.Store(&store)
	source := s.cluster.graph.NewSource(graph.SourceConfig{})
	s.note(resource, s.list(ctx, s.cluster.source(area{resource: resource}, false), resource, "", func(read item) {
		record := s.config.Guards.Record(resource, read.meta)
		_ = store.Add((*stored)(record)) // an in-memory store has no errors
		if s.cluster.keepsNamespace(record) {
			source.Protect(record.Key().ID(), tiesOf(record))
		}
	}))
}

func (s *Survey) readFilters(ctx context.Context, home string) {
	name, resource := s.config.KyvernoConfig, s.served.resources[configMapsResource()]
	if name.Name == "" || resource == nil {
		return
	}
	read, err := s.cluster.source(area{resource, home}, true).get(ctx, name.Name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		text, _, _ := unstructured.NestedString(read.body, "data", "resourceFilters")
		s.filters = append(append(kyverno.Filters{}, s.filters...), kyverno.ParseFilters(text)...)
	} else if !apierrors.IsNotFound(err) && slices.ContainsFunc(s.served.expirableResources(), func(r *decide.Resource) bool { return kyverno.IsPolicies(r.GroupResource()) }) {
		s.failures = append(s.failures, fmt.Sprintf("Kyverno's resourceFilters cannot be read, so they are left out: %v", err))
	}
}

func (s *Survey) readLabelled(ctx context.Context, resource *decide.Resource) {
	protects := s.protector(resource)
	s.noteGuard(resource, s.list(ctx, s.cluster.source(s.reach(resource), false), resource, decide.TTLLabel, func(read item) {
		if record := protects(read); record.HasTTL() && s.reaches(record.Key()) {
			object := &decide.Object{Resource: resource, Meta: read.meta}
			s.config.Labelled(object, s.Following(object, record))
		}
	}))
}

func (s *Survey) readProtected(ctx context.Context, resource *decide.Resource) {
	selectors, protects := []string{decide.ProtectLabel}, s.protector(resource)
	for _, selector := range s.config.Guards.Selectors {
		selectors = append(selectors, selector.String())
	}
	for _, selector := range selectors {
		s.noteGuard(resource, s.list(ctx, s.cluster.source(s.reach(resource), false), resource, selector, func(read item) { protects(read) }))
	}
}

// protector returns a function that indexes an object's protection, if it has one that the controller can see.
func (s *Survey) protector(resource *decide.Resource) func(item) *decide.Record {
	source := s.cluster.graph.NewSource(graph.SourceConfig{})
	return func(read item) *decide.Record {
		record := s.config.Guards.Record(resource, read.meta)
		if record.Protected() && !s.cluster.denies(verbList, area{resource, read.meta.Namespace}) {
			source.Protect(record.Key().ID(), tiesOf(record))
		}
		return record
	}
}

func (s *Survey) readPolicies(ctx context.Context, resource *decide.Resource) {
	where := s.reach(resource)
	if kyverno.IsExceptions(resource.GroupResource()) {
		where.namespace = "" // those of any namespace count
	}
	s.note(resource, s.list(ctx, s.cluster.source(where, true), resource, "", func(read item) {
		if record := decide.PolicyRecord(resource, read.meta, read.body); s.Runs(record) {
			s.policies = append(s.policies, record)
		}
	}))
}

// Gaps says what could not be read.
func (s *Survey) Gaps() []string {
	gaps := slices.Compact(slices.Sorted(slices.Values(s.failures)))
	if len(s.refused) > 0 {
		gaps = append(gaps, fmt.Sprintf("you may not read %s, so what rests on them is left out", abridged(slices.Sorted(maps.Keys(s.refused)))))
	}
	for _, group := range slices.Sorted(maps.Keys(s.served.failedGroups)) {
		gaps = append(gaps, fmt.Sprintf("discovery of the API group %s fails, so its objects are left out, and expired Namespaces may wait", group))
	}
	return gaps
}

// Uncovered says which resources the controller may not list, so that a protection on them keeps no owner or Namespace.
func (s *Survey) Uncovered() string {
	var names []string
	for _, resource := range s.served.expirableResources() {
		if resource.Namespaced && s.cluster.denies(verbList, s.reach(resource)) {
			names = append(names, resource.String())
		}
	}
	return abridged(names)
}

func abridged(names []string) string {
	const most = 40
	if len(names) > most {
		names = append(names[:most], fmt.Sprint("and ", len(names)-most, " more"))
	}
	return strings.Join(names, ", ")
}
