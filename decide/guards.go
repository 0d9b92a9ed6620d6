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

// ownVeto applies the guards that read nothing but the record.
func (g *Guards) ownVeto(record *Record) Veto {
	traits, key := record.traits.Value(), record.Key()
	namespace := key.Namespace()
	if key.Resource.IsNamespaces() {
		namespace = key.Name()
	}
	switch {
	case !record.rare().deletion.IsZero():
		return Veto{Reason: Terminating, Detail: "it is already being deleted"}
	case traits.protection != unprotected:
		return Veto{Reason: Protected, Detail: "it " + traits.protection.describe()}
	case g.protectsNamespace(namespace) || key.Resource.IsNamespaces() && namespace == metav1.NamespaceDefault:
		return Veto{Reason: ProtectedNamespace, Detail: fmt.Sprintf("the namespace %q is protected", namespace)}
	case g.Resources.Include(key.Resource):
		return Veto{Reason: ProtectedResource, Detail: fmt.Sprintf("--protect-resources includes %s", key.Resource)}
	case traits.foreignOwner != "":
		return Veto{Reason: ForeignOwner, Detail: fmt.Sprintf("it has an owner of kind %q, which --protect-owners includes", traits.foreignOwner)}
	case traits.unreadable != "":
		return Veto{Reason: Unknown, Detail: traits.unreadable}
	default:
		return Veto{}
	}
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
