package preview

import (
	"context"
	"errors"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// singleReads is how many owners of one resource a plan reads one by one, before it lists them all.
const singleReads = 20

// errRefused stands for the API server's message, which would name lapse's own account to a tenant.
var errRefused = errors.New("the right is lacking")

// kin implements decide.Kin from a survey.
type kin struct {
	*Preview
	ctx context.Context //nolint:containedctx // it lives for one call, and decide knows of no context
	// entries, unless nil, has each object in the preview's reach that a rule concerns.
	entries map[decide.Key]*entry
	// doomed, unless nil, is taken to go now, and nothing else is.
	doomed *decide.ObjectID
	reads  map[*decide.Resource]int
	listed map[*decide.Resource]map[string]*decide.Ties
}

func (p *Preview) newKin(ctx context.Context, entries map[decide.Key]*entry) *kin {
	return &kin{Preview: p, ctx: ctx, entries: entries, reads: map[*decide.Resource]int{}, listed: map[*decide.Resource]map[string]*decide.Ties{}}
}

func (k *kin) Resolve(kind schema.GroupVersionKind) *decide.Resource { return k.survey.Resolve(kind) }

// keyOf also reports whether a plan would have the object.
func (k *kin) keyOf(id decide.ObjectID) (_ decide.Key, planned bool) {
	only := k.config.Namespace
	return decide.Key{Resource: k.survey.Resource(id.Resource), Path: path.Join(id.Namespace, id.Name)},
		k.entries != nil && (only == "" || id.Namespace == only || id == decide.NamespaceID(only))
}

func (k *kin) Ties(id decide.ObjectID) (*decide.Ties, error) {
	key, planned := k.keyOf(id)
	switch {
	case key.Resource == nil:
		return nil, nil
	case k.entries[key] != nil:
		return k.entries[key].ties(), nil
	case key.Resource.IsNamespaces() && k.survey.Namespace(id.Name) != nil:
		ties, complete := k.survey.Namespace(id.Name).Ties()
		if complete {
			return ties, nil
		}
	case (key.Resource.IsNamespaces() || key.Resource.IsReleases()) && !k.mayGo(key) && k.doomed == nil:
		return nil, nil // so that nobody needs the right to read it
	case planned && !key.Resource.IsNamespaces():
		if k.reads[key.Resource]++; k.reads[key.Resource] == singleReads {
			k.list(key.Resource)
		}
		if all := k.listed[key.Resource]; all != nil {
			return all[key.Path], nil
		}
	}
	ties, err := k.survey.Ties(k.ctx, key)
	if apierrors.IsForbidden(err) {
		if !k.mayGo(key) && k.config.Live != nil {
			return nil, decide.ErrStays
		}
		err = errRefused
	}
	return ties, err
}

// mayGo reports whether the controller could delete the object, which it does only by a right on its resource.
func (k *kin) mayGo(key decide.Key) bool {
	return k.survey.MayDelete(key) && k.config.Scope.HasResource(key.Resource)
}

// list leaves the resource to single reads if it fails.
func (k *kin) list(resource *decide.Resource) {
	all := map[string]*decide.Ties{}
	if k.survey.List(k.ctx, resource, func(meta *metav1.ObjectMeta) { all[decide.KeyOf(resource, meta).Path] = decide.TiesOf(resource, meta) }) == nil {
		k.listed[resource] = all
	}
}

func (k *kin) Forecast(id decide.ObjectID) (decide.Verdict, error) {
	key, planned := k.keyOf(id)
	switch {
	case k.doomed != nil && id == *k.doomed:
		return k.supposeGone(key)
	case k.doomed != nil:
		return decide.Verdict{}, nil
	case k.entries[key] != nil:
		return k.entries[key].forecast, nil
	case planned || !k.mayGo(key):
		return decide.Verdict{}, nil
	}
	q := &inquiry{Preview: k.Preview, key: key, brief: true}
	if err := q.gather(k.ctx); err != nil {
		return decide.Verdict{}, err
	}
	return k.decider.Forecast(q.records, k.config.Now), nil
}

// supposeGone returns a forecast that deletes the object now, whatever keeps it.
func (k *kin) supposeGone(key decide.Key) (decide.Verdict, error) {
	q := &inquiry{Preview: k.Preview, key: key, brief: true}
	if err := q.gather(k.ctx); err != nil {
		return decide.Verdict{}, err
	}
	forecast := k.decider.Forecast(q.records, k.config.Now)
	return decide.Verdict{
		Reason: decide.Expired, Deadline: k.config.Now, Record: q.own, Release: k.survey.Release(q.own), Propagation: decide.Propagation(forecast.Rule, q.own),
	}, nil
}
