package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide/helm"
)

// maxAncestors bounds the owners that are followed from one object.
const maxAncestors = 64

// Ties is what an object's metadata says of the others that would take it along.
type Ties struct {
	ID  ObjectID
	UID types.UID

	owners    []metav1.OwnerReference
	bindings  []Binding
	release   ObjectID // zero if it belongs to none
	finalizer metav1.DeletionPropagation
}

// TiesOf keeps nothing of the metadata itself.
func TiesOf(resource *Resource, meta *metav1.ObjectMeta) *Ties {
	ties := &Ties{
		ID: KeyOf(resource, meta).ID(), UID: meta.UID,
		owners: slices.Clone(meta.OwnerReferences), bindings: Bindings(resource, meta, nil), finalizer: FinalizerPropagation(meta),
	}
	release := helm.Owner(meta)
	if _, kept := meta.Annotations[helm.ResourcePolicyKey]; kept {
		release.Name = ""
	}
	if revision, is := helm.RevisionOf(meta); is && resource.IsSecrets() {
		release = types.NamespacedName{Namespace: meta.Namespace, Name: revision.Release}
	}
	if resource.IsReleases() {
		ties.owners, ties.bindings = nil, nil // they are those of one record
	} else if release.Name != "" && release.Namespace != "" {
		ties.release = ObjectID{ReleasesIn(resource).GroupResource(), release.Namespace, release.Name}
	}
	return ties
}

// Bare reports whether nothing but its Namespace could take the object along.
func (t *Ties) Bare() bool { return len(t.owners)+len(t.bindings) == 0 && t.release == ObjectID{} }

// Ties returns those that the record shows, and reports whether the object has no others.
func (r *Record) Ties() (_ *Ties, complete bool) {
	key := r.Key()
	bound := key.Resource.IsSecrets() || key.Resource.is("", "endpoints")
	return &Ties{ID: key.ID(), UID: r.UID()}, key.Resource.IsReleases() || r.OwnerTag() == "" && !r.traits.Value().helmMember && !bound
}

// ErrStays is Kin's answer for an owner that lapse can neither read nor delete. What owns that is beyond its sight.
var ErrStays = errors.New("the owner stays")

// Kin tells Endings of other objects.
type Kin interface {
	// Forecast is Decider.Forecast for the object's own rules. It is the zero Verdict if it has none.
	Forecast(ObjectID) (Verdict, error)
	// Ties returns nil for an object that does not exist.
	Ties(ObjectID) (*Ties, error)
	// Resolve returns nil for a kind that is not served.
	Resolve(schema.GroupVersionKind) *Resource
}

// Ending is how an object will really go, if nothing changes.
type Ending struct {
	// Verdict is that of the object itself or, if Along is set, of the one whose deletion takes it along.
	Verdict
	Along bool
	// Doubt, unless nil, says what could not be read, so that the object may go sooner.
	Doubt error

	orphans, foreground bool // what its own going does to its dependents
}

// Endings follows objects up to their owners, releases and Namespaces. It remembers what it has found of those, and
// is not safe for concurrent use.
type Endings struct {
	kin   Kin
	now   time.Time
	known map[ObjectID]ancestor
	left  int // of maxAncestors
}

type ancestor struct {
	uid    types.UID // empty if it does not exist, or cannot be read
	unread bool
	Ending
}

// NewEndings returns one that has found nothing yet.
func NewEndings(kin Kin, now time.Time) *Endings {
	return &Endings{kin: kin, now: now, known: map[ObjectID]ancestor{}}
}

// Of takes the object's own forecast.
func (e *Endings) Of(ties *Ties, own Verdict) Ending {
	if e.left = maxAncestors; own.Reason == Terminating {
		return Ending{Verdict: own}
	}
	return e.of(ties, own)
}

