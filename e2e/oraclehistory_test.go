package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/kube-lapse/lapse/decide"
)

// oracleVersion is one version of an object. It does not change once it is in the history.
type oracleVersion struct {
	oracleName
	uid      types.UID
	previous *oracleVersion
	// revision orders the versions of all objects exactly, since one etcd stores them all.
	revision uint64
	// seen is when the oracle's watch brought it: the version was stored no later.
	seen time.Time

	going, gone               bool // going is also set once it is gone
	created                   time.Time
	ttl, renewed, propagation string
	protected                 bool
	finalizers                []string
	links                     []oracleLink
	class                     string

	group    string    // of a run: with its resource and namespace, or empty
	outcome  string    // how a run has ended, or the only outcome that a policy is for
	finished time.Time // of a run

	after                   time.Duration // of a policy
	newest                  int
	suspended, fromFinished bool
}

type oracleName struct {
	kind            *modelKind
	namespace, name string
}

// oracleLink leads from an object to one with which it goes, to one that it needs, or to its group.
type oracleLink struct{ how, to string }

const (
	oracleOwnedBy  = "owner"     // to a UID
	oracleInside   = "namespace" // to a name
	oracleBoundTo  = "claim"     // to a UID, from a volume that is deleted with its claim
	oracleMounts   = "mount"     // to namespace/name, from a Pod that has not finished
	oracleUses     = "use"       // to an oracleName; stock that has an owner uses itself
	oracleMayUse   = "word"      // to an oracleName in the holder's namespace, from namespace/name: lapse may take it for a use
	oracleMemberOf = "group"     // to a run's group
)

func newOracleVersion(kind *modelKind, o object) *oracleVersion {
	text := func(fields map[string]any, path ...string) string {
		value, _, _ := unstructured.NestedString(fields, path...)
		return value
	}
	labels, annotations := o.GetLabels(), o.GetAnnotations()
	protection, labelled := labels[decide.ProtectLabel]
	v := &oracleVersion{
		oracleName: oracleName{kind, o.GetNamespace(), o.GetName()}, uid: o.GetUID(), revision: oracleRevision(o), seen: time.Now(),
		going: o.GetDeletionTimestamp() != nil, created: o.GetCreationTimestamp().Time, finalizers: o.GetFinalizers(),
		ttl: labels[decide.TTLLabel], protected: labelled && protection != "false", class: labels["class"],
		renewed: annotations[decide.RenewedAtAnnotation], propagation: annotations[decide.PropagationAnnotation],
	}
	for _, owner := range o.GetOwnerReferences() {
		v.links = append(v.links, oracleLink{oracleOwnedBy, string(owner.UID)})
	}
	if kind.namespaced {
		v.links = append(v.links, oracleLink{oracleInside, v.namespace})
	}
	switch kind {
	case modelVolumes:
		if text(o.Object, "spec", "persistentVolumeReclaimPolicy") == "Delete" {
			v.links = append(v.links, oracleLink{oracleBoundTo, text(o.Object, "spec", "claimRef", "uid")})
		}
	case modelPods:
		volumes, _, _ := unstructured.NestedSlice(o.Object, "spec", "volumes")
		for _, volume := range volumes {
			if text(o.Object, "status", "phase") != "Succeeded" {
				v.links = append(v.links, oracleLink{oracleMounts, v.namespace + "/" + text(volume.(map[string]any), "persistentVolumeClaim", "claimName")})
			}
		}
	case modelPolicies:
		v.after, _ = time.ParseDuration(text(o.Object, "spec", "expire", "after"))
		v.suspended, _, _ = unstructured.NestedBool(o.Object, "spec", "suspend")
		newest, _, _ := unstructured.NestedInt64(o.Object, "spec", "keep", "newest")
		v.newest, v.outcome, v.fromFinished = int(newest), text(o.Object, "spec", "expire", "outcome"), text(o.Object, "spec", "expire", "from") == "Finished"
	}
	v.links = append(v.links, oracleUseLinks(v, o)...)
	if v.class == modelRunClass {
		v.readRun(o)
	}
	return v
}

func oracleRevision(o object) uint64 {
	revision, _ := strconv.ParseUint(o.GetResourceVersion(), 10, 64)
	return revision
}

func oracleTime(at time.Time) string { return at.UTC().Format("15:04:05.000") }

func (n oracleName) String() string { return fmt.Sprintf("%s %s/%s", n.kind, n.namespace, n.name) }

