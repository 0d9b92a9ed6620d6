package graph

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kube-lapse/lapse/decide"
)

const (
	background = metav1.DeletePropagationBackground
	foreground = metav1.DeletePropagationForeground
	orphan     = metav1.DeletePropagationOrphan
)

// world is a cluster in memory. Its objects are written "resource/name" or "resource/namespace/name", which is
// also their UID, and a kind is spelled as its resource.
type world struct {
	*testing.T
	*Graph
	clock        *clocktesting.FakeClock
	source       *Source
	resources    map[string]*decide.Resource
	blind        bool
	undiscovered string

	mu        sync.Mutex
	objects   map[decide.ObjectID]*Object
	failures  map[decide.ObjectID]error
	released  []string
	meanwhile func()
}

func newWorld(t *testing.T) *world {
	w := &world{
		T: t, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0)), resources: map[string]*decide.Resource{},
		objects: map[decide.ObjectID]*Object{}, failures: map[decide.ObjectID]error{},
	}
	for name, namespaced := range map[string]bool{
		"configmaps": true, "secrets": true, "persistentvolumeclaims": true, "widgets.example.com": true, "namespaces": false, "clusterroles": false,
		"persistentvolumes": false, "customresourcedefinitions.apiextensions.k8s.io": false, "projects.project.openshift.io": false,
	} {
		w.resources[name] = &decide.Resource{GroupVersionResource: schema.ParseGroupResource(name).WithVersion("v1"), Namespaced: namespaced, Custom: strings.HasPrefix(name, "widgets")}
	}
	w.Graph = New(Config{Reader: w, Clock: w.clock, Changed: func() {}, Wake: func(on decide.Dependency) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.released = append(w.released, string(on))
	}})
	w.source = w.NewSource(SourceConfig{Lasting: true})
	return w
}

func (w *world) Get(_ context.Context, id decide.ObjectID) (*Object, error) {
	w.mu.Lock()
	object, err, meanwhile := w.objects[id], w.failures[id], w.meanwhile
	w.meanwhile = nil
	w.mu.Unlock()
	if meanwhile != nil {
		meanwhile()
	}
	if err != nil || object == nil {
		return nil, err
	}
	return new(*object), nil
}

func (w *world) Resolve(kind schema.GroupVersionKind, _ time.Time) (*decide.Resource, error) {
	if kind.Kind == "doubtful" || kind.Kind == w.undiscovered {
		return nil, errors.New("discovery fails")
	}
	return w.resources[kind.Kind], nil
}

func (w *world) Resource(name schema.GroupResource) *decide.Resource {
	return w.resources[name.String()]
}

func (w *world) BindsByBody(resource *decide.Resource) bool { return resource.BindsByBody() }

func (w *world) Vouches(schema.GroupResource, string, bool) bool { return !w.blind }

func id(text string) decide.ObjectID {
	parts := strings.Split(text, "/")
	return decide.ObjectID{Resource: schema.ParseGroupResource(parts[0]), Namespace: strings.Join(parts[1:len(parts)-1], ""), Name: parts[len(parts)-1]}
}

func (w *world) make(text string, owners ...string) *Object {
	object := &Object{UID: types.UID(text)}
	for _, owner := range owners {
		object.Owners = append(object.Owners, metav1.OwnerReference{Kind: id(owner).Resource.String(), Name: id(owner).Name, UID: types.UID(owner)})
	}
	w.objects[id(text)] = object
	return object
}

func (w *world) protect(text string, owners ...string) {
	w.clock.Step(time.Millisecond)
	w.source.Protect(id(text), *w.make(text, owners...))
}

func (w *world) settle() {
	w.clock.Step(time.Millisecond)
	w.ReadAll(w.Context())
}

func (w *world) record(text string) *decide.Record {
	return new(decide.Guards).Record(w.Resource(id(text).Resource), &metav1.ObjectMeta{Namespace: id(text).Namespace, Name: id(text).Name, UID: types.UID(text)})
}

// reason is "waits" for a brief one, and "goes" for none.
func (w *world) reason(text string, propagation metav1.DeletionPropagation) string {
	switch vetoes := w.Vetoes(w.record(text), propagation); {
	case len(vetoes) == 0:
		return "goes"
	case vetoes[0].Transient:
		return "waits"
	default:
		return string(vetoes[0].Reason)
	}
}

func (w *world) expect(want string, objects ...string) {
	w.Helper()
	for _, text := range objects {
		assert.Equal(w, want, w.reason(text, background), text)
	}
}

