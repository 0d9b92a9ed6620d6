package related

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
	"github.com/kube-lapse/lapse/informers/internal/graph"
	"github.com/kube-lapse/lapse/informers/internal/nested"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// contents finds the protected objects that no label selects: all that is in a protected namespace, and those with the
// annotation. Only a cluster-scoped object can take the first along, so they are listed before one of those goes.
type contents struct {
	reader   reader
	graph    *graph.Graph
	reads    *fresh.Cache[string, listFailures]
	refusals refusals
	slots    chan struct{} // bounds the lists of all workers together

	mu      sync.Mutex
	sources map[string]map[schema.GroupResource]*graph.Source // by namespace
}

const (
	concurrentLists = 16
	// brokenTimeout is all the time that a list gets if its resource is known to be broken.
	brokenTimeout = time.Second
)

// listFailures holds that of a resource which is built in or was thought to work, and that of any, if there are such.
type listFailures struct{ unexpected, some error }

func newContents(reader reader, protections *graph.Graph) *contents {
	return &contents{
		reader: reader, graph: protections, reads: fresh.New[string, listFailures](reader.Ageing), slots: make(chan struct{}, concurrentLists),
		sources: map[string]map[schema.GroupResource]*graph.Source{}, refusals: refusals{byNamespace: map[string]map[*decide.Resource]bool{}},
	}
}

func (c *contents) covers(namespace string) bool {
	return c.reader.Guards.ProtectsNamespace(namespace) || c.reader.Snapshots.Load().Namespace(namespace).CoversContents()
}

// inspect shows the graph what a cluster-scoped object could take along. It returns a veto for what cannot be listed.
func (c *contents) inspect(ctx context.Context, key decide.Key, ownToo bool) decide.Veto {
	covered := slices.DeleteFunc(c.reader.Snapshots.Load().NamespaceNames(), func(name string) bool { return !c.covers(name) })
	slices.Sort(covered)
	groups := [][]string{covered}
	if ownToo && key.Resource.DeletesNamespace() {
		groups = append(groups, []string{key.Name()})
	}
	for _, namespaces := range groups {
		failures := c.reads.Get(strings.Join(namespaces, ","), func() (listFailures, int) { return c.list(ctx, namespaces) })
		err := failures.unexpected
		if key.Resource.DeletesNamespace() || key.Resource.IsDefinitions() {
			err = failures.some
		}
		if err != nil {
			return decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("it may take along a protected object: %.512v", err), Recheck: failureRecheck}
		}
	}
	return decide.Veto{}
}

// list goes round again after a new refusal, as the other lists have counted on that one.
func (c *contents) list(ctx context.Context, namespaces []string) (failures listFailures, requests int) {
	for before := -1; before != c.refusals.count(); {
		before = c.refusals.count()
		var more int
		failures, more = c.listAll(ctx, namespaces)
		requests += more
	}
	return failures, requests
}

// shows reports whether an area's own list can be counted on.
func (c *contents) shows(known *snapshot.Coverage, where decide.Area) bool {
	return known.Covers(where.Resource.GroupResource()) && known.Verbs(where).Has(decide.List) && !c.refusals.has(where)
}

func (c *contents) listAll(ctx context.Context, namespaces []string) (failures listFailures, requests int) {
	var mu sync.Mutex
	var lists sync.WaitGroup
	known := c.reader.Snapshots.Coverage()
	for _, resource := range slices.Concat(known.SortedExpirable(), known.Unwatchable) {
		if !resource.Namespaced || resource.IsEvents() {
			continue
		}
		// A resource that is broken must not stall the worker nor, if it is a custom one, what it does not hold.
		broken := !known.Covers(resource.GroupResource())
		places := namespaces
		if len(namespaces) > source.MaxNamespaceLists && known.Verbs(resource.Everywhere()).Has(decide.List) {
			places = []string{""}
		}
		for _, place := range places {
			if !worthListing(known, resource.In(place)) {
				continue
			}
			c.slots <- struct{}{}
			lists.Go(func() {
				defer func() { <-c.slots }()
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				if broken {
					defer time.AfterFunc(brokenTimeout, cancel).Stop()
				}
				pages, err := c.listIn(ctx, known, resource.In(place), namespaces)
				mu.Lock()
				defer mu.Unlock()
				if requests += pages; err != nil {
					if failures.some = err; !broken || !resource.Custom {
						failures.unexpected = err
					}
				}
			})
		}
	}
	lists.Wait()
	return failures, requests
}

// worthListing holds for a right that is unknown too: the list may well succeed.
func worthListing(known *snapshot.Coverage, where decide.Area) bool {
	return known.Verbs(where).Has(decide.List) || known.Unknown[where] || known.Unknown[where.Resource.Everywhere()] ||
		!known.Expirable[where.Resource] && known.MayList(where.Resource.GroupResource())
}

