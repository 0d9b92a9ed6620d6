package restore

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// prepareClaim leaves a claim the name of its volume, or it would bind to any that is free, with another's data. Only
// a claim whose volume was provisioned for it, and is known to be gone, is given a new one.
func (r *restorer) prepareClaim(ctx context.Context, claim *unstructured.Unstructured) (note string) {
	name, _, _ := unstructured.NestedString(claim.Object, "spec", "volumeName")
	annotations := claim.GetAnnotations()
	provisioned := annotations["volume.kubernetes.io/storage-provisioner"]+annotations["volume.beta.kubernetes.io/storage-provisioner"] != ""
	dropAnnotations(claim, "pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner")
	if name == "" {
		return ""
	}
	if !has(claim, "spec", "storageClassName") && annotations[corev1.BetaStorageClassAnnotation] == "" {
		_ = unstructured.SetNestedField(claim.Object, "", "spec", "storageClassName") // or it would get the default class, which its volume has not
	}
	free := fmt.Sprintf(`kubectl patch pv %s -p '{"spec":{"claimRef":{"uid":null}}}'`, name)
	const startOver = "create the claim again without spec.volumeName"
	volume, err := r.Client.Resource(corev1.SchemeGroupVersion.WithResource("persistentvolumes")).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Sprintf("it names its volume %s, which cannot be read: if that is Released, free it with %s; if it is gone, %s", name, free, startOver)
	}
	switch gone := err != nil || isGoing(volume); {
	case gone && provisioned:
		unstructured.RemoveNestedField(claim.Object, "spec", "volumeName")
		return fmt.Sprintf("its volume %s is gone, so it gets a new one, with none of the data", name)
	case gone:
		return fmt.Sprintf("it names its volume %s, which is gone: create that again, or %s", name, startOver)
	}
	holder := func(field string) string { return text(volume, "spec", "claimRef", field) }
	switch {
	case holder("name") != "" && (holder("name") != claim.GetName() || holder("namespace") != claim.GetNamespace()):
		return fmt.Sprintf("it names its volume %s, which the claim %s/%s has taken since", name, holder("namespace"), holder("name"))
	case holder("uid") != "":
		return fmt.Sprintf("it names its volume %s, and waits until you free that: %s", name, free)
	default:
		return "it binds to its volume " + name + " again"
	}
}

func isGoing(volume *unstructured.Unstructured) bool {
	return volume.GetDeletionTimestamp() != nil || text(volume, "status", "phase") == string(corev1.VolumeReleased) &&
		text(volume, "spec", "persistentVolumeReclaimPolicy") == string(corev1.PersistentVolumeReclaimDelete)
}

// prepareVolume keeps a volume for the claim of the same name. With the old claim's UID it would count as released, and
// the reclaim policy Delete would destroy its data.
func prepareVolume(volume *unstructured.Unstructured) {
	for _, name := range []string{"uid", "resourceVersion"} {
		unstructured.RemoveNestedField(volume.Object, "spec", "claimRef", name)
	}
}
