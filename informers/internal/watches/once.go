package watches

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

const concurrentLists = 16

// ListOnce publishes a snapshot whose watchers have each listed once, and reads the owners above what is protected.
// namespace, unless empty, limits it to that Namespace and the objects in it.
//
// The requests go out with a user's credentials. A list that is refused says nothing of what the controller sees, so
// its watcher is left out. Those lists and the ones that fail are passed to failed, if their loss is worth a note.
func (b *Builder) ListOnce(ctx context.Context, assumed *access.Permissions, namespace string, failed func(watch.Spec, error)) {
	snapshots, want := b.config.Snapshots, b.wantedOnce(assumed, namespace)
	next := b.build(&snapshot.Snapshot{}, assumed, want)
	snapshots.Publish(next)
	var lists errgroup.Group
	lists.SetLimit(concurrentLists)
	noted := func(w *watch.Watch, err error) {
		if namespace == "" || w.Resource.Namespaced {
			failed(w.Spec, err)
		}
	}
	always := func(w *watch.Watch, err error) { failed(w.Spec, err) }
	listEach(ctx, &lists, next.Namespaces, always)
	listEach(ctx, &lists, slices.Concat(next.Labelled, next.Protected, next.Releases), noted)
	listEach(ctx, &lists, slices.Concat(next.Policies, next.Exceptions, next.Renewals), always)
	listEach(ctx, &lists, slices.Concat(next.Definitions, next.KyvernoRoles), func(*watch.Watch, error) {})
	_ = lists.Wait() // lists report through failed

	next = withoutUnread(next)
	next.Confined = len(want.namespaces)+len(b.config.Scope.Namespaces) > 0 && !slices.ContainsFunc(next.Namespaces, func(w *snapshot.Namespaces) bool { return w.Name == "" })
	next.Idle = b.IdleDefinitions(ctx, assumed.Catalog)
	snapshots.Publish(next)
	if configMaps := assumed.ConfigMaps(); configMaps != nil {
		for _, home := range snapshots.Coverage().KyvernoHomes {
			want.filters = append(want.filters, watch.Spec{Area: configMaps.In(home), Name: b.config.KyvernoConfig.Name, Access: watch.ByGet})
		}
	}
	last := *next
	last.Filters = keep(b, nil, want.filters, b.filters)
	listEach(ctx, &lists, last.Filters, always)
	_ = lists.Wait()
	snapshots.Publish(withoutUnread(&last))
	b.config.Relations.Graph.Review()
	b.config.Relations.Graph.ReadAll(ctx)
}

// wantedOnce also has the labelled objects that the controller may not list, so that their owners can be told of that.
func (b *Builder) wantedOnce(assumed *access.Permissions, namespace string) (want wanted) {
	for _, resource := range assumed.SortedExpirable() {
		spec := watch.Spec{Area: resource.Everywhere(), Selector: decide.TTLLabel}
		if resource.Namespaced {
			spec.Namespace = namespace
		} else if resource.IsNamespaces() && namespace != "" {
			spec.Name, spec.Access = namespace, watch.ByGet
		}
		listed := assumed.ListsSomewhere(resource)
		if listed || !b.config.AsController {
			want.labelled = append(want.labelled, spec)
			b.wantReleases(&want, assumed.Catalog, spec.Area)
		}
		switch {
		case resource.IsNamespaces():
			want.namespaces = b.namespacesOnce(assumed, spec)
		case !listed:
		case kyverno.IsExceptions(resource.GroupResource()): // those of any namespace count
			want.protected = append(want.protected, b.protectionSpecs(spec)...)
			b.wantOthers(&want, resource.Everywhere())
		default:
			want.protected = append(want.protected, b.protectionSpecs(spec)...)
			b.wantOthers(&want, spec.Area)
		}
	}
	// Files may hold an APIService, and nothing serves it there.
	want.definitions = slices.DeleteFunc(want.definitions, func(spec watch.Spec) bool { return !spec.Resource.IsDefinitions() })
	return want
}

// namespacesOnce reads no Namespace that the controller cannot, since that does not heed its protection.
func (b *Builder) namespacesOnce(assumed *access.Permissions, spec watch.Spec) (specs []watch.Spec) {
	if spec.Selector = ""; assumed.Verbs(spec.Area).Has(decide.VerbsToRead) {
		return []watch.Spec{spec}
	}
	for _, name := range b.config.Scope.Namespaces {
		if cmp.Or(spec.Name, name) == name && assumed.MayGetNamespace(name) {
			specs = append(specs, watch.Spec{Area: spec.Area, Name: name, Access: watch.ByGet})
		}
	}
	return specs
}

func listEach[T watch.Entry](ctx context.Context, lists *errgroup.Group, watchers []*watch.Watcher[T], failed func(*watch.Watch, error)) {
	for _, w := range watchers {
		lists.Go(func() error {
			if err := w.ListOnce(ctx); err != nil && !apierrors.IsNotFound(err) {
				failed(w.Watch, err)
			}
			return nil
		})
	}
}

// withoutUnread keeps a watcher that has failed only if guards rest on it, and the controller's would fail too.
func withoutUnread(known *snapshot.Snapshot) *snapshot.Snapshot {
	next := *known
	refused := func(w *watch.Watch) bool {
		return apierrors.IsForbidden(w.Health().Err) || apierrors.IsNotFound(w.Health().Err)
	}
	unread := func(w *watch.Watch) bool { return !w.Health().Live() }
	unseen := func(w *watch.Watch) bool { return refused(w) || !known.ListsSomewhere(w.Resource) }
	next.Labelled, next.Protected, next.Namespaces = without(known.Labelled, unseen), without(known.Protected, unseen), without(known.Namespaces, refused)
	next.Releases = nil // Config.Labelled has had them
	next.Definitions, next.KyvernoRoles, next.Filters = without(known.Definitions, unread), without(known.KyvernoRoles, unread), without(known.Filters, unread)
	return &next
}

func without[T watch.Entry](watchers []*watch.Watcher[T], drop func(*watch.Watch) bool) []*watch.Watcher[T] {
	return slices.DeleteFunc(slices.Clone(watchers), func(w *watch.Watcher[T]) bool { return drop(w.Watch) })
}
