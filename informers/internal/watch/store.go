package watch

import (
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
type Store[T Entry] struct{ entries cache.Store }

// Get returns the entry with that decide.Key.Path, or none.
func (s *Store[T]) Get(path string) (entry T) {
	if s == nil {
		return entry
	}
	object, _, _ := s.entries.GetByKey(path) // an in-memory store has no errors
	return entryOf[T](object)
}

// All returns every entry.
func (s *Store[T]) All() (entries []T) {
	if s == nil {
		return nil
	}
	for _, object := range s.entries.List() {
		entries = append(entries, entryOf[T](object))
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

func (s stored[T]) GetObjectMeta() metav1.Object { return storedMeta[T]{noMeta, s.entry} }

// GetName gives the whole path, so that the store's key shares the entry's memory.
func (m storedMeta[T]) GetName() string { return m.entry.Key().Path }

func (m storedMeta[T]) GetResourceVersion() string { return m.entry.Version() }

const entryField = "entry"

// wrap dresses an entry as the Unstructured that a dynamic informer expects.
func wrap[T Entry](entry T) unstructured.Unstructured {
	return unstructured.Unstructured{Object: map[string]any{entryField: stored[T]{entry}}}
}

// wrapEvent is wrap for a watch event, from which the reflector reads the version to resume at.
func wrapEvent[T Entry](entry T) *unstructured.Unstructured {
	wrapped := wrap(entry)
	wrapped.Object["metadata"] = map[string]any{"name": entry.Key().Path, "resourceVersion": entry.Version()}
	return &wrapped
}

// unwrap is the informers' transform. With a streaming list it also runs on its own output.
func unwrap(object any) (any, error) {
	if wrapped, ok := object.(*unstructured.Unstructured); ok {
		return wrapped.Object[entryField], nil
	}
	return object, nil
}
