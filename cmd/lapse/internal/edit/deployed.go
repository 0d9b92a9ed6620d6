package edit

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/util/retry"

	"github.com/kube-lapse/lapse/decide"
)

// deploys reports whether a manifest has the label or annotation, so that the next deploy writes it again. Helm 3 and
// kubectl's client-side apply do that without being appliers.
func (t Target) deploys(key string) bool {
	return t.resource == t.stored && slices.ContainsFunc(t.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		applies := entry.Operation == metav1.ManagedFieldsOperationApply || slices.Contains([]string{"helm", "kubectl-client-side-apply", "argocd-controller"}, entry.Manager)
		return applies && decide.OwnsKey(entry, key)
	})
}

// deployed returns the keys of a TTL that the patch changes, and that a manifest has.
func (t Target) deployed(change patch) (keys []string) {
	changes := func(values map[string]string, changed map[string]*string, key string) bool {
		value, named := changed[key]
		return named && (value == nil || *value != values[key]) && t.deploys(key)
	}
	if changes(t.GetLabels(), change.Labels, decide.TTLLabel) {
		keys = append(keys, decide.TTLLabel)
	}
	if changes(t.GetAnnotations(), change.Annotations, decide.RenewedAtAnnotation) {
		keys = append(keys, decide.RenewedAtAnnotation)
	}
	return keys
}

// disown leaves what the commands have written without a manager, so that a server-side apply meets no conflict.
func (o object) disown(helper *resource.Helper, current runtime.Object) error {
	return retry.OnError(retry.DefaultBackoff, func(error) bool { return current != nil }, func() error {
		object, err := meta.Accessor(current)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == decide.CommandManager })
		if i < 0 {
			return nil
		}
		steps := fmt.Appendf(nil, `[{"op": "test", "path": "/metadata/managedFields/%[1]d/manager", "value": %[2]q}, {"op": "remove", "path": "/metadata/managedFields/%[1]d"}]`, i, decide.CommandManager)
		if _, err = helper.Patch(o.Namespace, o.Name, types.JSONPatchType, steps, nil); err != nil {
			current, _ = helper.Get(o.Namespace, o.Name) // another write may have moved the entry
		}
		return err
	})
}
