package informers

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/kube-lapse/lapse/decide"
)

// stored is a record as an informer's store holds it.
type stored decide.Record

// noMeta answers for the fields that a record lacks. An informer only reads them.
var noMeta = &metav1.ObjectMeta{}

// storedMeta is a tenth the size of an ObjectMeta, and the informer asks for one several times for each object.
type storedMeta struct {
	metav1.Object
	record *decide.Record
}

func (s *stored) GetObjectMeta() metav1.Object { return storedMeta{noMeta, (*decide.Record)(s)} }

// GetName gives the whole path, so that the store's key shares the record's memory.
func (m storedMeta) GetName() string { return m.record.Key().Path }

func (m storedMeta) GetResourceVersion() string { return m.record.Version() }

const recordField = "record"

// wrap dresses a record as the Unstructured that a dynamic informer expects.
func wrap(record *decide.Record) unstructured.Unstructured {
	return unstructured.Unstructured{Object: map[string]any{recordField: (*stored)(record)}}
}

// wrapEvent is wrap for a watch event, from which the reflector reads the version to resume at.
func wrapEvent(record *decide.Record) *unstructured.Unstructured {
	wrapped := wrap(record)
	wrapped.Object["metadata"] = map[string]any{"name": record.Key().Path, "resourceVersion": record.Version()}
	return &wrapped
}

// unwrap is the informers' transform. With a streaming list it also runs on its own output.
func unwrap(object any) (any, error) {
	if wrapped, ok := object.(*unstructured.Unstructured); ok {
		return wrapped.Object[recordField], nil
	}
	return object, nil
}

func asRecord(object any) *decide.Record {
	record, _ := object.(*stored)
	return (*decide.Record)(record)
}

func lookUp(store *cache.Store, path string) *decide.Record {
	if store == nil {
		return nil
	}
	object, _, _ := (*store).GetByKey(path) // an in-memory store has no errors
	return asRecord(object)
}
