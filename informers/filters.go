package informers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// helmNamespace is the annotation in which Helm names the namespace of an object's release.
const helmNamespace = "meta.helm.sh/release-namespace"

// filterConsumer keeps the resourceFilters of one of Kyverno's ConfigMaps.
type filterConsumer struct {
	passive
	watcher *watcher
	current atomic.Pointer[kyverno.Filters]
}

func (f *filterConsumer) put(_, _, _ *decide.Record) { f.listed() }
func (f *filterConsumer) remove(*decide.Record)      { f.listed() }

func (f *filterConsumer) listed() {
	var text string
	if record := f.watcher.only(); record != nil {
		text = asConfigMap(record).Data["resourceFilters"]
	}
	f.current.Store(new(kyverno.ParseFilters(text)))
	f.stopped()
}

func (f *filterConsumer) stopped() {
	for _, reason := range []decide.Reason{decide.ProtectedNamespace, decide.ProtectedResource, decide.Unknown} {
		f.watcher.cluster.config.Sink.Reconsider(reason, "")
	}
}

// Filtered implements decide.Lookup. While lapse is denied a ConfigMap it goes by what was last known, since the label
// must work with no such right. Standing holds Kyverno's policies back then.
func (c *Cluster) Filtered(rule *decide.Rule, key decide.Key) decide.Veto {
	if c.config.KyvernoConfig.Name == "" {
		return decide.Veto{}
	}
	covered := c.coverage()
	if stale := covered.layout.namespaceStale(""); stale != "" {
		return decide.Veto{Reason: decide.Unknown, Detail: stale}
	}
	if key.Resource.DeletesNamespace() {
		key.Resource = covered.layout.catalog.resources[namespacesResource()]
	}
	for _, filters := range covered.layout.filters {
		if veto := cmp.Or(filters.current.Load(), &kyverno.Filters{}).Veto(rule, key); veto.Reason != "" {
			return veto
		}
	}
	return covered.filters
}

// filtersProblem is empty unless the watch on one of Kyverno's ConfigMaps fails.
func (l *layout) filtersProblem() string {
	for _, filters := range l.filters {
		if w := filters.watcher; w.denied() {
			return fmt.Sprintf("Kyverno's resourceFilters cannot be read, so its policies wait: grant list and watch on the ConfigMap %q, or change --kyverno-config (%s)", w.name, w.problem())
		} else if w.state.Load().phase == failing {
			return "Kyverno's resourceFilters cannot be read, so its policies and the TTL label wait: " + w.problem()
		}
	}
	return ""
}

// kyvernoWatch is for the roles or bindings of Kyverno's release, which has the name of its ConfigMap.
func (c *Cluster) kyvernoWatch(where area) []watchKey {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"app.kubernetes.io/part-of": c.config.KyvernoConfig.Name})
	if err != nil {
		return nil // no label can have that name
	}
	return []watchKey{{area: where, purpose: forKyverno, selector: selector.String()}}
}

// kyvernoHomes returns the namespaces in which Kyverno's ConfigMap counts, and a veto while one may be unread.
// Only the flag and cluster-scoped objects can name one, or any tenant could filter out the whole cluster.
func (c *Cluster) kyvernoHomes(current *layout) (homes []string, veto decide.Veto) {
	if c.config.KyvernoConfig.Name == "" {
		return nil, veto
	}
	doubt := func(w *watcher) {
		if found := w.doubt("Kyverno's resourceFilters may cover it"); found.Reason != "" && !w.denied() && (veto.Reason == "" || veto.Brief) {
			veto = found
		}
	}
	homes = append(c.memory.kyvernoHomes(), c.config.KyvernoConfig.Namespace)
	for key, w := range current.watchers {
		if key.purpose != forKyverno && (key.purpose != forDefinitions || !key.resource.IsDefinitions()) {
			continue
		} else if w.store.Load() == nil {
			doubt(w)
		}
		for _, record := range w.all() {
			homes = append(homes, homesNamedBy(record)...)
		}
	}
	homes = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(homes))), func(name string) bool { return name == "" })
	for _, home := range homes {
		if i := slices.IndexFunc(current.filters, func(f *filterConsumer) bool { return f.watcher.namespace == home }); i >= 0 {
			doubt(current.filters[i].watcher)
		} else if current.namespace(home) != nil && veto.Reason == "" {
			veto = decide.Veto{Reason: decide.Unknown, Detail: "Kyverno's resourceFilters are being read", Brief: true}
		}
	}
	return homes, veto
}

func homesNamedBy(record *decide.Record) (homes []string) {
	if record.Key().Resource.IsDefinitions() && !strings.HasSuffix(record.Key().Name(), ".kyverno.io") {
		return nil
	}
	var binding rbacv1.ClusterRoleBinding
	if record.Body()["subjects"] != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(record.Body(), &binding) == nil {
		for _, subject := range binding.Subjects {
			homes = append(homes, subject.Namespace)
		}
	}
	return append(homes, record.Meta().Annotations[helmNamespace])
}

// settleKyvernoHomes returns those that exist. They are remembered, since the ConfigMap can outlast Kyverno's release.
func (c *Cluster) settleKyvernoHomes(current *layout) []string {
	homes, _ := c.kyvernoHomes(current)
	homes = slices.DeleteFunc(homes, func(name string) bool { return current.namespace(name) == nil })
	others := slices.DeleteFunc(slices.Clone(homes), func(name string) bool { return name == c.config.KyvernoConfig.Namespace })
	if current.namespaces != nil && current.namespaceStale("") == "" && c.memory.setKyvernoHomes(others) {
		c.config.Sink.Remember()
	}
	return homes
}

// cueFilters has the watch on Kyverno's ConfigMap come and go with its Namespace.
func (c *Cluster) cueFilters(namespace string) {
	if slices.Contains(c.coverage().kyvernoHomes, namespace) {
		c.coverageChanged()
		c.refreshSoon.send()
	}
}