func (e *Endings) of(ties *Ties, own Verdict) Ending {
	first := Ending{Verdict: own, orphans: own.Propagation == metav1.DeletePropagationOrphan, foreground: own.Propagation == metav1.DeletePropagationForeground}
	consider := func(other Ending) {
		doubt := cmp.Or(first.Doubt, other.Doubt)
		if other.Deletes() && (!first.Deletes() || e.time(other).Before(e.time(first))) {
			// A deletion in the foreground overrides the finalizer of a dependent.
			first, first.Along = other, true
			first.orphans = !other.foreground && ties.finalizer == metav1.DeletePropagationOrphan
		}
		first.Doubt = doubt
	}
	if ties.release != (ObjectID{}) {
		consider(e.withRelease(ties))
	}
	consider(e.withOwners(ties))
	for _, binding := range ties.bindings {
		if found := e.ancestor(binding.ObjectID); binding.UID == "" || binding.UID == found.uid {
			consider(found.Ending)
		}
	}
	if ties.ID.Namespace != "" {
		consider(e.ancestor(NamespaceID(ties.ID.Namespace)).Ending)
	}
	return first
}

func (e *Endings) time(ending Ending) time.Time { return Latest(ending.Deadline, e.now) }

func (e *Endings) withRelease(ties *Ties) Ending {
	found := e.ancestor(ties.release).Ending
	isPart := func(part Part) bool { return part.Key.ID() == ties.ID }
	if found.Along || found.Release != nil && !slices.ContainsFunc(found.Release.Members, isPart) && !slices.ContainsFunc(found.Release.Records, isPart) {
		return Ending{Doubt: found.Doubt} // records that go with their Namespace take no member along
	}
	return found
}

// withOwners goes by the garbage collector: the object goes when its last owner does, unless that orphans it.
func (e *Endings) withOwners(ties *Ties) (last Ending) {
	for _, owner := range ties.owners {
		resource := e.kin.Resolve(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
		if resource == nil || resource.Namespaced && ties.ID.Namespace == "" {
			return Ending{} // the garbage collector gives up on it too
		}
		id := ObjectID{Resource: resource.GroupResource(), Name: owner.Name}
		if resource.Namespaced {
			id.Namespace = ties.ID.Namespace
		}
		switch found := e.ancestor(id); {
		case found.uid != owner.UID && !found.unread: // it is gone already
		case !found.Deletes():
			return Ending{Doubt: found.Doubt}
		case !last.Deletes() || e.time(found.Ending).After(e.time(last)):
			found.Doubt = cmp.Or(last.Doubt, found.Doubt)
			last = found.Ending
		}
	}
	if last.orphans {
		return Ending{Doubt: last.Doubt}
	}
	return last
}

func (e *Endings) ancestor(id ObjectID) ancestor {
	if found, known := e.known[id]; known {
		return found
	} else if e.left--; e.left < 0 {
		return ancestor{unread: true, Ending: Ending{Doubt: fmt.Errorf("it has more than %d owners above it", maxAncestors)}}
	}
	var found ancestor
	ties, err := e.kin.Ties(id)
	if ties != nil {
		found.uid = ties.UID
		e.known[id] = found // an object that owns itself, by any way, stays for that
		var own Verdict
		if own, err = e.kin.Forecast(id); err == nil {
			found.Ending = e.of(ties, own)
		}
	}
	if found.unread = err != nil; err != nil && !errors.Is(err, ErrStays) {
		found.Doubt = fmt.Errorf("it may go with %s, which cannot be read: %w", id, err)
	}
	e.known[id] = found
	return found
}

// With completes a sentence about an object that goes along with the one that is named.
func With(root, object ObjectID) string {
	switch {
	case root == NamespaceID(object.Namespace):
		return "with its Namespace"
	case root.Name == "":
		return "with an object outside its namespace"
	case root.Resource == ReleasesIn(nil).GroupResource():
		return "with its release " + root.Name
	default:
		return fmt.Sprintf("with its owner %s/%s", root.Resource, root.Name)
	}
}
