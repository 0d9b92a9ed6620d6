package informers

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
)

// filterConsumer keeps the resourceFilters of Kyverno's ConfigMap.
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
		text, _, _ = unstructured.NestedString(record.Body(), "data", "resourceFilters")
	}
	f.current.Store(new(kyverno.ParseFilters(text)))
	f.stopped()
}

func (f *filterConsumer) stopped() {
	for _, reason := range []decide.Reason{decide.ProtectedNamespace, decide.ProtectedResource, decide.Unknown} {
		f.watcher.cluster.config.Sink.Reconsider(reason, "")
	}
}

// Filtered implements decide.Lookup. While the ConfigMap cannot be read it goes by what was last known, since the label
// must work with no such right. Standing holds Kyverno's policies back then.
func (c *Cluster) Filtered(rule *decide.Rule, key decide.Key) decide.Veto {
	current, name := c.layout.Load(), c.config.KyvernoConfig
	if name.Name == "" {
		return decide.Veto{}
	}
	if stale := current.namespaceStale(""); stale != "" {
		return decide.Veto{Reason: decide.Unknown, Detail: stale}
	}
	state := &watchState{}
	var veto decide.Veto
	if current.filters != nil {
		state = current.filters.watcher.state.Load()
		veto = cmp.Or(current.filters.current.Load(), &kyverno.Filters{}).Veto(rule, key)
	}
	if veto.Reason == "" && state.phase == starting && current.namespace(name.Namespace) != nil {
		return decide.Veto{Reason: decide.Unknown, Detail: "Kyverno's resourceFilters are being read", Brief: true}
	}
	return veto
}

// filtersProblem is empty unless the watch on Kyverno's ConfigMap fails.
func (l *layout) filtersProblem() string {
	if l.filters == nil || l.filters.watcher.state.Load().phase != failing {
		return ""
	}
	return fmt.Sprintf("Kyverno's resourceFilters cannot be read, so its policies wait: grant list and watch on the ConfigMap %q, or change --kyverno-config (%s)",
		l.filters.watcher.name, l.filters.watcher.problem())
}
