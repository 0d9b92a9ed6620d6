package holders

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

const concurrentLists = 8

// ListOnce takes the place of Run for a single look at a cluster, and returns what Doubt would. It reads one namespace
// or, if that is empty, all. Where that is refused, it tries the fallback, unless that is empty.
func (s *Set[T]) ListOnce(ctx context.Context, namespace, fallback string, failed func(*decide.Resource, error)) decide.Veto {
	known := s.config.Snapshots.Coverage()
	var mu sync.Mutex
	var unread []string
	var lists errgroup.Group
	lists.SetLimit(concurrentLists)
	for _, resource := range s.holding(known.Snapshot) {
		lists.Go(func() error {
			err := s.list(ctx, resource.In(namespace))
			if err == nil || apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
				return nil
			} else if apierrors.IsForbidden(err) && fallback != "" && resource.Namespaced {
				_ = s.list(ctx, resource.In(fallback)) // it can only add to what is known
			}
			failed(resource, err)
			mu.Lock()
			defer mu.Unlock()
			unread = append(unread, resource.String())
			return nil
		})
	}
	_ = lists.Wait() // lists report through failed
	if len(unread) == 0 {
		return s.undiscovered(known)
	}
	what := slices.Min(unread)
	if len(unread) > 1 {
		what += fmt.Sprintf(" and %d more resources", len(unread)-1)
	}
	return decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("%s could go unseen, as not all %s can be read here", s.config.Relation, what)}
}

func (s *Set[T]) list(ctx context.Context, where decide.Area) error {
	_, err := s.config.Sources.Parts(where, s.config.Parts(where.Resource)).Fleeting().List(ctx, s.config.Selector(where.Resource), func(read source.Item) {
		if entry, keep := s.config.Reduce(where.Resource, read); keep {
			s.config.Replace(*new(T), entry)
		}
	})
	return err
}
