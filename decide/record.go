package decide

import (
	"strings"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide/helm"
)

// Key names an object. A re-created object has the same Key and another UID.
type Key struct {
	Resource *Resource
	Path     string // "namespace/name", or the name of a cluster-scoped object
}

// KeyOf returns that of an object.
func KeyOf(resource *Resource, meta *metav1.ObjectMeta) Key {
	return Key{resource, strings.TrimPrefix(meta.Namespace+"/"+meta.Name, "/")}
}

// Namespace is empty for a cluster-scoped object.
func (k Key) Namespace() string {
	return k.Path[:max(strings.IndexByte(k.Path, '/'), 0)]
}

// Name returns the object's name.
func (k Key) Name() string { return k.Path[strings.IndexByte(k.Path, '/')+1:] }

func (k Key) String() string { return k.Resource.String() + " " + k.Path }

// Record is all that lapse remembers of one version of one object. It is immutable.
// There is one for every tracked object, so each byte counts.
type Record struct {
	packed  string // path, UID, owner tag and resourceVersion in one allocation
	pathEnd uint32
	created uint32 // the lower half of its Unix seconds
	traits  unique.Handle[traits]
	extras  *extras // nil for most objects
	results *result // nil unless policies have evaluated the object
}

// traits is what many objects have in common, and is stored once for all of them.
type traits struct {
	resource     *Resource
	layout       layout
	createdUpper int32
	ttlText      string
	ttl          ttl
	inherited    bool
	protection   protection
	foreignOwner string                     // the kind of an owner that --protect-owners names
	propagation  metav1.DeletionPropagation // empty unless the object names one
	finalizer    metav1.DeletionPropagation // likewise, by a finalizer
	helmRecord   bool
	helmMember   bool       // by its own account
	revision     bool       // it is a helmRecord of a release that lapse can expire
	phase        helm.Phase // of a release
	// mayBeCopy is set for a Pod or a claim whose creator wrote its TTL. controller is then its own, if it has one.
	mayBeCopy  bool
	controller struct{ apiVersion, kind, name, uid string }
	// These say which metadata could not be read, and the cure.
	unreadable, unreadableRenewal string
}

// extras is what few objects have.
type extras struct {
	renewed    time.Time
	changed    time.Time // of a change that made a duration overdue
	capped     bool      // a policy's cap has cut that duration short
	graceEnd   time.Time // the label's deadline, counted from that
	lookedUp   time.Time // when the oldest lookup began on which a deadline rests
	lockedAt   time.Time // of a release
	deletion   time.Time
	terms      terms
	finalizers []string
	owners     []metav1.OwnerReference
	bindings   []Binding
}

func (r *Record) rare() extras {
	if r.extras == nil {
		return extras{}
	}
	return *r.extras
}

// Key returns the object's key, which shares the record's memory.
func (r *Record) Key() Key { return Key{r.resource(), r.packed[:r.pathEnd]} }

func (r *Record) resource() *Resource { return r.traits.Value().resource }

// UID returns the object's UID.
func (r *Record) UID() types.UID { return r.traits.Value().layout.uid(r.packed[r.pathEnd:]) }

// Version returns the resourceVersion that the record was read from.
func (r *Record) Version() string { return r.traits.Value().layout.version(r.packed[r.pathEnd:]) }

// OwnerTag is the same for the objects of one controller or, without one, first owner. It is empty if there is no owner.
func (r *Record) OwnerTag() string { return r.traits.Value().layout.tag(r.packed[r.pathEnd:]) }

// Sharing returns a record that uses the memory of another, which may be nil, for what both have alike.
func (r *Record) Sharing(other *Record) *Record {
	if other == nil || other.packed != r.packed {
		return r
	}
	shared := *r
	shared.packed = other.packed
	return &shared
}

// TTL returns the value of the TTL label as it was written.
func (r *Record) TTL() string { return r.traits.Value().ttlText }

// HasTTL reports whether the object has the TTL label, valid or not.
func (r *Record) HasTTL() bool { return r.traits.Value().ttl.kind != ttlAbsent }

// Eligible reports whether the TTL label gives the object a deadline. Eligible does not mean safe.
func (r *Record) Eligible() bool { return applyLabel(r).Reason == NotYetDue }

// Invalid reports whether the object's own TTL label is refused.
func (r *Record) Invalid() bool { return applyLabel(r).Reason == InvalidTTL }

// Owners returns the owner references of a protected object or a Namespace. Other records do not keep theirs.
func (r *Record) Owners() []metav1.OwnerReference { return r.rare().owners }

// Bindings returns those that a protected object's metadata shows.
func (r *Record) Bindings() []Binding { return r.rare().bindings }

// Finalizer returns the propagation that the object's finalizers ask for, if they do.
func (r *Record) Finalizer() metav1.DeletionPropagation { return r.traits.Value().finalizer }

// MayBeCopy reports whether a workload may have handed its TTL down to the object, and gives its controller or nil.
func (r *Record) MayBeCopy() (controller *metav1.OwnerReference, may bool) {
	traits := r.traits.Value()
	if own := traits.controller; own.name != "" {
		controller = &metav1.OwnerReference{APIVersion: own.apiVersion, Kind: own.kind, Name: own.name, UID: types.UID(own.uid)}
	}
	return controller, traits.mayBeCopy && !r.FromPolicies()
}

// NeedsInspection reports whether a verdict on the object rests on reads that are made for it alone.
func (r *Record) NeedsInspection() bool {
	return !r.resource().Namespaced || r.resource().IsClaims() || r.resource().IsReleases() || r.traits.Value().controller.name != ""
}

// IsHelmRecord reports whether the object is where Helm keeps a revision of a release.
func (r *Record) IsHelmRecord() bool { return r.traits.Value().helmRecord }

// Deletion returns the deletionTimestamp, zero if there is none, and the finalizers that hold the object since.
func (r *Record) Deletion() (time.Time, []string) { return r.rare().deletion, r.rare().finalizers }

// Created returns the object's creationTimestamp.
func (r *Record) Created() time.Time {
	return time.Unix(int64(r.traits.Value().createdUpper)<<32|int64(r.created), 0)
}

// labelDeadline is the time that the TTL label names, or zero.
func (r *Record) labelDeadline() time.Time {
	switch ttl := r.traits.Value().ttl; ttl.kind {
	case ttlInstant:
		return time.UnixMilli(ttl.value)
	case ttlDuration:
		return Latest(r.Created(), r.rare().renewed).Add(time.Duration(ttl.value))
	default:
		return time.Time{}
	}
}
