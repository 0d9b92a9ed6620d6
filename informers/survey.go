package informers

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/notice"
	"github.com/kube-lapse/lapse/informers/internal/relative"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
	"github.com/kube-lapse/lapse/informers/internal/watches"
)

// SurveyConfig is what a Survey needs. All but REST describes the controller that it speaks for.
type SurveyConfig struct {
	REST          *rest.Config
	Scope         decide.Scope
	Guards        *decide.Guards
	KyvernoConfig types.NamespacedName
	Home          string
	Granted       Granted
	// Namespace, unless empty, limits the survey to that Namespace and the objects in it.
	Namespace string
	// Drafts is set if the rules are not those that the controller runs.
	Drafts bool
	// Live, unless nil, is the controller itself, with whose credentials the survey is taken for a user of Namespace. It
	// is only read, for what lies outside that, and none of it is named.
	Live *Cluster
	// Now is the time for which deadlines are worked out.
	Now time.Time
	// Labelled hears of each object with the TTL label, one at a time. It must not keep the Object.
	Labelled func(*decide.Object, *decide.Record)
}

// Survey is a Cluster whose watches have each listed once, with someone's own credentials. So its facts come from the
// same code as the controller's. It writes nothing.
type Survey struct {
	decide.AsIfRunning
	config  SurveyConfig
	cluster *Cluster
	watches *watches.Builder
	look    *relative.Look

	mu       sync.Mutex
	refused  map[string]bool // the resources that the credentials cannot read
	failures []string
	// unread holds those of either kind that could give any object a deadline.
	unread map[string]bool
}

// stopped is a clock by which nothing grows old.
type stopped struct {
	clock.PassiveClock
	now time.Time
}

func (s stopped) Now() time.Time { return s.now }

func newSurvey(config SurveyConfig) (s *Survey, err error) {
	s = &Survey{config: config, refused: map[string]bool{}, unread: map[string]bool{}}
	log := slog.New(slog.DiscardHandler)
	s.cluster, err = assemble(Config{
		REST: config.REST, Scope: config.Scope, Guards: config.Guards, KyvernoConfig: config.KyvernoConfig, Home: config.Home, Standalone: true,
		Wake: func(decide.Dependency) {}, Remember: func() {}, Clock: clock.RealClock{}, Log: log,
	}, notice.NewBoard(log), stopped{now: config.Now}, func(resource *decide.Resource, _ decide.Verbs, _ string) {
		s.note(resource, apierrors.NewForbidden(resource.GroupResource(), "", nil))
	})
	if err != nil {
		return nil, err
	}
	s.Lookup, s.cluster.sources.StreamsLongLists = s.cluster, true
	look := relative.LookConfig{Namespace: config.Namespace, Running: !config.Drafts, Now: config.Now, Failed: s.note}
	if config.Live != nil {
		look.Live = config.Live.relative
	}
	s.look = s.cluster.relative.Look(look)
	return s, nil
}

// IsBuiltIn reports whether the API group is one of Kubernetes' own.
func IsBuiltIn(group string) bool { return access.IsBuiltIn(group) }

// Discover returns the resources that a cluster can expire.
func Discover(ctx context.Context, config *rest.Config) ([]*decide.Resource, error) {
	s, err := newSurvey(SurveyConfig{REST: config})
	if err != nil {
		return nil, err
	}
	return s.cluster.Resources(ctx)
}

// TakeSurvey reads the Namespaces, the policies, and the objects that have a TTL or a protection.
// What it cannot read is no error: Gaps names it.
func TakeSurvey(ctx context.Context, config SurveyConfig) (*Survey, error) {
	s, err := newSurvey(config)
	if err != nil {
		return nil, err
	}
	var served *access.Catalog
	if config.Live != nil {
		known := config.Live.snapshots.Coverage()
		served, config.Granted = known.Catalog, withoutBroken(config.Granted, known)
	} else if served, err = s.cluster.access.Discover(ctx, &access.Catalog{}); err != nil {
		return nil, err
	}
	_ = s.cluster.recall(ctx, served) // few may read it, and managedFields tell most of it
	once := s.cluster.watchesConfig()
	once.Labelled, once.AsController = s.labelled, config.Live != nil
	s.watches = watches.New(once)
	s.watches.ListOnce(ctx, config.Granted.Assume(served, config.Scope.Namespaces), config.Namespace, s.noteWatch)
	return s, context.Cause(ctx)
}

// withoutBroken leaves out the custom resources whose watches fail, since their lists would hold up every answer. What
// that keeps is for the running controller to say.
func withoutBroken(granted Granted, known *snapshot.Coverage) Granted {
	working := Granted{}
	for namespace, verbs := range granted {
		working[namespace] = maps.Clone(verbs)
		maps.DeleteFunc(working[namespace], func(name, _ string) bool {
			resource := known.Resources[schema.ParseGroupResource(name)]
			return resource != nil && resource.Custom && !policy.Is(resource.GroupResource()) && !resource.IsRenewals() && !known.Covers(resource.GroupResource())
		})
	}
	return working
}

func (s *Survey) labelled(read source.Item, record *decide.Record) {
	key, only := record.Key(), s.config.Namespace
	if only == "" || key.Namespace() == only || key.Resource.IsNamespaces() && key.Name() == only {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.config.Labelled(&decide.Object{Resource: key.Resource, Meta: read.Meta}, s.cluster.memory.Following(nil, record, read))
	}
}

