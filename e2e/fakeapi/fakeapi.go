// Package fakeapi is an API server in memory, for unit tests on fake time. It serves discovery, reviews of rights, and
// objects with their watches, and fails on demand. It has no garbage collector, admission or snapshots for pages: what rests on those
// is tested against the real server.
package fakeapi

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/decide"
)

// Server is safe for concurrent use.
type Server struct {
	t         testing.TB
	resources []*decide.Resource

	mu       sync.Mutex
	objects  map[decide.Key]*unstructured.Unstructured
	history  []change // its length is the resourceVersion
	changed  chan struct{}
	cut      chan struct{}
	denied   map[string]decide.Verbs // by resource
	doubted  string                  // a resource on which access reviews fail
	muted    string                  // a resource whose watches deliver nothing
	stalls   map[string]int          // by resource
	faults   []*fault
	requests []Request
}

// change has nil for an object that did not exist, or no longer does.
type change struct {
	key           decide.Key
	before, after *unstructured.Unstructured
}

// Request is one for objects. Verb is as in RBAC, Resource as in kubectl.
type Request struct{ Verb, Resource, Namespace, Name string }

// Picks reports whether the other has the value of each field that r sets.
func (r Request) Picks(other Request) bool {
	return other == Request{cmp.Or(r.Verb, other.Verb), cmp.Or(r.Resource, other.Resource), cmp.Or(r.Namespace, other.Namespace), cmp.Or(r.Name, other.Name)}
}

type fault struct {
	Request
	status int
}

// New returns a server with the Namespaces default and ci, on which everything is allowed.
func New(t testing.TB) *Server {
	s := &Server{
		t: t, objects: map[decide.Key]*unstructured.Unstructured{}, history: make([]change, 1),
		changed: make(chan struct{}), cut: make(chan struct{}), denied: map[string]decide.Verbs{}, stalls: map[string]int{},
	}
	for _, line := range []string{
		"v1 Namespace cluster", "v1 ConfigMap", "v1 Secret", "v1 Pod", "v1 PersistentVolumeClaim", "v1 Event",
		"apps/v1 Deployment", "apps/v1 ReplicaSet", "apps/v1 StatefulSet", "batch/v1 Job", "networking.k8s.io/v1 Ingress",
		"rbac.authorization.k8s.io/v1 ClusterRole cluster", "apiextensions.k8s.io/v1 CustomResourceDefinition cluster", "example.com/v1 Widget",
		"lapse.dev/v1alpha1 ExpiryPolicy", "lapse.dev/v1alpha1 ClusterExpiryPolicy cluster", "lapse.dev/v1alpha1 NamespaceRenewal", "kyverno.io/v2 CleanupPolicy",
		"policies.kyverno.io/v1 DeletingPolicy cluster", "policies.kyverno.io/v1 PolicyException",
	} {
		s.Serve(line)
	}
	s.Apply("Namespace default")
	s.Apply("Namespace ci")
	return s
}

// Serve adds a kind, which is written as in "apps/v1 Deployment" or "v1 Node cluster".
func (s *Server) Serve(kind string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	words := strings.Fields(kind)
	plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(words[0], words[1]))
	s.resources = append(s.resources, &decide.Resource{GroupVersionResource: plural, Kind: words[1], Versions: []string{plural.Version}, Namespaced: len(words) == 2})
}

