package watch

import (
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/kube-lapse/lapse/decide"
)

// Entry is what a watcher keeps of one version of one object. The zero Entry is none.
type Entry interface {
	comparable
	Key() decide.Key
	Version() string
}

// Store holds the last known entries of a watcher. A nil Store is that of one which has never listed.
type Store[T Entry] struct {
	entries atomic.Pointer[cache.Store] // nil until there has been one
}

// Get returns the entry with that decide.Key.Path, or none.
func (s *Store[T]) Get(path string) (entry T) {
	if s == nil || s.entries.Load() == nil {
		return entry
	}
	object, _, _ := (*s.entries.Load()).GetByKey(path) // an in-memory store has no errors
	return entryOf[T](object)
}

// All returns every entry.
func (s *Store[T]) All() []T {
	if s == nil || s.entries.Load() == nil {
		return nil
	}
	objects := (*s.entries.Load()).List()
	entries := make([]T, len(objects))
	for i, object := range objects {
		entries[i] = entryOf[T](object)
	}
	return entries
}

// stored is an entry as an informer's store holds it. With its one pointer it costs no allocation.
type stored[T Entry] struct{ entry T }

func entryOf[T Entry](object any) T {
	held, _ := object.(stored[T])
	return held.entry
}

// noMeta answers for the fields that an entry lacks. An informer only reads them.
var noMeta = &metav1.ObjectMeta{}

// storedMeta is a tenth the size of an ObjectMeta, and the informer asks for one several times for each object.
type storedMeta[T Entry] struct {
	metav1.Object
	entry T
}

func (s stored[T]) GetObjectMeta() metav1.Object {
	if s.entry == *new(T) {
		return noMeta
	}
	return storedMeta[T]{noMeta, s.entry}
}

// GetName gives the whole path, so that the store's key shares the entry's memory.
func (m storedMeta[T]) GetName() string { return m.entry.Key().Path }

func (m storedMeta[T]) GetResourceVersion() string { return m.entry.Version() }

const entryField = "entry"

// wrappers has those that informers are done with: they look at none after its transform.
var wrappers = sync.Pool{New: func() any { return &unstructured.Unstructured{Object: map[string]any{}} }}

// wrap dresses an entry as the Unstructured that a dynamic informer expects.
func wrap[T Entry](entry T) *unstructured.Unstructured {
	wrapper, _ := wrappers.Get().(*unstructured.Unstructured)
	wrapper.Object[entryField] = stored[T]{entry}
	return wrapper
}

// unwrap is the informers' transform.
func unwrap(object any) (any, error) {
	if wrapper, ok := object.(*unstructured.Unstructured); ok {
		defer wrappers.Put(wrapper)
		return wrapper.Object[entryField], nil
	}
	return object, nil
}
