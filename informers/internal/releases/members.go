package releases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/graph"
)

const concurrentReads = 8

var leftToFlux = decide.Veto{Reason: decide.ForeignOwner, Detail: "Flux manages it, and would install it again: give its HelmRelease the TTL instead"}

// finding is what an object of the manifest has turned out to be. The zero finding is one that does not exist.
type finding struct {
	member *decide.Part
	left   *decide.Left
	// veto, unless zero, keeps the whole release.
	veto decide.Veto
}

// take reports whether it has added a member, which it does at that place.
func (r *reading) take(found finding, place int) bool {
	switch {
	case found.veto.Reason != "":
		r.Veto = found.veto
	case found.left != nil:
		r.Left = append(r.Left, *found.left)
	case found.member != nil:
		r.Members = slices.Insert(r.Members, place, *found.member)
		return true
	}
	return false
}

func leave(key decide.Key, reason decide.Reason, detail string) finding {
	return finding{left: &decide.Left{ObjectID: key.ID(), Reason: reason, Detail: detail}}
}

func (s *Set) addMembers(ctx context.Context, release *decide.Record, into *reading) {
	var keys []decide.Key
	kept := map[decide.Key]bool{}
	for _, object := range into.contents.Objects {
		key, veto := s.locate(release, object)
		if into.Veto = veto; veto.Reason != "" {
			return
		} else if _, repeated := kept[key]; key.Resource != nil && !repeated {
			keys = append(keys, key)
		}
		kept[key] = kept[key] || object.Kept
	}
	findings := make([]finding, len(keys))
	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	for i, key := range keys {
		switch {
		case kept[key]:
			findings[i] = leave(key, decide.ForeignOwner, "which Helm would keep")
		case s.config.Guards.Resources.Include(key.Resource):
			findings[i] = leave(key, decide.ProtectedResource, "which --protect-resources includes")
		default:
			reads.Go(func() error {
				findings[i] = s.readMember(ctx, release.Key(), key)
				return nil
			})
		}
	}
	_ = reads.Wait() // what fails is in the findings
	for _, found := range findings {
		into.take(found, len(into.Members))
	}
	for i, member := range into.Members {
		if member.Record != nil {
			s.config.Relations.Revisit(ctx, member.Record)
			s.findUse(ctx, into, &into.Members[i])
		}
	}
}

// locate returns the zero Key for an object that cannot exist, and a veto if that is not known.
func (s *Set) locate(release *decide.Record, object helm.Object) (none decide.Key, _ decide.Veto) {
	current := s.config.Snapshots.Load()
	resource := current.Kinds[object.Kind]
	switch namespace := cmp.Or(object.Namespace, release.Key().Namespace()); {
	case object.ByFlux:
		return none, leftToFlux
	case len(rest.IsValidPathSegmentName(object.Name)) > 0 || resource != nil && resource.Namespaced && len(validation.IsDNS1123Label(namespace)) > 0:
		return none, decide.Veto{}
	case resource != nil && resource.Namespaced:
		return decide.Key{Resource: resource, Path: namespace + "/" + object.Name}, decide.Veto{}
	case resource != nil:
		return decide.Key{Resource: resource, Path: object.Name}, decide.Veto{}
	}
	// The kind was served when Helm made the record, so only a later look can show that it no longer is.
	made := release.Created().Add(time.Second)
	_, err := s.config.Relations.Resolve(object.Kind.WithVersion(""), made)
	if err == nil && !current.Assumed && current.TakenAt.Before(made) {
		s.config.ReviewSoon()
		err = graph.ErrLookingUp
	}
	switch {
	case errors.Is(err, graph.ErrLookingUp):
		return none, decide.Veto{Reason: decide.Unknown, Detail: "a kind in its manifest is being looked up", Transient: true, Recheck: time.Second}
	case err != nil:
		return none, decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("it may have members of the kind %.128q: %v", object.Kind, err), Recheck: failureRecheck}
	default:
		return none, decide.Veto{}
	}
}