// earliest returns the first of the unbroken run of versions, up to this one, of which the fact is true.
func (v *oracleVersion) earliest(fact func(*oracleVersion) bool) *oracleVersion {
	for v.previous != nil && fact(v.previous) {
		v = v.previous
	}
	return v
}

// oracleWorld is the cluster at one revision.
type oracleWorld struct {
	objects map[types.UID]*oracleVersion
	named   map[oracleName]*oracleVersion
	linked  map[oracleLink]map[types.UID]*oracleVersion
}

func newOracleWorld() *oracleWorld {
	return &oracleWorld{map[types.UID]*oracleVersion{}, map[oracleName]*oracleVersion{}, map[oracleLink]map[types.UID]*oracleVersion{}}
}

func (w *oracleWorld) apply(v *oracleVersion) {
	if v.previous != nil {
		for _, link := range v.previous.links {
			delete(w.linked[link], v.uid)
		}
	}
	if v.gone {
		delete(w.objects, v.uid)
		delete(w.named, v.oracleName)
		return
	}
	w.objects[v.uid], w.named[v.oracleName] = v, v
	for _, link := range v.links {
		if w.linked[link] == nil {
			w.linked[link] = map[types.UID]*oracleVersion{}
		}
		w.linked[link][v.uid] = v
	}
}

// oracle says what may be deleted and what must be. It shares no logic with lapse. It knows the cluster by watches of
// its own, which bring every version of every object, and so also what Kubernetes' controllers do.
type oracle struct {
	*scene
	markers map[*modelKind]object
	removed map[types.UID]time.Time // when the model sent its DELETE
	changed map[uint64]time.Time    // when the model sent the change that made a revision

	mu      sync.Mutex
	history []*oracleVersion
	now     *oracleWorld
	reached map[*modelKind]uint64
}

func newOracle(s *scene, client dynamic.Interface) *oracle {
	o := &oracle{scene: s, markers: map[*modelKind]object{}, removed: map[types.UID]time.Time{}, changed: map[uint64]time.Time{},
		now: newOracleWorld(), reached: map[*modelKind]uint64{}}
	for _, kind := range modelKinds {
		o.markers[kind] = s.apply(manifest(kind.GroupVersion().String(), kind.kind, "marker", kind.body))
		resource := client.Resource(kind.GroupVersionResource)
		list, err := resource.List(s.Context(), metav1.ListOptions{})
		require.NoError(s, err)
		for _, item := range list.Items {
			o.add(kind, &item, false)
		}
		changes, err := watchtools.NewRetryWatcherWithContext(s.Context(), list.GetResourceVersion(), &cache.ListWatch{
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return resource.Watch(ctx, options)
			},
		})
		require.NoError(s, err)
		go func() {
			for change := range changes.ResultChan() {
				// After an error the watch ends, and catchUp fails.
				if changed, ok := change.Object.(object); ok && change.Type != watch.Error {
					o.add(kind, changed, change.Type == watch.Deleted)
				}
			}
		}()
	}
	return o
}

func (o *oracle) add(kind *modelKind, changed object, gone bool) {
	v := newOracleVersion(kind, changed)
	o.mu.Lock()
	defer o.mu.Unlock()
	v.previous, v.gone, v.going = o.now.objects[v.uid], gone, v.going || gone
	o.history, o.reached[kind] = append(o.history, v), max(o.reached[kind], v.revision)
	o.now.apply(v)
}

// find returns the last version seen under that name, or nil.
func (o *oracle) find(kind *modelKind, namespace, name string) *oracleVersion {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.now.named[oracleName{kind, namespace, name}]
}

func (o *oracle) changedByModel(result object, sent time.Time) {
	// A patch that changes nothing returns the revision of an earlier one.
	if revision := oracleRevision(result); o.changed[revision].IsZero() {
		o.changed[revision] = sent
	}
}

// catchUp returns once the history has all that was stored before the call.
func (o *oracle) catchUp() {
	for kind, marker := range o.markers {
		require.NoError(o, cluster.Client.Patch(o.Context(), marker, o.metadataPatch(annotation("mark", unique("mark")))))
		o.until(fmt.Sprint("the oracle's watch on ", kind, " has caught up"), func() bool {
			o.mu.Lock()
			defer o.mu.Unlock()
			return o.reached[kind] >= oracleRevision(marker)
		})
	}
}

func (o *oracle) versions() []*oracleVersion {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.history)
}
