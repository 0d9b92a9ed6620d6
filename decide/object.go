package decide

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is one version of an object while policies evaluate it. Nothing keeps it afterwards.
type Object struct {
	Resource *Resource
	Meta     *metav1.ObjectMeta
	// Body has at least the Parts of each rule. It is nil unless one of them reads more than metadata.
	Body map[string]any
	// Namespace is nil for a cluster-scoped object, and if the Namespace has not been seen.
	Namespace *metav1.ObjectMeta
	Now       time.Time
	// Source answers lookups. It is nil unless the rule scans.
	Source Source
	// Checkpoint, unless nil, is called about every millisecond of an evaluation, with the bytes that it has taken, and
	// with -1 between two rules. It may wait. Its error ends the evaluation, whose outcome then means nothing.
	Checkpoint func(bytes int) error
	// KyvernoRun, unless nil, has a cleanup policy read the object with those of Kyverno's flaws that delete less.
	// The objects of a run share it. It is for comparisons, never for a verdict.
	KyvernoRun map[string]any

	lookedUp                  time.Time // when the oldest lookup began
	content, namespaceContent map[string]any
}

// Content returns the object as expressions see it: the body if there is one, and else its type and metadata.
func (o *Object) Content() map[string]any {
	if o.Body != nil {
		return o.Body
	}
	if o.content == nil {
		o.content = contentOf(o.Resource.GroupVersion().String(), o.Resource.Kind, o.Meta)
	}
	return o.content
}

// NamespaceContent is Content for the Namespace, which must not be nil.
func (o *Object) NamespaceContent() map[string]any {
	if o.namespaceContent == nil {
		o.namespaceContent = contentOf("v1", "Namespace", o.Namespace)
	}
	return o.namespaceContent
}

// Renewed returns the time of the renewal annotation, or zero. An unreadable one is a guard's business.
func (o *Object) Renewed() time.Time {
	renewed, _ := readRenewal(o.Meta.Annotations)
	return renewed
}

func contentOf(apiVersion, kind string, meta *metav1.ObjectMeta) map[string]any {
	content := map[string]any{"apiVersion": apiVersion, "kind": kind}
	// Left out, it makes an expression fail, which keeps the object.
	if metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(meta); err == nil {
		content["metadata"] = metadata
	}
	return content
}
