package edit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// namespaceReader returns the metadata of a Namespace, or nil if that cannot be read.
type namespaceReader func(name string) *metav1.ObjectMeta

// checkSeen refuses a protection that the controller could not see, on an object that it could delete along with
// another. The chart's admission policy check-protections has the same rules.
func checkSeen(controller *preview.Controller, resource schema.GroupResource, object *unstructured.Unstructured, read namespaceReader) error {
	listedIn := object.GetNamespace()
	if len(controller.Scope.Namespaces) == 0 {
		listedIn = "" // a Role there counts only for as long as a policy needs it
	}
	if controller.Granted == nil || resource == namespaceResource().GroupResource() || object.GetDeletionTimestamp() != nil ||
		may(controller, decide.List, resource.String(), listedIn) {
		return nil
	}
	home, cause := cascadeInto(resource, object)
	if controller.Guards.ProtectsNamespace(home) || !controller.Scope.HasNamespace(home) || !deletesSomething(controller, home) {
		return nil
	}
	own := &metav1.ObjectMeta{}
	if object.GetNamespace() != "" {
		own = cmp.Or(read(home), own)
	}
	namespace := controller.Guards.Namespace(namespaceResource(), own)
	if namespace.CoversContents() && namespace.ProtectedUntil().IsZero() {
		return nil
	}
	if cause == "" && object.GetNamespace() != "" && deletesNamespace(controller, home, namespace) {
		cause = "its Namespace"
	} else if cause == "" {
		return nil
	}
	return fmt.Errorf("lapse has no right to list %s, so it would not see this protection, and could delete the object along with %s: "+
		"grant lapse list and watch on %[1]s, with a ClusterRole labelled %[3]s=true or the chart's presets.readEverything", resource, cause, decide.AggregationLabel)
}

// cascadeInto names what the object goes along with, other than its Namespace, and the namespace where that is.
func cascadeInto(resource schema.GroupResource, object *unstructured.Unstructured) (namespace, cause string) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(object.Object, path...)
		return value
	}
	namespace = object.GetNamespace()
	switch name := resource.String(); {
	case name == "persistentvolumes" && text("spec", "persistentVolumeReclaimPolicy") != string(corev1.PersistentVolumeReclaimRetain):
		return text("spec", "claimRef", "namespace"), "its claim"
	case name == "volumesnapshotcontents.snapshot.storage.k8s.io" && text("spec", "deletionPolicy") != "Retain":
		return text("spec", "volumeSnapshotRef", "namespace"), "its snapshot"
	case name == "ipaddresses.networking.k8s.io":
		return text("spec", "parentRef", "namespace"), "its Service"
	case name == "endpoints":
		return namespace, "its Service"
	case name == "secrets" && text("type") == string(corev1.SecretTypeServiceAccountToken):
		return namespace, "its ServiceAccount"
	}
	for _, owner := range object.GetOwnerReferences() {
		if cause = "its owner"; owner.Kind == "Namespace" {
			namespace = cmp.Or(namespace, owner.Name)
		}
	}
	return namespace, cause
}

func may(controller *preview.Controller, verb decide.Verbs, resource, namespace string) bool {
	return controller.Granted.Verbs(resource, namespace).Has(verb)
}

// deletesSomething counts any right to delete, since a chain of owners can end in any resource.
func deletesSomething(controller *preview.Controller, namespace string) bool {
	for _, where := range []string{"", namespace} {
		for resource := range controller.Granted[where] {
			if may(controller, decide.Delete, resource, where) {
				return true
			}
		}
	}
	return false
}

func namespaceResource() *decide.Resource {
	return &decide.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("namespaces"), Kind: "Namespace", Aliases: []string{"namespace", "ns"}}
}

func deletesNamespace(controller *preview.Controller, name string, namespace *decide.Namespace) bool {
	resource := namespace.Key().Resource
	if name == metav1.NamespaceDefault || namespace.Protected() && namespace.ProtectedUntil().IsZero() {
		return false
	}
	return (may(controller, decide.Delete, resource.String(), "") || may(controller, decide.Delete, resource.String()+"/"+name, "")) &&
		controller.Scope.HasResource(resource) && !controller.Guards.Resources.Include(resource) ||
		may(controller, decide.Delete, "projects.project.openshift.io", "") ||
		slices.ContainsFunc(namespace.Owners(), func(owner metav1.OwnerReference) bool {
			plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
			return may(controller, decide.Delete, plural.GroupResource().String(), "")
		})
}

// requireSeen is checkSeen for an object that a command is about to protect. If the controller's rights are not
// known, it refuses nothing. Under a dry run, which deletes nothing, it leaves a note.
func (e *Editor) requireSeen(ctx context.Context, t Target) error {
	controller, err := e.config.Advisor.Controller(ctx)
	if err != nil {
		controller = &preview.Controller{}
	}
	err = checkSeen(controller, t.stored, t.Unstructured, func(name string) *metav1.ObjectMeta {
		client, err := coreclient.NewForConfig(e.config.REST)
		if err != nil {
			return nil
		}
		namespace, err := client.Namespaces().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil
		}
		return &namespace.ObjectMeta
	})
	if err != nil && controller.DryRun {
		e.notes = append(e.notes, "once its dry run ends, "+err.Error())
		return nil
	}
	return err
}