// listIn replaces what is known of an area or, if that is the whole cluster, of its part in each of the namespaces.
func (c *contents) listIn(ctx context.Context, known *snapshot.Coverage, where decide.Area, namespaces []string) (pages int, err error) {
	if where.Namespace != "" {
		namespaces = []string{where.Namespace}
	}
	found := map[string]map[decide.ObjectID]graph.Object{}
	for _, namespace := range namespaces {
		found[namespace] = map[decide.ObjectID]graph.Object{}
	}
	pages = 1
	_, err = c.reader.Sources.Of(where, where.Resource.IsPods() && known.NodesCanGo).List(ctx, "", func(read source.Item) {
		if read.LaterPage {
			pages++
		}
		if objects := found[read.Meta.Namespace]; objects != nil {
			c.add(known, objects, where.Resource, read)
		}
	})
	if c.refusals.note(where, access.Denied(err)); access.Denied(err) {
		c.reader.Refused(where.Resource, decide.List, "")
		return pages, nil
	} else if err != nil {
		return pages, fmt.Errorf("cannot list %s: %w", where, err)
	}
	for namespace, objects := range found {
		c.replace(namespace, where.Resource.GroupResource(), objects)
	}
	return pages, nil
}

// protectionOf returns the end of what protects an object, and whether its Namespace alone holds itself for that long.
func (c *contents) protectionOf(resource *decide.Resource, meta *metav1.ObjectMeta) (until time.Time, covered, protected bool) {
	if covered = c.covers(meta.Namespace); covered && !c.reader.Guards.ProtectsNamespace(meta.Namespace) {
		if namespace := c.reader.Snapshots.Load().Namespace(meta.Namespace); namespace != nil {
			until = namespace.ProtectedUntil()
		}
	}
	if covered && until.IsZero() {
		return until, true, !decide.ServesItsNode(resource, meta)
	}
	// A copy is left to its watch, which has the Service that it belongs to.
	if own := c.reader.Guards.Record(resource, meta); own.Protected() && !own.ProtectedAsCopy() && (!covered || decide.Outlasts(own.ProtectedUntil(), until)) {
		return own.ProtectedUntil(), false, true
	}
	return until, covered, covered && !decide.ServesItsNode(resource, meta)
}

// add keeps the ties that lead out of the namespace, and those to an owner whose own list may not show where it leads.
// The Namespace and the CRD need just the object whose protection lasts longest to be held.
func (c *contents) add(known *snapshot.Coverage, objects map[decide.ObjectID]graph.Object, resource *decide.Resource, read source.Item) {
	until, covered, protected := c.protectionOf(resource, read.Meta)
	if !protected {
		return
	}
	object := graph.Object{UID: read.Meta.UID, Until: until, Owners: slices.DeleteFunc(read.Meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
		of, doubt := c.reader.Resolve(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), time.Time{})
		return doubt == nil && (of == nil || of.Namespaced && c.shows(known, of.In(read.Meta.Namespace)))
	})}
	if resource.IsPods() {
		object.Bindings = decide.Bindings(resource, read.Meta, read.Body)
	}
	if len(object.Owners)+len(object.Bindings) > 0 || (resource.Custom || !covered) && outlastsAll(until, objects) {
		objects[decide.ObjectID{Resource: resource.GroupResource(), Namespace: read.Meta.Namespace, Name: read.Meta.Name}] = object
	}
}

func outlastsAll(until time.Time, objects map[decide.ObjectID]graph.Object) bool {
	for _, other := range objects {
		if !decide.Outlasts(until, other.Until) {
			return false
		}
	}
	return true
}

func (c *contents) replace(namespace string, resource schema.GroupResource, objects map[decide.ObjectID]graph.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	source := c.sources[namespace][resource]
	if source == nil {
		source = c.graph.NewSource(graph.SourceConfig{Complete: true, Listed: true, Lasting: !access.IsBuiltIn(resource.Group)})
	}
	if source.Replace(objects); len(objects) > 0 {
		nested.Put(c.sources, namespace, resource, source)
	} else {
		nested.Delete(c.sources, namespace, resource)
	}
}

// recheck lists again the place of a protected object, if that is how it was found. What fails stays as it is.
func (c *contents) recheck(ctx context.Context, protected decide.ObjectID) {
	c.mu.Lock()
	known := c.sources[protected.Namespace][protected.Resource] != nil
	c.mu.Unlock()
	switch reader := c.reader; {
	case !known:
	case reader.Resource(protected.Resource) != nil:
		_, _ = c.listIn(ctx, reader.Snapshots.Coverage(), reader.Resource(protected.Resource).In(protected.Namespace), nil)
	case reader.Vouches(protected.Resource, protected.Namespace, false):
		c.replace(protected.Namespace, protected.Resource, nil)
	}
}

func (c *contents) forget(namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, source := range c.sources[namespace] {
		source.Replace(nil)
	}
	delete(c.sources, namespace)
	c.refusals.forget(namespace)
	c.reads.Clear()
}
