package restore

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// livingOwners leaves out each that is not known to exist, as the garbage collector would delete the object for it.
func (r *restorer) livingOwners(ctx context.Context, p *piece) (living []metav1.OwnerReference) {
	for _, owner := range p.GetOwnerReferences() {
		if restored := r.byUID[owner.UID]; restored != nil && restored.made != nil {
			owner.UID = restored.made.GetUID()
			living = append(living, owner)
		} else if !r.isToCome(owner) && !prunes(owner, p) && r.lives(ctx, owner, p.GetNamespace()) {
			living = append(living, owner)
		}
	}
	return living
}

// prunes reports whether the owner is a workload that keeps only so many such objects, and would delete one more.
func prunes(owner metav1.OwnerReference, p *piece) bool {
	kind := kindOf(p.Unstructured)
	return (kind == "Pod" || kind == "Job.batch") && ptr.Deref(owner.Controller, false) &&
		(owner.APIVersion == "apps/v1" || owner.APIVersion == "batch/v1" || owner.APIVersion == "v1" && owner.Kind == "ReplicationController")
}

// detach takes off a Pod the labels by which its living workload would adopt it again.
func (r *restorer) detach(ctx context.Context, p *piece, object *unstructured.Unstructured) {
	owner := metav1.GetControllerOf(p)
	if owner == nil || !prunes(*owner, p) || r.byUID[owner.UID] != nil {
		return
	}
	workload, err := r.get(ctx, *owner, p.GetNamespace())
	if err != nil {
		return
	}
	selector, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "selector", "matchLabels")
	if owner.Kind == "ReplicationController" {
		selector, _, _ = unstructured.NestedStringMap(workload.Object, "spec", "selector")
	}
	for label := range selector {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", label)
	}
	p.note("it is detached from the %s, which would delete it again", owner.Kind)
}

// isRevisionOfAnother is for a ReplicaSet whose Deployment's name may be in use. The Deployment that has it would adopt
// the old revision, and drop one of its own for it.
func (r *restorer) isRevisionOfAnother(ctx context.Context, object *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOf(object)
	if owner == nil || owner.Kind != "Deployment" || kindOf(object) != "ReplicaSet.apps" {
		return false
	}
	_, err := r.get(ctx, *owner, object.GetNamespace())
	return !apierrors.IsNotFound(err)
}

// get reads whatever has the owner's name now.
func (r *restorer) get(ctx context.Context, owner metav1.OwnerReference, namespace string) (*unstructured.Unstructured, error) {
	client, _, err := r.clientFor(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), namespace)
	if err != nil {
		return nil, err
	}
	return client.Get(ctx, owner.Name, metav1.GetOptions{})
}

// lives asks again for an owner that it has found, since that may go during a long restore.
func (r *restorer) lives(ctx context.Context, owner metav1.OwnerReference, namespace string) bool {
	if r.gone[owner.UID] {
		return false
	}
	current, err := r.get(ctx, owner, namespace)
	r.gone[owner.UID] = err != nil || current.GetUID() != owner.UID || current.GetDeletionTimestamp() != nil
	return !r.gone[owner.UID]
}

// restoreOwners adds those that were made after the object.
func (r *restorer) restoreOwners(ctx context.Context, p *piece) {
	if len(p.made.GetOwnerReferences()) == len(p.GetOwnerReferences()) {
		return
	}
	owners := r.livingOwners(ctx, p)
	for _, owner := range p.GetOwnerReferences() {
		if !slices.ContainsFunc(owners, func(kept metav1.OwnerReference) bool { return kept.Kind == owner.Kind && kept.Name == owner.Name }) {
			p.note("it is without its owner, the %s %s", owner.Kind, owner.Name)
		}
	}
	if !equality.Semantic.DeepEqual(owners, p.made.GetOwnerReferences()) {
		p.amend(ctx, "its owners", map[string]any{"metadata": map[string]any{"ownerReferences": owners}})
	}
}

// restoreManagers gives each field back to whoever had set it, so that their next apply meets no conflict. The API server
// takes that only from a request that changes nothing else.
func restoreManagers(ctx context.Context, p *piece, byUID map[types.UID]*piece) {
	managers, _ := json.Marshal(p.GetManagedFields()) // they were read from JSON
	if len(p.GetManagedFields()) == 0 {
		managers = []byte("[{}]") // an empty list would mean no change
	}
	for _, owner := range p.GetOwnerReferences() {
		if restored := byUID[owner.UID]; restored != nil && restored.made != nil && owner.UID != "" {
			managers = bytes.ReplaceAll(managers, []byte(owner.UID), []byte(restored.made.GetUID()))
		}
	}
	p.amend(ctx, "its field managers", map[string]any{"metadata": map[string]any{"managedFields": json.RawMessage(managers)}})
}