func (s *Set) readMember(ctx context.Context, release, key decide.Key) finding {
	known := s.config.Snapshots.Load()
	verbs, member := known.Verbs(key.Area()), &decide.Part{Key: key}
	var live *metav1.ObjectMeta
	var err error
	if readable := verbs&(decide.Get|decide.List) != 0; readable {
		read, fetchErr := s.config.Sources.Metadata(key.Area()).Fetch(ctx, key.Name(), verbs)
		live, err = read.Meta, fetchErr
	}
	switch {
	case access.Gone(err, key.Name()):
		return finding{}
	case access.Denied(err) && known.Assumed:
		member.Veto = decide.Veto{Reason: decide.Unknown, Detail: "you may not read it, though lapse may"}
	case access.Denied(err) || err == nil && live == nil:
		member.Veto = forbidden(decide.Get|decide.Delete&^verbs, key)
	case err != nil:
		member.Veto = decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("it cannot be read: %.512v", err), Recheck: failureRecheck}
	default:
		if found, isMember := claim(release, key, live); !isMember {
			return found
		}
		member.Record, member.ByRole = s.config.Guards.Record(key.Resource, live), !known.LabelGrant(key.Area()).Verbs.Has(decide.Delete) && verbs.Has(decide.Delete)
		if !verbs.Has(decide.Delete) {
			member.Veto = forbidden(decide.Delete, key)
		} else if !s.config.Scope.HasMember(key) {
			member.Veto = decide.Veto{Reason: decide.Forbidden, Detail: "lapse's --namespaces or --exclude-resources leaves it out"}
		}
	}
	member.Privileged = s.privilege(ctx, release, key)
	return finding{member: member}
}

func forbidden(verbs decide.Verbs, key decide.Key) decide.Veto {
	return decide.Veto{Reason: decide.Forbidden, Detail: fmt.Sprintf("lapse cannot %s %s: grant that %s", verbs, key.Resource, decide.GrantAdvice), On: decide.OnRights}
}

// claim goes by the live object, whose ownership the writer of a record cannot forge.
func claim(release, key decide.Key, live *metav1.ObjectMeta) (_ finding, isMember bool) {
	_, kept := live.Annotations[helm.ResourcePolicyKey]
	_, byFlux := live.Labels[helm.FluxKey]
	switch owned := helm.Owner(live) == (types.NamespacedName{Namespace: release.Namespace(), Name: release.Name()}); {
	case !owned && key.Namespace() != release.Namespace(): // a forged record must not tell what exists there
		return finding{}, false
	case !owned:
		return leave(key, decide.ForeignOwner, "whose ownership metadata does not name this release"), false
	case byFlux:
		return finding{veto: leftToFlux}, false
	case adopter(live) != "":
		return finding{veto: decide.Veto{Reason: decide.ForeignOwner, Recheck: decide.ReleaseRecheck, Detail: fmt.Sprintf(
			"%s is now managed by %s, so Helm's records no longer show when the release was deployed", key, adopter(live))}}, false
	case kept:
		return leave(key, decide.ForeignOwner, "which has the annotation "+helm.ResourcePolicyKey), false
	default:
		return finding{}, live.DeletionTimestamp == nil
	}
}

// adopter names the GitOps tool that has applied the object, if one has. Those leave Helm's ownership metadata and records
// as they were, so a release that has moved to one looks abandoned.
func adopter(live *metav1.ObjectMeta) string {
	// Argo CD may track by a label that is also in common use, and then only its writes show it.
	byArgo := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "argocd-controller" || entry.Manager == "argocd-application-controller"
	}
	switch {
	case live.Annotations["argocd.argoproj.io/tracking-id"] != "" || slices.ContainsFunc(live.ManagedFields, byArgo):
		return "Argo CD"
	case live.Labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	default:
		return ""
	}
}

// findUse looks for another's workload that needs a claim.
func (s *Set) findUse(ctx context.Context, of *reading, member *decide.Part) {
	if member.Record == nil || member.Veto.Reason != "" || !member.Key.Resource.IsClaims() {
		return
	}
	member.Veto = s.config.Relations.UseBeyond(ctx, member.Record, func(uid types.UID) bool {
		return slices.ContainsFunc(of.Members, func(other decide.Part) bool { return other.Record != nil && other.Record.UID() == uid })
	})
}
