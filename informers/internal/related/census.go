package related

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

const (
	// A census serves for so many times as long as it took, so that a backlog spends a small part of its time on them.
	censusReuse = 10
	// A census that is quick is worth taking anew, and worth a worker's wait.
	quickCensus   = 250 * time.Millisecond
	censusTimeout = 2 * time.Minute
)

// place is a namespace or, if that is empty, what is cluster-scoped. With everywhere it is all namespaces.
type place struct {
	namespace  string
	everywhere bool
}

// census says who owns what in one place. No watch shows that, as few dependents have a label of lapse's.
type census struct {
	owned    map[types.UID][]dependent
	bound    map[decide.ObjectID][]dependent
	unlisted []*decide.Resource
	began    time.Time
	took     time.Duration
	err      error
}

type dependent struct {
	decide.Key
	uid types.UID
}

func (c *census) expired(now time.Time) bool { return now.Sub(c.began) >= censusReuse*c.took }

// need is that of one object that is about to be archived.
type need struct {
	asked, due  time.Time
	usuallyOwns bool
}

// serves is the stricter, the likelier the object is to own something and the less a new census would cost.
func (c *census) serves(n need) bool {
	switch quick := c.took < quickCensus; {
	case !c.began.Before(n.asked):
		return true
	case c.err != nil || c.expired(n.asked) || n.usuallyOwns && quick:
		return false
	default:
		return !n.usuallyOwns && !quick || !c.began.Before(n.due)
	}
}

// censuses takes one at a time in each place, and shares it.
type censuses struct {
	reader reader

	mu      sync.Mutex
	last    map[place]*census
	running map[place]*taking
}

type taking struct {
	began time.Time
	done  chan struct{}
	taken *census // set before done is closed
}

func (cs *censuses) get(ctx context.Context, where place, n need) (*census, error) {
	for {
		cs.mu.Lock()
		last, running := cs.last[where], cs.running[where]
		if last != nil && last.serves(n) {
			cs.mu.Unlock()
			return last, last.err
		} else if running == nil {
			running = &taking{began: cs.reader.Clock.Now(), done: make(chan struct{})}
			cs.running[where] = running
			cs.mu.Unlock()
			cs.take(ctx, where, running)
			return running.taken, running.taken.err
		}
		cs.mu.Unlock()
		select {
		case <-running.done:
		case <-cs.reader.Clock.After(quickCensus - cs.reader.Clock.Since(running.began)):
		}
		select {
		case <-running.done:
			if running.taken.serves(n) {
				return running.taken, running.taken.err
			}
		default: // so it is slow, and will announce its end
			return nil, decide.ErrCensusPending
		}
	}
}

func (cs *censuses) take(ctx context.Context, where place, running *taking) {
	running.taken = cs.reader.takeCensus(ctx, where)
	now := cs.reader.Clock.Now()
	cs.mu.Lock()
	maps.DeleteFunc(cs.last, func(_ place, old *census) bool { return old.expired(now) })
	cs.last[where] = running.taken
	delete(cs.running, where)
	cs.mu.Unlock()
	close(running.done)
	if cs.reader.Clock.Since(running.began) >= quickCensus {
		cs.reader.Wake(decide.OnCensus(where.namespace))
	}
}

func (r reader) takeCensus(ctx context.Context, where place) *census {
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	known, c := r.Snapshots.Coverage(), &census{owned: map[types.UID][]dependent{}, bound: map[decide.ObjectID][]dependent{}, began: r.Clock.Now()}
	var mu sync.Mutex
	var lists errgroup.Group
	lists.SetLimit(concurrentLists)
	for _, resource := range known.SortedExpirable() {
		if resource.Namespaced != (where != place{}) || resource.IsEvents() {
			continue
		}
		lists.Go(func() (err error) {
			area := resource.In(where.namespace)
			// One broken API group must not keep every object from going.
			listed := known.Verbs(area).Has(decide.List) && (!resource.Custom || known.Covers(resource.GroupResource()))
			if listed {
				_, err = r.Sources.Metadata(area).Fleeting().List(ctx, "", func(read source.Item) {
					mu.Lock()
					defer mu.Unlock()
					c.add(resource, read.Meta)
				})
			}
			if err != nil && !resource.Custom && !access.Denied(err) {
				return fmt.Errorf("cannot list %s: %v", area, err) //nolint:errorlint // a 404 here must not pass for the owner's own
			}
			if mu.Lock(); !listed || err != nil {
				c.unlisted = append(c.unlisted, resource)
			}
			mu.Unlock()
			return nil
		})
	}
	c.err = lists.Wait()
	c.took = r.Clock.Since(c.began)
	slices.SortFunc(c.unlisted, func(a, b *decide.Resource) int { return cmp.Compare(a.String(), b.String()) })
	return c
}

func (c *census) add(resource *decide.Resource, meta *metav1.ObjectMeta) {
	bindings := decide.Bindings(resource, meta, nil)
	if len(meta.OwnerReferences)+len(bindings) == 0 || decide.Remade(schema.GroupKind{Group: resource.Group, Kind: resource.Kind}, metav1.GetControllerOfNoCopy(meta)) {
		return
	}
	found := dependentOf(resource, meta)
	for _, owner := range meta.OwnerReferences {
		c.owned[owner.UID] = append(c.owned[owner.UID], found)
	}
	for _, binding := range bindings {
		c.bound[binding.ObjectID] = append(c.bound[binding.ObjectID], found)
	}
}

func dependentOf(resource *decide.Resource, meta *metav1.ObjectMeta) dependent {
	return dependent{decide.KeyOf(resource, meta), meta.UID}
}
