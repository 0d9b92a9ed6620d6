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

// veto is a guard's refusal. The zero veto lets the object pass.
type veto struct {
	reason Reason
	detail string
	brief  bool
}

// ownVeto applies the guards that read nothing but the record.
func (g *Guards) ownVeto(record *Record) veto {
	traits, key := record.traits.Value(), record.Key()
	namespace := key.Namespace()
	if key.Resource.IsNamespaces() {
		namespace = key.Name()
	}
	switch {
	case !record.rare().deletion.IsZero():
		return veto{reason: Terminating, detail: "it is already being deleted"}
	case traits.protection != unprotected:
		return veto{reason: Protected, detail: "it " + traits.protection.describe()}
	case g.protectsNamespace(namespace) || key.Resource.IsNamespaces() && namespace == metav1.NamespaceDefault:
		return veto{reason: ProtectedNamespace, detail: fmt.Sprintf("the namespace %q is protected", namespace)}
	case g.Resources.Include(key.Resource):
		return veto{reason: ProtectedResource, detail: fmt.Sprintf("--protect-resources includes %s", key.Resource)}
	case traits.foreignOwner != "":
		return veto{reason: ForeignOwner, detail: fmt.Sprintf("it has an owner of kind %q, which --protect-owners includes", traits.foreignOwner)}
	case traits.unreadable != "":
		return veto{reason: Unknown, detail: traits.unreadable}
	default:
		return veto{}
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
