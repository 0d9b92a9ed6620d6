package decide

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// MaxLookupAge is how old a lookup may be when the DELETE that rests on it is sent.
const MaxLookupAge = 5 * time.Second

// Source reads other objects for a rule. Its errors quote nothing but the names of resources.
type Source interface {
	Fetch(Query) (*Reply, error)
	// Resource returns nil for a kind that is not served.
	Resource(schema.GroupKind) *Resource
}

// Query is a GET of one object or, without a name, of a list. Of Secrets it gives the metadata alone.
type Query struct {
	schema.GroupVersionResource
	Namespace, Name, Subresource string
	Labels, Fields, Limit        string
	// Floats asks for the JSON as it is, with every number a float64, and not as an unstructured object.
	Floats bool
}

// IsSecrets reports whether the query is for Secrets.
func (q Query) IsSecrets() bool {
	return q.GroupResource() == schema.GroupResource{Resource: "secrets"}
}

// Reply answers a Query. Many evaluations share it.
type Reply struct {
	// Content is nil if the resource exists and the named object does not. It must not be changed, nor read before Decode.
	Content map[string]any
	// AsOf is when the request began.
	AsOf time.Time
	// Bytes is the memory that Content takes.
	Bytes int

	decode func() error

	mu           sync.Mutex
	derived      map[string]any
	derivedBytes int
}

// NewReply returns one that is decoded only once an evaluation has paid for it.
func NewReply(asOf time.Time, encoded []byte, decode func([]byte) (map[string]any, error)) *Reply {
	weight := budget.OfJSON(encoded)
	r := &Reply{AsOf: asOf, Bytes: weight.InMemory()}
	r.decode = sync.OnceValue(func() (err error) {
		r.Content, err = decode(encoded)
		return err
	})
	return r
}

// Decode sets Content.
func (r *Reply) Decode() error {
	if r.decode == nil {
		return nil
	}
	return r.decode()
}

// Derive returns what compute makes of the content, which also gives the size of that. It remembers the first few
// results, so that the objects of a run do not each filter the same list.
func (r *Reply) Derive(key string, compute func() (result any, bytes int, err error)) (any, error) {
	const remembered = 4
	r.mu.Lock()
	known, ok := r.derived[key]
	r.mu.Unlock()
	if ok {
		return known, nil
	}
	result, bytes, err := compute() // it may wait for its turn, so no lock is held
	r.mu.Lock()
	defer r.mu.Unlock()
	if bytes += len(key); err == nil && len(r.derived) < remembered && r.derivedBytes+bytes <= r.Bytes {
		if r.derived == nil {
			r.derived = map[string]any{}
		}
		r.derived[key], r.derivedBytes = result, r.derivedBytes+bytes
	}
	return result, err
}

// LookUp reads other objects. The record of this one then knows how old they are.
func (o *Object) LookUp(query Query) (*Reply, error) {
	if o.Source == nil {
		return nil, errors.New("it needs a lookup that could not be foreseen: name the context entry in the expression itself")
	}
	reply, err := o.Source.Fetch(query)
	if err != nil {
		return nil, fmt.Errorf("the lookup of %s fails: %w", query.GroupResource(), err)
	}
	o.lookedUp = Earliest(o.lookedUp, reply.AsOf)
	return reply, nil
}

// RestsOnLookups reports whether the record's deadline does.
func (r *Record) RestsOnLookups() bool { return r.extras != nil && !r.extras.lookedUp.IsZero() }

// Outdated reports whether the record's deadline rests on a lookup that is too old for a DELETE.
func (r *Record) Outdated(now time.Time) bool {
	return r.RestsOnLookups() && now.Sub(r.extras.lookedUp) > MaxLookupAge
}