func TestAProtectionHoldsAllThatWouldTakeItAlongByAnyMixOfWays(t *testing.T) {
	w := newWorld(t)
	w.make("persistentvolumeclaims/a/data", "widgets.example.com/a/database")
	w.make("widgets.example.com/a/database", "secrets/a/top")
	w.make("secrets/a/top")
	w.make("namespaces/a", "clusterroles/tenant")
	w.make("customresourcedefinitions.apiextensions.k8s.io/widgets.example.com", "clusterroles/operator")
	w.protect("persistentvolumes/disk")
	w.expect("waits", "configmaps/b/any")
	w.objects[id("persistentvolumes/disk")].Bindings = []decide.Binding{{ObjectID: id("persistentvolumeclaims/a/data")}}
	w.settle()
	w.expect("ProtectedDependent", "persistentvolumeclaims/a/data", "widgets.example.com/a/database", "secrets/a/top", "namespaces/a",
		"projects.project.openshift.io/a", "clusterroles/tenant", "customresourcedefinitions.apiextensions.k8s.io/widgets.example.com", "clusterroles/operator")
	w.expect("goes", "secrets/a/other", "namespaces/b", "clusterroles/other", "projects.project.openshift.io/b")

	w.protect("persistentvolumes/disk") // it is retained now
	w.settle()
	w.expect("goes", "persistentvolumeclaims/a/data", "namespaces/a", "clusterroles/operator")
}

func TestAReferenceThatTheGarbageCollectorWouldNotFollowHoldsNothing(t *testing.T) {
	w := newWorld(t)
	w.make("secrets/b/theirs")
	w.make("secrets/a/middle", "configmaps/a/top")
	w.protect("configmaps/a/forged", "secrets/b/theirs", "unserved/a/x", "secrets/a/..")
	w.protect("clusterroles/scoped", "secrets/b/theirs")
	stale := w.make("configmaps/a/stale", "secrets/a/middle")
	stale.Owners[0].UID = "an earlier one"
	w.source.Protect(id("configmaps/a/stale"), *stale)
	w.settle()
	w.expect("goes", "secrets/b/theirs", "namespaces/b", "secrets/a/middle", "configmaps/a/top")
}

func TestPropagationAndFinalizersDecideWhatAnOwnerTakesAlong(t *testing.T) {
	for _, test := range []struct {
		top, upper, lower metav1.DeletionPropagation
		held              bool
	}{
		{background, "", "", true},
		{orphan, "", "", false},
		{background, "", orphan, false},
		{background, orphan, "", false},
		{foreground, orphan, orphan, true},
		{background, foreground, orphan, true},
	} {
		w := newWorld(t)
		w.make("secrets/a/upper", "secrets/a/top").Finalizer = test.upper
		w.make("secrets/a/lower", "secrets/a/upper").Finalizer = test.lower
		w.protect("configmaps/a/precious", "secrets/a/lower")
		w.settle()
		assert.Equal(t, test.held, w.reason("secrets/a/top", test.top) == "ProtectedDependent", test)
		assert.Equal(t, "ProtectedDependent", w.reason("namespaces/a", orphan), "a Namespace's contents are no dependents")
	}
}

func TestAnUnreadableLinkHoldsItsNamespaceAndLittleElse(t *testing.T) {
	w := newWorld(t)
	w.failures[id("secrets/a/denied")] = ErrDenied
	w.failures[id("clusterroles/denied")] = ErrDenied
	w.protect("configmaps/a/precious", "secrets/a/denied", "clusterroles/denied")
	w.protect("configmaps/d/precious", "doubtful/d/x")
	w.expect("Unknown", "clusterroles/other")
	w.clock.Step(spillOver)
	w.expect("waits", "configmaps/a/other", "clusterroles/other")
	w.settle()
	w.expect("Unknown", "configmaps/a/other", "configmaps/d/other")
	w.expect("goes", "configmaps/b/other", "clusterroles/other", "namespaces/b")

	w.failures[id("secrets/c/failing")] = errors.New("404 page not found")
	w.protect("configmaps/c/precious", "secrets/c/failing")
	w.settle()
	w.expect("Unknown", "configmaps/c/other", "clusterroles/other")
	w.clock.Step(spillOver)
	w.released = nil
	w.retry(t.Context())
	assert.Contains(t, w.released, string(decide.OnOwners("c")))
	w.expect("goes", "clusterroles/other")
	w.expect("Unknown", "configmaps/c/other")

	w.protect("clusterroles/precious", "clusterroles/denied")
	w.settle()
	w.expect("Unknown", "clusterroles/other")

	clear(w.failures)
	w.retry(t.Context())
	w.Review()
	w.settle()
	w.expect("goes", "configmaps/a/other", "configmaps/c/other", "clusterroles/other")
}

