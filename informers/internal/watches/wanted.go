package watches

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/halt"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// notOfDefinitions leaves out the APIServices that Kubernetes registers for CRDs, which speak for themselves.
const notOfDefinitions = "kube-aggregator.kubernetes.io/automanaged!=true"

// wanted says what each group of a snapshot is to read.
type wanted struct {
	labelled, protected, releases, namespaces, definitions, policies, exceptions, renewals, kyvernoRoles, filters, stops, installs []watch.Spec
}

// Next returns the snapshot for those permissions. A watcher goes on for as long as it is wanted; the new ones are not started.
func (b *Builder) Next(found *access.Permissions) *snapshot.Snapshot {
	previous := b.config.Snapshots.Coverage()
	var want wanted
	for where, grant := range found.Grants {
		switch {
		case !grant.Verbs.Has(decide.List) || where.Namespace != "" && found.Verbs(where.Resource.Everywhere()).Has(grant.Verbs&decide.VerbsToRead):
		case !grant.Verbs.Has(decide.Watch):
			b.wantGuards(&want, watch.Spec{Area: where, Access: watch.ByList})
		case grant.OfTenant:
			b.wantGuards(&want, watch.Spec{Area: where})
			b.wantReleases(&want, found.Catalog, where)
		default:
			b.wantGuards(&want, watch.Spec{Area: where})
			b.wantReleases(&want, found.Catalog, where)
			b.wantOthers(&want, where)
		}
	}
	// Each of these needs no right beyond its one name, which the review of rights cannot tell, so they are simply tried.
	if configMaps := found.ConfigMaps(); configMaps != nil {
		for _, namespace := range b.settleKyvernoHomes(previous) {
			want.filters = append(want.filters, watch.Spec{Area: configMaps.In(namespace), Name: b.config.KyvernoConfig.Name})
		}
		if home := configMaps.In(b.config.Home); home.Namespace != "" {
			want.stops = []watch.Spec{{Area: home, Name: decide.OwnConfigMap}, {Area: home, Name: decide.PauseConfigMap}}
		}
	}
	confined, mayConfine := b.confine(&want, previous.Snapshot, found)
	next := b.build(previous.Snapshot, found, want)
	next.Confined, next.MayConfine = confined, mayConfine
	return next
}

func (b *Builder) wantGuards(want *wanted, spec watch.Spec) {
	spec.Selector = decide.TTLLabel
	want.labelled = append(want.labelled, spec)
	want.protected = append(want.protected, b.protectionSpecs(spec)...)
}

// wantReleases adds their watch if the area has their records. No label can select it: only the highest revision counts.
func (b *Builder) wantReleases(want *wanted, served *access.Catalog, where decide.Area) {
	if served.Releases != nil && where.Resource == served.Releases.Stored() && b.config.Scope.HasResource(served.Releases) {
		want.releases = append(want.releases, watch.Spec{Area: served.Releases.In(where.Namespace)})
	}
}

// protectionSpecs gives each selector a watch of its own, as selectors have no OR.
func (b *Builder) protectionSpecs(spec watch.Spec) []watch.Spec {
	spec.Selector = decide.ProtectLabel
	specs := []watch.Spec{spec}
	for _, selector := range b.config.Guards.Selectors {
		if spec.Selector = selector.String(); !slices.Contains(specs, spec) {
			specs = append(specs, spec)
		}
	}
	return specs
}

// wantOthers adds the watch, if there is one, that a resource has beside those of the guards.
func (b *Builder) wantOthers(want *wanted, where decide.Area) {
	spec, resource := watch.Spec{Area: where}, where.Resource
	switch name := resource.GroupResource(); {
	case resource.IsNamespaces():
		want.namespaces = append(want.namespaces, spec)
	case resource.IsDefinitions():
		want.definitions = append(want.definitions, spec)
	case name == schema.GroupResource{Group: "apiregistration.k8s.io", Resource: "apiservices"}:
		want.definitions = append(want.definitions, watch.Spec{Area: where, Selector: notOfDefinitions})
	case resource.Group == rbacv1.GroupName && !resource.Namespaced && b.config.KyvernoConfig.Name != "":
		// Kyverno's release has the name of its ConfigMap, if a label can have that.
		if selector, err := labels.ValidatedSelectorFromSet(labels.Set{"app.kubernetes.io/part-of": b.config.KyvernoConfig.Name}); err == nil {
			want.kyvernoRoles = append(want.kyvernoRoles, watch.Spec{Area: where, Selector: selector.String()})
		}
	case name == schema.GroupResource{Resource: "configmaps"} && where.Namespace == "" && b.config.Halt.LooksForInstalls():
		want.installs = append(want.installs, watch.Spec{Area: where, Selector: halt.InstallSelector, Name: decide.OwnConfigMap})
	case resource.IsRenewals():
		want.renewals = append(want.renewals, spec)
	case policy.Is(name):
		want.policies = append(want.policies, spec)
	case kyverno.IsExceptions(name):
		want.exceptions = append(want.exceptions, spec)
	}
}

// confine finds out whether lapse has Roles alone. Those cannot grant a watch on Namespaces, but they can grant get on
// their own.
//
// Rights that are withdrawn must never look like this mode, which has fewer guards. So it is only ever entered at the
// start, and a Namespace that could be read once must stay so.
func (b *Builder) confine(want *wanted, previous *snapshot.Snapshot, found *access.Permissions) (confined, mayConfine bool) {
	everywhere := found.Namespaces().Everywhere()
	mayConfine = len(b.config.Scope.Namespaces) > 0 && (previous.Grants == nil || previous.MayConfine) && !found.Verbs(everywhere).Has(decide.VerbsToRead)
	confined = mayConfine && !found.Unknown[everywhere]
	for where, grant := range found.Grants {
		confined = confined && (where.Namespace != "" || !grant.Deletes())
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(b.config.Scope.Namespaces))) {
		if own := previous.OwnNamespace(name); mayConfine && (own != nil || found.MayGetNamespace(name)) {
			if want.namespaces = append(want.namespaces, watch.Spec{Area: everywhere, Name: name, Access: watch.ByGet}); own != nil {
				own.RelistSoon() // nothing else would show the end of a protection
			}
		}
	}
	return confined, mayConfine
}

// settleKyvernoHomes returns those that exist, and has them remembered.
func (b *Builder) settleKyvernoHomes(known *snapshot.Coverage) []string {
	homes := slices.DeleteFunc(slices.Clone(known.KyvernoHomes), func(name string) bool { return known.Namespace(name) == nil })
	if known.AllNamespaces() != nil && known.NamespaceStale("") == "" {
		b.config.Memory.SetKyvernoHomes(slices.DeleteFunc(slices.Clone(homes), func(name string) bool { return name == b.config.KyvernoConfig.Namespace }))
	}
	return homes
}
