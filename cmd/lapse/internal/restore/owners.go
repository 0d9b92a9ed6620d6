package restore

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// livingOwners leaves out each that is not known to exist, as the garbage collector would delete the object for it.
func (r *restorer) livingOwners(ctx context.Context, p *piece) (living []metav1.OwnerReference) {
	for _, owner := range p.GetOwnerReferences() {
		if restored := r.byUID[owner.UID]; restored != nil && restored.made != nil {
			owner.UID = restored.made.GetUID()
			living = append(living, owner)
		} else if !r.isToCome(owner) && r.lives(ctx, owner, p.GetNamespace()) {
			living = append(living, owner)
		}
	}
	return living
}

// lives asks again for an owner that it has found, since that may go during a long restore.
func (r *restorer) lives(ctx context.Context, owner metav1.OwnerReference, namespace string) bool {
	client, _, err := r.clientFor(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), namespace)
	if err != nil || r.gone[owner.UID] {
		return false
	}
	current, err := client.Get(ctx, owner.Name, metav1.GetOptions{})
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
