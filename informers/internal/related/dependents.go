package related

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

// Dependents returns what the garbage collector would delete after the object, which fell due at that time. It leaves out
// a Namespace's contents. While another caller's slow reading is under way, it answers decide.ErrCensusPending.
func (r *Relations) Dependents(ctx context.Context, record *decide.Record, due time.Time) (found decide.Dependents, err error) {
	key := record.Key()
	places := []place{{namespace: key.Namespace()}}
	if !key.Resource.Namespaced && !key.Resource.IsNamespaces() {
		places = append(places, place{everywhere: true})
	}
	// A creation time is cut to the second.
	need := need{asked: r.reader.Clock.Now(), due: decide.Latest(due, record.Created().Add(time.Second)), usuallyOwns: key.Resource.UsuallyOwns()}
	var taken []*census
	for _, where := range places {
		each, err := r.censuses.get(ctx, where, need)
		if err != nil {
			return found, err
		}
		taken, found.Unlisted = append(taken, each), append(found.Unlisted, each.unlisted...)
	}
	seen := map[types.UID]bool{record.UID(): true}
	for owners := []types.UID{record.UID()}; len(owners) > 0; owners = owners[1:] {
		for _, each := range taken {
			for _, next := range each.owned[owners[0]] {
				if !seen[next.uid] {
					seen[next.uid], owners, found.Keys = true, append(owners, next.uid), append(found.Keys, next.Key)
				}
			}
		}
	}
	return found, nil
}
