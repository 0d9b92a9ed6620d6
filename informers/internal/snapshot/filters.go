package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// HelmNamespace is the annotation in which Helm names the namespace of an object's release.
const HelmNamespace = "meta.helm.sh/release-namespace"

// Filtered is decide.Lookup.Filtered. While lapse is denied a ConfigMap it goes by what was last known, since the label
// must work with no such right. FiltersProblem holds Kyverno's policies back then.
func (v *Coverage) Filtered(rule *decide.Rule, key decide.Key) decide.Veto {
	if v.config.KyvernoConfig.Name == "" {
		return decide.Veto{}
	}
	if stale := v.NamespaceStale(""); stale != "" {
		return decide.Veto{Reason: decide.Unknown, Detail: stale}
	}
	if key.Resource.DeletesNamespace() {
		key.Resource = v.Catalog.Namespaces()
	}
	for _, w := range v.Filters {
		if veto := cmp.Or(w.Only(), &FilterList{}).Veto(rule, key); veto.Reason != "" {
			return veto
		}
	}
	return v.filtersDoubt
}

// FiltersProblem is empty unless the watch on one of Kyverno's ConfigMaps fails.
func (s *Snapshot) FiltersProblem() string {
	for _, w := range s.Filters {
		if health := w.Health(); health.Denied() {
			return fmt.Sprintf("Kyverno's resourceFilters cannot be read, so its policies wait: grant list and watch on the ConfigMap %q, or change --kyverno-config (%s)", w.Name, health.Problem())
		} else if health.Failing() {
			return "Kyverno's resourceFilters cannot be read, so its policies and the TTL label wait: " + health.Problem()
		}
	}
	return ""
}

// findKyverno finds the namespaces in which Kyverno's ConfigMap counts, and whether one may be unread. Only the flag and
// cluster-scoped objects can name one, or any tenant could filter out the whole cluster.
func (v *Coverage) findKyverno() {
	if v.config.KyvernoConfig.Name == "" {
		return
	}
	homes := append(v.config.Memory.KyvernoHomes(), v.config.KyvernoConfig.Namespace)
	for _, w := range slices.Concat(v.KyvernoRoles, slices.DeleteFunc(slices.Clone(v.Definitions), func(w *Documents) bool { return !w.Resource.IsDefinitions() })) {
		if !w.HasListed() {
			v.doubtFilters(w.Health())
		}
		for _, document := range w.All() {
			homes = append(homes, homesNamedBy(document)...)
		}
	}
	v.KyvernoHomes = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(homes))), func(name string) bool { return name == "" })
	for _, home := range v.KyvernoHomes {
		if i := slices.IndexFunc(v.Filters, func(w *Filters) bool { return w.Namespace == home }); i >= 0 {
			v.doubtFilters(v.Filters[i].Health())
		} else if v.Namespace(home) != nil && v.filtersDoubt.Reason == "" && !v.Assumed {
			v.filtersDoubt = decide.Veto{Reason: decide.Unknown, Detail: "Kyverno's resourceFilters are being read", Transient: true}
		}
	}
}

func (v *Coverage) doubtFilters(health *watch.Health) {
	if !health.Reliable() && !health.Denied() && (v.filtersDoubt.Reason == "" || v.filtersDoubt.Transient) {
		v.filtersDoubt = health.Doubt("Kyverno's resourceFilters may cover it")
	}
}

func homesNamedBy(document *decide.Document) (homes []string) {
	if document.Key().Resource.IsDefinitions() && !strings.HasSuffix(document.Meta.Name, ".kyverno.io") {
		return nil
	}
	var binding rbacv1.ClusterRoleBinding
	if document.Body["subjects"] != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(document.Body, &binding) == nil {
		for _, subject := range binding.Subjects {
			homes = append(homes, subject.Namespace)
		}
	}
	return append(homes, document.Meta.Annotations[HelmNamespace])
}
