package decide

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Guards holds a site's safety settings. The zero value still honours the protection label and the system namespaces.
type Guards struct {
	Selectors    []labels.Selector // protect as the protection label does
	Namespaces   []string          // beside the system namespaces
	Resources    ResourceNames
	Owners       ResourceNames
	RelabelGrace time.Duration
}

// Veto is a guard's refusal, with the fields of a Verdict. The zero Veto lets the object pass.
type Veto struct {
	Reason Reason
	Detail string
	Brief  bool
}

// ownVetoes applies the guards that read nothing but the record, until yield returns false.
func (g *Guards) ownVetoes(record *Record, yield func(Veto) bool) {
	traits, key := record.traits.Value(), record.Key()
	namespace := key.Namespace()
	if key.Resource.IsNamespaces() {
		namespace = key.Name()
	}
	veto := func(reason Reason, detail string) (last bool) { return !yield(Veto{Reason: reason, Detail: detail}) }
	_ = !record.rare().deletion.IsZero() && veto(Terminating, "it is already being deleted") ||
		traits.protection != unprotected && veto(Protected, "it "+traits.protection.describe()) ||
		(g.protectsNamespace(namespace) || key.Resource.IsNamespaces() && namespace == metav1.NamespaceDefault) &&
			veto(ProtectedNamespace, fmt.Sprintf("the namespace %q is protected", namespace)) ||
		g.Resources.Include(key.Resource) && veto(ProtectedResource, fmt.Sprintf("--protect-resources includes %s", key.Resource)) ||
		traits.foreignOwner != "" && veto(ForeignOwner, fmt.Sprintf("it has an owner of kind %q, which --protect-owners includes", traits.foreignOwner)) ||
		traits.unreadable != "" && veto(Unknown, traits.unreadable)
}

func (g *Guards) protectsNamespace(name string) bool {
	return name == metav1.NamespaceSystem || name == metav1.NamespacePublic || name == "kube-node-lease" ||
		name != "" && slices.Contains(g.Namespaces, name)
}

func (p protection) describe() string {
	switch p {
	case byNever:
		return "has a TTL of never"
	case byAnnotation:
		return "has the annotation " + ProtectLabel
	case bySelector:
		return "matches --protect-selector"
	default:
		return "has the label " + ProtectLabel
	}
}
