package related

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
	"github.com/kube-lapse/lapse/informers/internal/graph"
)

const (
	// An object that a finding keeps is looked at again after findingRecheck, or after failureRecheck if a read failed.
	findingRecheck = time.Minute
	failureRecheck = 5 * time.Second
	// findingLife is how long a finding outlasts its last look.
	findingLife = 10 * time.Minute
	// maxControllers is more than any chain of workloads above a Pod has.
	maxControllers = 5
)

// uses knows what workloads mean for the objects that are due: which claims they use, and which TTLs they have handed
// down. It reads when an object's time has come, so that no Pod is watched or kept for it.
type uses struct {
	reader    reader
	workloads *fresh.Cache[decide.ObjectID, workload]
	claims    *claims

	mu       sync.RWMutex
	findings map[decide.Key]finding
	purgeAt  int // the number of findings at which the old ones are dropped
}

// finding is the outcome of the last look at one object.
type finding struct {
	uid types.UID
	at  time.Time
	// inherited takes the label's rule out, and veto keeps the object under any.
	inherited, veto decide.Veto
	// past is the zero Mark unless the object's TTL has been found to be a copy.
	past decide.Mark
}

// workload is one that has been read. meta is nil if it does not exist.
type workload struct {
	meta *metav1.ObjectMeta
	err  error
}

func newUses(reader reader) *uses {
	return &uses{reader: reader, workloads: fresh.New[decide.ObjectID, workload](reader.Ageing), claims: newClaims(reader), findings: map[decide.Key]finding{}}
}

func (u *uses) found(record *decide.Record) finding {
	u.mu.RLock()
	defer u.mu.RUnlock()
	if found := u.findings[record.Key()]; found.uid == record.UID() {
		return found
	}
	return finding{}
}

func (u *uses) note(record *decide.Record, found finding) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if found == (finding{}) {
		delete(u.findings, record.Key())
		return
	}
	found.uid, found.at = record.UID(), u.reader.Clock.Now()
	if u.findings[record.Key()] = found; len(u.findings) > u.purgeAt {
		maps.DeleteFunc(u.findings, func(_ decide.Key, old finding) bool { return found.at.Sub(old.at) > findingLife })
		u.purgeAt = 2 * len(u.findings)
	}
}

func (u *uses) inspect(ctx context.Context, record *decide.Record) {
	key := record.Key()
	controller, mayBeCopy := record.MayBeCopy()
	if !mayBeCopy && !key.Resource.IsClaims() {
		return
	}
	var found finding
	before := u.found(record)
	if record.FromPolicies() {
		found.inherited, found.past = before.inherited, before.past // the label's record has the say
	}
	if key.Resource.IsClaims() {
		var maker *decide.Record
		if found.veto, maker = u.claims.inspect(ctx, record, func(claimUser) bool { return true }); mayBeCopy && maker != nil {
			found.inherited = inheritedFrom(maker)
		}
	}
	if mayBeCopy && found.inherited.Reason == "" {
		found.inherited = u.above(ctx, key.Namespace(), controller)
	}
	if mayBeCopy {
		found.past = cmp.Or(before.past, u.reader.Inheritance(record.UID()))
		u.outlast(&found, record)
	}
	if u.note(record, found); found.past != before.past && key.Resource.IsClaims() {
		u.reader.Remember()
	}
}

// outlast has a copied TTL count from when its workload went, or lost its own. A StatefulSet is often deleted only to be
// made again, and its claims are long overdue by then.
func (u *uses) outlast(found *finding, record *decide.Record) {
	now := u.reader.Clock.Now()
	switch {
	case found.inherited.Reason == decide.Inherited:
		found.past = decide.Mark{Inherited: true}
	case found.inherited.Reason == "" && found.past.Inherited:
		found.past.Changed = cmp.Or(found.past.Changed, now.UnixMilli())
		if end := time.UnixMilli(found.past.Changed).Add(u.reader.Guards.Grace(record)); end.After(now) {
			found.inherited = decide.Veto{
				Reason: decide.Inherited, Recheck: min(end.Sub(now), findingRecheck),
				Detail: "its TTL was a copy of its workload's, so it counts from the end of that, until " + end.UTC().Format(time.RFC3339),
			}
		}
	}
}

