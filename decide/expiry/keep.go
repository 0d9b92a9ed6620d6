package expiry

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide/helm"
)

// The keys by which deploy tools are told never to delete an object.
const (
	argoSyncOptions = "argocd.argoproj.io/sync-options"
	fluxPrune       = "kustomize.toolkit.fluxcd.io/prune"
)

// keepMark describes the object's label or annotation that tells a deploy tool to keep it. It is empty if there is none.
func keepMark(object *metav1.ObjectMeta) string {
	is := func(value, want string) bool { return strings.EqualFold(strings.TrimSpace(value), want) }
	switch {
	case is(object.Annotations[helm.ResourcePolicyKey], "keep"):
		return "Helm's " + helm.ResourcePolicyKey + ": keep"
	case is(object.Annotations[fluxPrune], "disabled"), is(object.Labels[fluxPrune], "disabled"):
		return "Flux's " + fluxPrune + ": disabled"
	}
	for option := range strings.SplitSeq(object.Annotations[argoSyncOptions], ",") {
		// With confirm, Argo CD deletes only once a person has agreed.
		for _, keeps := range []string{"Delete=false", "Prune=false", "Delete=confirm", "Prune=confirm"} {
			if is(option, keeps) {
				return fmt.Sprintf("Argo CD's %s: %s", argoSyncOptions, keeps)
			}
		}
	}
	return ""
}
