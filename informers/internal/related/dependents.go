package related

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// Dependents returns what Kubernetes would delete after the object, which fell due at that time. It leaves out
// a Namespace's contents. While another caller's slow reading is under way, it answers decide.ErrCensusPending.
func (r *Relations) Dependents(ctx context.Context, record *decide.Record, due time.Time) (found decide.Dependents, err error) {
	key := record.Key()
	places := []place{{namespace: key.Namespace()}}
	if !key.Resource.Namespaced {
		places = append(places, place{everywhere: true})
	}
	// A creation time is cut to the second.
	need := need{asked: r.reader.Clock.Now(), due: decide.Latest(due, record.Created().Add(time.Second))}
	var taken []*census
	for _, where := range places {
		// Few Namespaces own anything outside, and there are many of them to delete.
		need.usuallyOwns = key.Resource.UsuallyOwns() && (!where.everywhere || !key.Resource.IsNamespaces())
		each, err := r.censuses.get(ctx, where, need)
		if err != nil {
			return found, err
		}
		taken, found.Unlisted = append(taken, each), append(found.Unlisted, each.unlisted...)
	}
	seen := map[types.UID]bool{record.UID(): true}
	for owners := []dependent{{key, record.UID()}}; len(owners) > 0; owners = owners[1:] {
		below, err := r.reader.objectsDefinedBy(ctx, owners[0].Key)
		if err != nil {
			return found, err
		}
		for _, each := range taken {
			below = slices.Concat(below, each.owned[owners[0].uid], each.bound[owners[0].ID()])
		}
		for _, next := range below {
			if !seen[next.uid] && (!key.Resource.IsNamespaces() || next.Namespace() != key.Name()) {
				seen[next.uid], owners, found.Keys = true, append(owners, next), append(found.Keys, next.Key)
			}
		}
	}
	return found, nil
}

// objectsDefinedBy returns those of a CRD, if lapse may list them.
func (r reader) objectsDefinedBy(ctx context.Context, key decide.Key) (objects []dependent, err error) {
	if !key.Resource.IsDefinitions() {
		return nil, nil
	}
	resource := r.Resource(schema.ParseGroupResource(key.Name()))
	if resource == nil || !r.Snapshots.Load().Verbs(resource.Everywhere()).Has(decide.List) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	if _, err = r.Sources.Metadata(resource.Everywhere()).Fleeting().List(ctx, "", func(read source.Item) {
		objects = append(objects, dependentOf(resource, read.Meta))
	}); err != nil {
		return nil, fmt.Errorf("cannot list %s: %v", resource, err) //nolint:errorlint // as in takeCensus
	}
	return objects, nil
}