// Inheritances returns the past of the claims, by UID. A Pod can be made again, so its own is not worth storing.
func (r *Relations) Inheritances() map[types.UID]decide.Mark {
	u := r.uses
	u.mu.RLock()
	defer u.mu.RUnlock()
	marks := map[types.UID]decide.Mark{}
	for key, found := range u.findings {
		if key.Resource.IsClaims() && found.past.Inherited {
			marks[found.uid] = found.past
		}
	}
	return marks
}

// above looks for a workload with a TTL or a protection of its own, from an object's controller upwards.
func (u *uses) above(ctx context.Context, namespace string, controller *metav1.OwnerReference) decide.Veto {
	for depth := 0; controller != nil && depth < maxControllers; depth++ {
		resource, read := u.readController(ctx, namespace, controller)
		switch {
		case errors.Is(read.err, graph.ErrDenied):
			u.reader.Refused(resource, decide.Get, "a TTL that one of them hands down to its Pods counts as theirs")
			return decide.Veto{}
		case read.err != nil:
			return decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("its TTL may be a copy of its workload's: %v", read.err), Recheck: failureRecheck}
		case read.meta == nil || read.meta.UID != controller.UID:
			return decide.Veto{}
		}
		record := u.reader.Guards.Record(resource, read.meta)
		controller = metav1.GetControllerOfNoCopy(read.meta)
		// A ReplicaSet has the labels of its Deployment's template, so its TTL says nothing of the workload.
		if veto := inheritedFrom(record); veto.Reason != "" && (record.Protected() || !resource.InheritsLabels(controller != nil)) {
			return veto
		}
	}
	return decide.Veto{}
}

func (u *uses) readController(ctx context.Context, namespace string, controller *metav1.OwnerReference) (*decide.Resource, workload) {
	resource, err := u.reader.Resolve(schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind), time.Time{})
	if resource == nil || !resource.Namespaced {
		return resource, workload{err: err}
	}
	return resource, u.read(ctx, decide.ObjectID{Resource: resource.GroupResource(), Namespace: namespace, Name: controller.Name})
}

func (u *uses) read(ctx context.Context, id decide.ObjectID) workload {
	return u.workloads.Get(id, func() (workload, int) {
		got, err := u.reader.read(ctx, id, false)
		return workload{got.Meta, err}, 1
	})
}

// UseBeyond is the zero Veto unless a claim is, or may be, in use by something that stays when those objects go.
func (r *Relations) UseBeyond(ctx context.Context, claim *decide.Record, goes func(types.UID) bool) decide.Veto {
	veto, _ := r.uses.claims.inspect(ctx, claim, func(user claimUser) bool {
		terminating, _ := user.Deletion()
		return terminating.IsZero() && !goes(user.UID()) && !r.uses.goesWithController(ctx, claim.Key().Namespace(), user.controller, goes)
	})
	return veto
}

// goesWithController reports false unless a controller above is known to go, or to have gone.
func (u *uses) goesWithController(ctx context.Context, namespace string, controller *metav1.OwnerReference, goes func(types.UID) bool) bool {
	for depth := 0; controller != nil && depth < maxControllers; depth++ {
		if goes(controller.UID) {
			return true
		}
		switch resource, read := u.readController(ctx, namespace, controller); {
		case read.err != nil || resource == nil || !resource.Namespaced:
			return false
		case read.meta == nil || read.meta.UID != controller.UID:
			return true
		case read.meta.DeletionTimestamp != nil:
			return decide.FinalizerPropagation(read.meta) != metav1.DeletePropagationOrphan
		default:
			controller = metav1.GetControllerOfNoCopy(read.meta)
		}
	}
	return false
}

func inheritedFrom(workload *decide.Record) decide.Veto {
	if !workload.HasTTL() && !workload.Protected() {
		return decide.Veto{}
	}
	return decide.Veto{
		Reason: decide.Inherited, Recheck: findingRecheck, On: decide.OnWorkloads(workload.Key().Namespace()),
		Detail: fmt.Sprintf("Kubernetes copied the TTL label to this object from %s, which has a TTL or a protection of its own", workload.Key()),
	}
}
