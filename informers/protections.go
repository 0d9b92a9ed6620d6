package informers

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// linger is how long a protection outlasts its end. An object that swaps one kind of protection for another leaves one
// watch and enters another, in either order; and a protected Pod that is replaced leaves a moment without one.
const linger = time.Second

// sighting is a protected object as one watch sees it.
type sighting struct {
	watcher *watcher
	path    string
}

// protections is the index of protected objects. A protection begins at once, and ends only in a sweep.
type protections struct {
	cluster   *Cluster
	owners    *owners
	sweepSoon signal

	mu          sync.RWMutex // taken before owners.mu
	byWatcher   map[*watcher]map[string]*decide.Record
	byNamespace map[string]map[sighting]*decide.Record
	endedAt     map[sighting]time.Time
}

func newProtections(cluster *Cluster) *protections {
	p := &protections{
		cluster:     cluster,
		sweepSoon:   newSignal(),
		byWatcher:   map[*watcher]map[string]*decide.Record{},
		byNamespace: map[string]map[sighting]*decide.Record{},
		endedAt:     map[sighting]time.Time{},
	}
	p.owners = newOwners(cluster, p.sweepSoon)
	return p
}

func (p *protections) begin(w *watcher, record *decide.Record) {
	key := record.Key()
	seen := sighting{w, key.Path}
	p.mu.Lock()
	defer p.mu.Unlock()
	if before := p.byWatcher[w][key.Path]; before != nil && !sameOwners(before.Owners(), record.Owners()) {
		p.owners.loosen()
	}
	delete(p.endedAt, seen)
	putNested(p.byWatcher, w, key.Path, record)
	putNested(p.byNamespace, key.Namespace(), seen, record)
	p.owners.reach(key.Namespace(), record.Owners(), key)
	if namespace := p.cluster.layout.Load().namespace(key.Namespace()); namespace != nil {
		p.owners.reach("", namespace.Owners(), key)
	}
}

// namespaceChanged follows the owners of a Namespace that holds a protected object: they cascade to it too.
func (p *protections) namespaceChanged(namespace *decide.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if held := anyValue(p.byNamespace[namespace.Key().Name()]); held != nil {
		p.owners.reach("", namespace.Owners(), held.Key())
		p.owners.loosen()
	}
}

func (p *protections) end(w *watcher, path string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byWatcher[w][path] != nil {
		p.markEnded(sighting{w, path})
	}
}

func (p *protections) endFunc(w *watcher, ended func(path string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for path := range p.byWatcher[w] {
		if ended(path) {
			p.markEnded(sighting{w, path})
		}
	}
}

func (p *protections) markEnded(seen sighting) {
	if _, marked := p.endedAt[seen]; !marked {
		p.endedAt[seen] = p.cluster.config.Clock.Now()
		p.sweepSoon.send()
	}
}

// describe fills in what protected objects mean for the record.
func (p *protections) describe(record *decide.Record, facts *decide.Facts) {
	key := record.Key()
	p.mu.RLock()
	defer p.mu.RUnlock()
	p.owners.describe(record, facts)
	var held *decide.Record
	switch {
	case key.Resource.IsNamespaces():
		held = anyValue(p.byNamespace[key.Name()])
	case key.Resource.IsDefinitions():
		for w, records := range p.byWatcher {
			if w.resource.String() == key.Name() {
				held = anyValue(records)
			}
		}
	}
	if held != nil {
		facts.Dependent = held.Key().String()
	}
}

func (p *protections) run(ctx context.Context) {
	var walker sync.WaitGroup
	defer walker.Wait()
	walker.Go(func() { p.owners.run(ctx) })
	for p.sweepSoon.await(ctx) && sleep(ctx, p.cluster.config.Clock, linger, nil) {
		if p.sweep() {
			p.cluster.config.Sink.Reconsider(decide.ProtectedDependent, "")
			p.cluster.config.Sink.Reconsider(decide.Unknown, "")
		}
	}
}

// sweep drops the protections that have ended, unless their resource is uncovered, and reports whether anything changed.
func (p *protections) sweep() (changed bool) {
	type place struct {
		resource  schema.GroupResource
		namespace string
	}
	current, vouched := p.cluster.layout.Load(), map[place]bool{}
	p.mu.Lock()
	defer p.mu.Unlock()
	for seen, at := range p.endedAt {
		key := p.byWatcher[seen.watcher][seen.path].Key()
		where := place{key.Resource.GroupResource(), key.Namespace()}
		if _, asked := vouched[where]; !asked {
			vouched[where] = current.vouchesFor(where.resource, where.namespace)
		}
		if p.cluster.config.Clock.Since(at) < linger {
			p.sweepSoon.send()
		} else if vouched[where] {
			delete(p.endedAt, seen)
			deleteNested(p.byWatcher, seen.watcher, seen.path)
			deleteNested(p.byNamespace, where.namespace, seen)
			changed = true
		}
	}
	return p.owners.prune(changed, func(visit func(string, []metav1.OwnerReference, decide.Key)) {
		for name, records := range p.byNamespace {
			for _, record := range records {
				visit(name, record.Owners(), record.Key())
			}
			if namespace := current.namespace(name); namespace != nil {
				visit("", namespace.Owners(), anyValue(records).Key())
			}
		}
	}) || changed
}

func putNested[A, B comparable, V any](outer map[A]map[B]V, a A, b B, value V) {
	if outer[a] == nil {
		outer[a] = map[B]V{}
	}
	outer[a][b] = value
}

func deleteNested[A, B comparable, V any](outer map[A]map[B]V, a A, b B) {
	if delete(outer[a], b); len(outer[a]) == 0 {
		delete(outer, a)
	}
}

// anyValue returns one of the map's values, or the zero value.
func anyValue[K comparable, V any](values map[K]V) (value V) {
	for _, value = range values {
		break
	}
	return value
}
