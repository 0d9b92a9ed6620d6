package restore

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers"
)

// effectTimeout bounds the wait for a quota to be counted, or for a CRD to be served.
const effectTimeout = 15 * time.Second

// merge sends a merge patch, which the UID keeps from reaching any other object of that name.
func (p *piece) merge(ctx context.Context, uid types.UID, change map[string]any) (*unstructured.Unstructured, error) {
	(&unstructured.Unstructured{Object: change}).SetUID(uid)
	patch, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	return p.client.Patch(ctx, p.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
}

// amend is merge for a part without which the object is still of use.
func (p *piece) amend(ctx context.Context, part string, change map[string]any) {
	if _, err := p.merge(ctx, p.made.GetUID(), change); err != nil {
		p.note("%s did not come back: %v", part, err)
	}
}

// meet follows a creation that has found the name taken. In a Namespace that this restore has made, that is the work of a
// controller, as with the ServiceAccount default. The archived fields are then laid over it, unless it has an owner to
// keep it in shape.
func (r *restorer) meet(ctx context.Context, p *piece) error {
	if p.result.Outcome, p.result.Protected, p.notes = Present, false, []string{"it is left as it is"}; p.asked {
		p.result.Outcome = Exists
	}
	current, err := p.client.Get(ctx, p.GetName(), metav1.GetOptions{})
	switch {
	case err == nil && current.GetDeletionTimestamp() != nil:
		return errors.New("it is still being deleted: try again once it is gone")
	case !r.ours[p.GetNamespace()]:
		return nil
	case err != nil:
		return err
	case metav1.GetControllerOf(current) != nil:
		p.made = current
		return nil
	}
	object := r.draft(ctx, p)
	delete(object.Object, "status")
	if kindOf(object) == "ServiceAccount" {
		for _, list := range []string{"imagePullSecrets", "secrets"} {
			keepEntries(object, current, list)
		}
	}
	if p.made, err = p.merge(ctx, current.GetUID(), object.Object); err != nil {
		p.made = nil
		return err
	}
	p.result.Outcome = Restored
	r.awaitEffect(ctx, p)
	return nil
}

// keepEntries adds to a list of references those that the current object has.
func keepEntries(object, current *unstructured.Unstructured, list string) {
	for _, entry := range mappings(current, list) {
		if !slices.ContainsFunc(mappings(object, list), func(own map[string]any) bool { return own["name"] == entry["name"] }) {
			entries, _ := object.Object[list].([]any)
			object.Object[list] = append(entries, entry)
		}
	}
}

// restoreStatus is for what no controller could work out again: that of a custom resource, and of a run that had finished.
// A policy starts anew, or it would make up for the ticks at which it did not exist.
func restoreStatus(ctx context.Context, p *piece) {
	old := p.DeepCopy()
	status, _ := old.Object["status"].(map[string]any)
	if len(status) == 0 || policy.Is(schema.ParseGroupResource(p.result.Resource)) ||
		informers.IsBuiltIn(p.GroupVersionKind().Group) && !hasFinished(old) || equality.Semantic.DeepEqual(status, p.made.Object["status"]) {
		return
	}
	for _, part := range append(mappings(old, "status", "conditions"), status) {
		if observed, stated := part["observedGeneration"]; stated && observed == any(old.GetGeneration()) {
			part["observedGeneration"] = p.made.GetGeneration()
		} else {
			delete(part, "observedGeneration") // it would be ahead of the new object's
		}
	}
	if kindOf(old) == "Pod" {
		for _, field := range []string{"podIP", "podIPs", "hostIP", "hostIPs", "nominatedNodeName", "ephemeralContainerStatuses"} {
			delete(status, field)
		}
		status["qosClass"] = text(p.made, "status", "qosClass")
	}
	patch, err := json.Marshal([]map[string]any{{"op": "test", "path": "/metadata/uid", "value": p.made.GetUID()}, {"op": "add", "path": "/status", "value": status}})
	if err == nil {
		_, err = p.client.Patch(ctx, p.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
	}
	if err != nil && !apierrors.IsNotFound(err) { // without that subresource, the creation has stored it
		p.note("its status did not come back: %v", err)
	}
}

// undoDefaults takes back what admission has added at the creation, and lets one remove.
func undoDefaults(ctx context.Context, p *piece) {
	if kindOf(p.made) == "Ingress.networking.k8s.io" && !has(p.Unstructured, "spec", "ingressClassName") && has(p.made, "spec", "ingressClassName") {
		p.amend(ctx, "its lack of a class", map[string]any{"spec": map[string]any{"ingressClassName": nil}})
	}
}

// awaitEffect waits for an object that later ones rely on. A quota limits nothing until its controller has counted.
func (r *restorer) awaitEffect(ctx context.Context, p *piece) {
	var inEffect wait.ConditionWithContextFunc
	switch kindOf(p.made) {
	case "ResourceQuota":
		inEffect = func(ctx context.Context) (bool, error) {
			current, err := p.client.Get(ctx, p.GetName(), metav1.GetOptions{})
			return err == nil && equality.Semantic.DeepEqual(field(current, "spec", "hard"), field(current, "status", "hard")), err
		}
	case "CustomResourceDefinition.apiextensions.k8s.io":
		inEffect = func(context.Context) (bool, error) {
			meta.MaybeResetRESTMapper(r.Mapper)
			_, err := r.Mapper.RESTMapping(schema.GroupKind{Group: text(p.made, "spec", "group"), Kind: text(p.made, "spec", "names", "kind")})
			return err == nil, nil
		}
	default:
		return
	}
	if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, effectTimeout, false, inEffect); err != nil {
		p.note("it is not known to be in effect yet: %v", err)
	}
}
