package preview

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
)

// Member is an object that a release's manifest names, or that another goes with.
type Member struct {
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Detail says why it is left behind, if it is.
	Detail string `json:"detail,omitempty"`
}

func (m Member) String() string { return path.Join(m.Resource, m.Name) }

// ID returns that of the object.
func (m Member) ID() decide.ObjectID {
	return decide.ObjectID{Resource: schema.ParseGroupResource(m.Resource), Namespace: m.Namespace, Name: m.Name}
}

// isWithin reports whether a tenant of the namespace may hear of the object. It is true for none.
func (m *Member) isWithin(namespace string) bool {
	return m == nil || m.Namespace == namespace || m.ID() == decide.NamespaceID(namespace)
}

func memberOf(id decide.ObjectID, detail string) Member {
	return Member{id.Resource.String(), id.Namespace, id.Name, detail}
}

// addMembers takes a release that may be nil. Without all, it leaves out what Helm itself would leave behind.
func (v *Verdict) addMembers(release *decide.Release, all bool) {
	if release == nil {
		return
	}
	v.Members, v.LeftBehind = nil, nil
	for _, member := range release.Members {
		v.Members = append(v.Members, memberOf(member.Key.ID(), ""))
	}
	for _, left := range release.Left {
		if all || left.Reason == decide.ProtectedResource {
			v.LeftBehind = append(v.LeftBehind, memberOf(left.ObjectID, left.Detail))
		}
	}
}

// noteReach is for a release that has been read, or nil. The survey of one namespace lacks the protections in others.
func (p *Preview) noteReach(key decide.Key, release *decide.Release) {
	if p.config.Namespace != "" && p.config.Live == nil && release != nil && slices.ContainsFunc(release.Members, func(member decide.Part) bool { return member.Key.Namespace() != key.Namespace() }) {
		p.note(`%s has members outside its namespace, which a protection elsewhere may keep: see "lapse plan -A"`, key)
	}
}

// cureOfRelease is empty for a guard that concerns a release as it would any object.
func cureOfRelease(guard GuardFinding, release string) string {
	switch ofPart := strings.HasPrefix(guard.Detail, "its member ") || strings.HasPrefix(guard.Detail, "its record "); {
	case guard.Guard == decide.DeleteHooks:
		return fmt.Sprintf(`"helm upgrade --labels %s=true" lets it go without its hooks, and "helm uninstall" runs them`, helm.SkipHooksKey)
	case guard.Guard == decide.Protected && strings.HasPrefix(guard.Detail, "its record "):
		return fmt.Sprintf(`"lapse unprotect %s" takes the protection off all its records`, release)
	case ofPart && guard.Guard != decide.Unknown:
		return `it is released once no guard keeps one of its members, and "helm uninstall" heeds none`
	case guard.Guard == decide.ForeignOwner && !strings.Contains(guard.Detail, "--protect-owners"):
		return "it goes when the tool that manages it removes it"
	default:
		return ""
	}
}
