package decide

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Guards holds a site's safety settings. The zero value still honours the protection label and the system namespaces.
type Guards struct {
	Selectors    []labels.Selector // protect as the protection label does
	Namespaces   []string          // beside the system namespaces
	Resources    ResourceNames
	Owners       ResourceNames
	RelabelGrace time.Duration
	// MaxProtection, unless 0, is how far ahead the end of a protection may be when lapse first sees it.
	MaxProtection time.Duration
	// CapEnd applies that, which takes a memory. Whoever has one sets it in a copy of the Guards.
	CapEnd func(object types.UID, end time.Time) time.Time
}

// Veto is a guard's refusal, with the fields of a Verdict. The zero Veto lets the object pass.
type Veto struct {
	Reason    Reason
	Detail    string
	Transient bool
	Recheck   time.Duration
	// On is what may end the veto. It is empty if only a change to the object can or, for Unknown, one to the watches.
	On Dependency
	// Until, unless zero, is the end of the protection behind it. It may have passed.
	Until time.Time
	// Dependent is the protected object of a ProtectedDependent.
	Dependent ObjectID
}

// vetoes lists refusals. A verdict names the first.
type vetoes []Veto

func (v *vetoes) add(reason Reason, detail string) {
	*v = append(*v, Veto{Reason: reason, Detail: detail})
}

// sort puts lasting reasons first, so that the reason does not flap.
func (v *vetoes) sort() {
	slices.SortStableFunc(*v, func(a, b Veto) int { return a.transience() - b.transience() })
}

// ownVetoes applies the guards that read nothing but the record. The rule may be nil.
func (g *Guards) ownVetoes(record *Record, rule *Rule) (found vetoes) {
	traits, key := record.traits.Value(), record.Key()
	namespace := key.Namespace()
	if key.Resource.DeletesNamespace() {
		namespace = key.Name()
	}
	if !record.rare().deletion.IsZero() {
		found.add(Terminating, "it is already being deleted")
	}
	if traits.protection != unprotected {
		found = append(found, record.protectedVeto("it"))
	}
	if g.ProtectsNamespace(namespace) || key.Resource.DeletesNamespace() && namespace == metav1.NamespaceDefault {
		found.add(ProtectedNamespace, fmt.Sprintf("the namespace %q is protected", namespace))
	}
	if g.Resources.Include(key.Resource) {
		found.add(ProtectedResource, fmt.Sprintf("--protect-resources includes %s", key.Resource))
	}
	if traits.foreignOwner != "" {
		found.add(ForeignOwner, fmt.Sprintf("it has an owner of kind %q, which --protect-owners includes", traits.foreignOwner))
	}
	if traits.revision {
		found.add(ForeignOwner, "it is Helm's record of a release, and goes only with that")
	} else if traits.helmRecord {
		found.add(ForeignOwner, "it is Helm's record of a release, whose objects would stay for ever without it; lapse expires only the releases that Helm stores in Secrets")
	}
	if key.Resource.IsRenewals() {
		found.add(ProtectedResource, "it holds the renewal of its Namespace, and goes only with that")
	}
	if traits.unreadable != "" || traits.unreadableRenewal != "" && !rule.outlivesRenewals() {
		found.add(Unknown, traits.problems())
	}
	return found
}

// Notes names the settings that keep all that a rule could delete of a resource, or in a namespace. namespaces are
// those that its policy names.
func (g *Guards) Notes(rule *Rule, namespaces []string) (notes []string) {
	for _, resource := range rule.Resources {
		if g.Resources.Include(resource) {
			notes = append(notes, fmt.Sprintf("it deletes no %s, as --protect-resources includes them: take them out of that flag, or of the policy", resource))
		}
	}
	for _, namespace := range namespaces {
		if g.ProtectsNamespace(namespace) {
			notes = append(notes, fmt.Sprintf("it deletes nothing in %q, which is a system namespace, lapse's own, or one of --protect-namespaces", namespace))
		}
	}
	return notes
}

// ProtectsNamespace reports whether the name alone protects a Namespace and all that is in it.
func (g *Guards) ProtectsNamespace(name string) bool {
	return name == metav1.NamespaceSystem || name == metav1.NamespacePublic || name == "kube-node-lease" ||
		name != "" && slices.Contains(g.Namespaces, name)
}