func TestALinkThatFailsKeepsItsOwnersAndAnAdoptionIsFoundBeforeTheDelete(t *testing.T) {
	w := newWorld(t)
	w.make("secrets/a/middle")
	w.protect("configmaps/a/precious", "secrets/a/middle")
	w.settle()
	w.make("secrets/a/middle", "clusterroles/adopter")
	w.expect("goes", "clusterroles/adopter")
	w.Reread(t.Context(), w.record("clusterroles/adopter").Key())
	w.expect("ProtectedDependent", "clusterroles/adopter")

	w.failures[id("secrets/a/middle")] = errors.New("500")
	w.clock.Step(time.Minute)
	w.Recheck(t.Context(), w.record("clusterroles/adopter"), background)
	w.clock.Step(time.Minute)
	w.expect("ProtectedDependent", "clusterroles/adopter")
}

func TestAReadThatAChangeHasOvertakenCountsForNothing(t *testing.T) {
	w := newWorld(t)
	w.protect("persistentvolumes/disk")
	w.meanwhile = func() {
		w.protect("persistentvolumes/disk")
		w.objects[id("persistentvolumes/disk")].Bindings = []decide.Binding{{ObjectID: id("persistentvolumeclaims/a/data")}}
	}
	w.read(t.Context(), w.takeQueue())
	w.expect("waits", "persistentvolumeclaims/a/data")
	w.settle()
	w.expect("ProtectedDependent", "persistentvolumeclaims/a/data")
}

func TestAProtectionEndsOnlyAfterAMomentAndWhileItsResourceIsInSight(t *testing.T) {
	w := newWorld(t)
	w.make("secrets/a/first", "secrets/a/second")
	w.make("secrets/a/second", "secrets/a/first")
	w.protect("widgets.example.com/a/precious", "secrets/a/first")
	w.settle()
	require.Len(t, w.Protections()[id("widgets.example.com/x").Resource], 1)
	w.source.End(id("widgets.example.com/a/precious"))
	w.sweep()
	w.expect("ProtectedDependent", "secrets/a/second")
	w.blind = true
	w.clock.Step(time.Hour)
	w.sweep()
	w.expect("ProtectedDependent", "secrets/a/second")

	w.blind, w.released = false, nil
	w.sweep()
	w.expect("goes", "secrets/a/second", "namespaces/a")
	assert.Contains(t, w.released, string(decide.OnDependents(id("secrets/a/second"))))
	assert.Empty(t, w.links, "a cycle does not keep itself")
	assert.Empty(t, w.Protections())
}

func TestOneObjectCausesABoundedNumberOfReads(t *testing.T) {
	w := newWorld(t)
	var owners []string
	for i := range 10 * maxOwners {
		owners = append(owners, fmt.Sprint("secrets/a/", i))
	}
	w.protect("configmaps/a/precious", owners...)
	assert.Len(t, w.takeQueue(), maxOwners+1) // and its Namespace
}

func TestALinkWhoseResourceLeavesDiscoveryKeepsItsOwners(t *testing.T) {
	w := newWorld(t)
	w.make("widgets.example.com/a/middle", "clusterroles/top")
	w.protect("configmaps/a/precious", "widgets.example.com/a/middle")
	w.settle()
	w.undiscovered = "widgets.example.com"
	w.Review()
	w.clock.Step(time.Hour)
	w.sweep()
	w.expect("ProtectedDependent", "clusterroles/top")
}

func TestAChangeThatCutsAPathIsAnnouncedToEachObjectAboveAndNoOther(t *testing.T) {
	w := newWorld(t)
	w.make("secrets/a/top")
	w.make("secrets/a/middle", "secrets/a/top")
	lowest := w.make("secrets/a/lowest", "secrets/a/middle")
	w.make("secrets/a/beside")
	w.protect("configmaps/a/precious", "secrets/a/lowest")
	w.protect("configmaps/a/other", "secrets/a/beside")
	w.settle()
	w.sweep()
	lowest.Finalizer, w.released = orphan, nil
	w.Outdate(id("secrets/a/lowest"))
	w.settle()
	w.sweep()
	assert.Equal(t, "goes", w.reason("secrets/a/top", background))
	assert.Contains(t, w.released, string(decide.OnDependents(id("secrets/a/top"))))
	assert.NotContains(t, w.released, string(decide.OnDependents(id("secrets/a/beside"))))
}