// REST returns the configuration of a client that reaches the server, and no network.
func (s *Server) REST() *rest.Config {
	return &rest.Config{Host: "http://fake.invalid", Transport: s, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
}

// Key returns that of an object, which is written as in "ConfigMap ci/name".
func (s *Server) Key(object string) decide.Key {
	kind, path, _ := strings.Cut(object, " ")
	i := slices.IndexFunc(s.resources, func(r *decide.Resource) bool { return r.Kind == kind })
	require.GreaterOrEqual(s.t, i, 0, "no such kind: %s", kind)
	return decide.Key{Resource: s.resources[i], Path: path}
}

// Apply makes the object if it does not exist, and merges each patch into it. These are YAML without the outer braces.
func (s *Server) Apply(object string, patches ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	key := s.Key(object)
	next := s.newObjectLocked(key)
	for _, patch := range patches {
		encoded, err := yaml.YAMLToJSON([]byte("{" + patch + "}"))
		require.NoError(s.t, err)
		next, err = patched(next, encoded, false)
		require.NoError(s.t, err)
	}
	s.storeLocked(key, next)
}

func (s *Server) newObjectLocked(key decide.Key) *unstructured.Unstructured {
	if known := s.objects[key]; known != nil {
		return known.DeepCopy()
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(key.Resource.GroupVersion().WithKind(key.Resource.Kind))
	object.SetNamespace(key.Namespace())
	object.SetName(key.Name())
	object.SetUID(types.UID(fmt.Sprintf("%012d", len(s.history))))
	object.SetCreationTimestamp(metav1.Now())
	object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "test"}})
	return object
}

func patched(object *unstructured.Unstructured, patch []byte, isList bool) (*unstructured.Unstructured, error) {
	encoded, err := object.MarshalJSON()
	if err == nil && !isList {
		encoded, err = jsonpatch.MergePatch(encoded, patch)
	} else if err == nil {
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(patch); err == nil {
			encoded, err = operations.Apply(encoded)
		}
	}
	if err != nil {
		return nil, err
	}
	next := &unstructured.Unstructured{}
	return next, next.UnmarshalJSON(encoded)
}

// storeLocked removes the object if next is nil.
func (s *Server) storeLocked(key decide.Key, next *unstructured.Unstructured) {
	before := s.objects[key]
	if delete(s.objects, key); next != nil {
		if before == nil || !reflect.DeepEqual(before.Object["spec"], next.Object["spec"]) {
			next.SetGeneration(next.GetGeneration() + 1)
		}
		next.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
		s.objects[key] = next
	}
	s.history = append(s.history, change{key, before, next})
	s.signalLocked()
}

func (s *Server) signalLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Remove deletes the object, if it exists.
func (s *Server) Remove(object string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storeLocked(s.Key(object), nil)
}

// Get returns nil for an object that does not exist. It must not be changed.
func (s *Server) Get(object string) *unstructured.Unstructured {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[s.Key(object)]
}

// OwnedBy returns a patch that makes the object its controller.
func (s *Server) OwnedBy(object string) string {
	owner := s.Get(object)
	return fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: '%s', controller: true}]}", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

// Label returns a patch that sets one or, for an empty value, removes it.
func Label(key, value string) string {
	if value == "" {
		return fmt.Sprintf("metadata: {labels: {%s: null}}", key)
	}
	return fmt.Sprintf("metadata: {labels: {%s: %q}}", key, value)
}

// Deny withholds just those verbs on a resource.
func (s *Server) Deny(resource string, verbs decide.Verbs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.denied[resource] = verbs
}

// Doubt has the authorizer fail on each access review of a resource. Requests for it still succeed.
func (s *Server) Doubt(resource string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doubted = resource
}

// Fail answers the requests that the pattern picks with that status, until heal is called. The verb "discover" picks
// discovery.
func (s *Server) Fail(pattern Request, status int) (heal func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := &fault{pattern, status}
	s.faults = append(s.faults, added)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = slices.DeleteFunc(s.faults, func(each *fault) bool { return each == added })
	}
}

// Mute has the watches on a resource end on time, and deliver nothing until it is called with another.
func (s *Server) Mute(resource string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.muted = resource
	s.signalLocked()
}

// Stall has the watches on a resource that are open now neither deliver nor end. Later ones work.
func (s *Server) Stall(resource string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stalls[resource]++
	s.signalLocked()
}

// CutWatches ends each watch with an error that calls for a new list.
func (s *Server) CutWatches() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.cut)
	s.cut = make(chan struct{})
}

// Count returns how many requests the pattern picks. A watch that begins with what exists counts as a list.
func (s *Server) Count(pattern Request) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if pattern.Picks(request) {
			count++
		}
	}
	return count
}
