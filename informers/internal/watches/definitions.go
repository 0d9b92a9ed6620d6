package watches

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// IdleDefinitions finds the CRDs that discovery lacks for a reason of their own: they are not established, or serve no
// version. One that cannot be read is not among them. It is for snapshot.Snapshot.Idle.
func (b *Builder) IdleDefinitions(ctx context.Context, served *access.Catalog) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, source.RequestTimeout)
	defer cancel()
	idle, current := map[string]string{}, b.config.Snapshots.Load()
	for _, w := range current.Definitions {
		for _, definition := range w.All() {
			if name := definition.Meta.Name; !w.Resource.IsDefinitions() || snapshot.Discovers(served, definition) {
				continue
			} else if current.Idle[name] == definition.Version() {
				idle[name] = definition.Version()
			} else if read, err := b.config.Sources.Bodies(w.Area).Fetch(ctx, name, current.Verbs(w.Area)); err == nil && !servesObjects(read.Body) {
				idle[name] = read.Meta.ResourceVersion
			}
		}
	}
	return idle
}

func servesObjects(definition map[string]any) bool {
	has := func(holds func(map[string]any) bool, fields ...string) bool {
		found, _, _ := unstructured.NestedFieldNoCopy(definition, fields...)
		entries, _ := found.([]any)
		return slices.ContainsFunc(entries, func(entry any) bool {
			object, _ := entry.(map[string]any)
			return holds(object)
		})
	}
	return has(func(version map[string]any) bool { return version["served"] == true }, "spec", "versions") &&
		has(func(condition map[string]any) bool {
			return condition["type"] == "Established" && condition["status"] == "True"
		}, "status", "conditions")
}