// Facts is the controller's, but for what keeps every object for a while: people look ahead in order to end that.
func (s *Survey) Facts(record *decide.Record, propagation metav1.DeletionPropagation) decide.Facts {
	facts := s.cluster.Facts(record, propagation)
	if facts.Halt, facts.Synced = (decide.Veto{}), true; record.FromPolicies() {
		facts.MissingRight = "" // a policy that lacks a right has no rule, or is shown as if it ran
	} else if facts.MissingRight != "" {
		facts.MissingRight = "lapse " + facts.MissingRight
	}
	if live := s.config.Live; live != nil {
		outside := func(veto decide.Veto) bool {
			return veto.Reason == decide.ProtectedDependent && veto.Dependent.Namespace != s.config.Namespace
		}
		facts.Related = append(facts.Related, slices.DeleteFunc(live.relations.Graph.Vetoes(record, propagation), func(veto decide.Veto) bool { return !outside(veto) })...)
		for i, veto := range facts.Related {
			if outside(veto) {
				facts.Related[i].Detail = "deleting it would delete a protected object outside this namespace"
			}
		}
	}
	return facts
}

// Guards returns the controller's, with what it remembers of the ends of protections.
func (s *Survey) Guards() *decide.Guards { return s.cluster.config.Guards }

// View is what turning policies into rules needs.
func (s *Survey) View() View { return s.cluster.view(s.cluster.policies.Read()) }

// Runs reports whether the controller would read the policy or exception.
func (s *Survey) Runs(policy *decide.Document) bool {
	key := policy.Key()
	key.Resource = cmp.Or(s.Resource(key.Resource.GroupResource()), key.Resource)
	return s.watches.Reads(key)
}

// Resource returns nil for one that is not served.
func (s *Survey) Resource(name schema.GroupResource) *decide.Resource {
	return s.cluster.snapshots.Load().Resources[name]
}

// HasFilters reports whether the ConfigMap with Kyverno's resourceFilters was read.
func (s *Survey) HasFilters() bool { return len(s.cluster.snapshots.Load().Filters) > 0 }

// Each lists the objects that the rule may match, and hands each over as the rule is to see it at that time.
// visit must not keep it.
func (s *Survey) Each(ctx context.Context, rule *decide.Rule, at time.Time, visit func(*decide.Object)) {
	s.each(ctx, rule, s.config.Namespace, at, visit)
}

// EachPeer is Each for all that can share a group with those objects, and that Each leaves out.
func (s *Survey) EachPeer(ctx context.Context, rule *decide.Rule, at time.Time, visit func(*decide.Object)) {
	if i := slices.IndexFunc(rule.Resources, (*decide.Resource).IsNamespaces); i >= 0 && s.config.Namespace != "" {
		namespaces := *rule
		namespaces.Resources = rule.Resources[i : i+1]
		s.each(ctx, &namespaces, "", at, visit)
	}
}

func (s *Survey) each(ctx context.Context, rule *decide.Rule, only string, at time.Time, visit func(*decide.Object)) {
	lookups := s.cluster.lookups.Since(ctx, s.cluster.config.Clock.Now())
	defer lookups.Release()
	for _, where := range s.config.Scope.AreasOf(rule) {
		var err error
		switch {
		case only != "" && where.Resource.IsNamespaces():
			err = s.One(ctx, decide.Key{Resource: where.Resource, Path: only}, rule, at, visit)
		case only == "" || where.Resource.Namespaced && cmp.Or(where.Namespace, only) == only:
			_, err = s.cluster.sources.For(where.Resource.In(cmp.Or(only, where.Namespace)), rule).Fleeting().List(ctx, rule.Selector.String(), func(read source.Item) {
				visit(s.object(ctx, where.Resource, read, at, lookups))
			})
		}
		s.note(where.Resource, err)
	}
}

// One reads a single object as Each would. A nil rule asks for its metadata.
func (s *Survey) One(ctx context.Context, key decide.Key, rule *decide.Rule, at time.Time, visit func(*decide.Object)) error {
	lookups := s.cluster.lookups.Since(ctx, time.Time{})
	defer lookups.Release()
	var allowed decide.Verbs // a user's own are not known
	if s.config.Live != nil {
		allowed = s.cluster.snapshots.Load().VerbsOn(key.Target())
	}
	read, err := s.cluster.sources.For(key.Area(), cmp.Or(rule, &decide.Rule{})).Fetch(ctx, key.Name(), allowed)
	if err == nil {
		visit(s.object(ctx, key.Resource, read, at, lookups))
	}
	return err
}

func (s *Survey) object(ctx context.Context, resource *decide.Resource, read source.Item, at time.Time, lookups decide.Source) *decide.Object {
	return &decide.Object{
		Resource: resource, Meta: read.Meta, Body: read.Body, Namespace: s.Namespace(read.Meta.Namespace).Meta(), Now: at,
		Source: lookups, Checkpoint: func(int) error { return ctx.Err() },
	}
}

// Inspect reads what the controller would before it deletes the object. thorough includes a Namespace's contents.
func (s *Survey) Inspect(ctx context.Context, record *decide.Record, thorough bool) {
	if record.Key().Resource.IsReleases() && s.Release(record) == nil {
		s.cluster.releases.Read(ctx, record, nil)
	}
	s.cluster.relations.Inspect(ctx, record, thorough)
	s.cluster.relations.Graph.ReadAll(ctx)
}

// InspectRelease is Inspect for a release whose records amend changes first.
func (s *Survey) InspectRelease(ctx context.Context, record *decide.Record, amend func(*metav1.ObjectMeta)) {
	s.cluster.releases.Read(ctx, record, amend)
	s.Inspect(ctx, record, true)
}

// Following returns the object's record with the deadlines that a change has moved.
func (s *Survey) Following(object *decide.Object, record *decide.Record) *decide.Record {
	return s.cluster.memory.Following(nil, record, source.Item{Meta: object.Meta, Body: object.Body})
}
