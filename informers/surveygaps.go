package informers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers/internal/watch"
)

// note records a failure to read, if the controller may read the resource.
func (s *Survey) note(resource *decide.Resource, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch resource = resource.Stored(); {
	case err == nil || apierrors.IsNotFound(err):
	case !resource.IsNamespaces() && !s.cluster.snapshots.Load().ListsSomewhere(resource): // on Roles alone it gets those
	case apierrors.IsForbidden(err):
		s.refused[resource.String()] = true
		s.noteUnreadLocked(resource)
	default:
		s.noteUnreadLocked(resource)
		s.failures = append(s.failures, fmt.Sprintf("%s cannot be read, so what rests on them is left out, or Unknown: %v", resource, err))
	}
}

func (s *Survey) noteUnreadLocked(resource *decide.Resource) {
	if policy.Is(resource.GroupResource()) || resource.IsRenewals() && s.mayDeleteNamespaces() {
		s.unread[resource.String()] = true
	}
}

func (s *Survey) mayDeleteNamespaces() bool {
	return s.MayDelete(decide.Key{Resource: s.cluster.snapshots.Load().Catalog.Namespaces(), Path: s.config.Namespace})
}

// Unread names the resources that could not be read, and that could move the deadline of any object. It is empty if
// there is none.
func (s *Survey) Unread() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return abridged(slices.Sorted(maps.Keys(s.unread)))
}

func (s *Survey) noteWatch(spec watch.Spec, err error) {
	current := s.cluster.snapshots.Load()
	if spec.Resource != current.ConfigMaps() || spec.Name == "" {
		s.note(spec.Resource, err)
	} else if slices.ContainsFunc(current.SortedExpirable(), func(r *decide.Resource) bool { return kyverno.IsPolicies(r.GroupResource()) }) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failures = append(s.failures, fmt.Sprintf("Kyverno's resourceFilters cannot be read, so they are left out: %v", err))
	}
}

// Gaps says what could not be read.
func (s *Survey) Gaps() []string {
	gaps := slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.failures, s.look.Notes()))))
	if len(s.refused) > 0 {
		gaps = append(gaps, fmt.Sprintf("you may not read %s, so what rests on them is left out", abridged(slices.Sorted(maps.Keys(s.refused)))))
	}
	for _, group := range slices.Sorted(maps.Keys(s.cluster.snapshots.Load().FailedGroups)) {
		gaps = append(gaps, fmt.Sprintf("discovery of the API group %s fails, so its objects are left out, and expired Namespaces may wait", group))
	}
	return gaps
}

// Uncovered says which resources the controller may not list, so that a protection on them keeps no owner or Namespace.
func (s *Survey) Uncovered() string {
	var names []string
	current := s.cluster.snapshots.Load()
	for _, resource := range current.SortedExpirable() {
		if resource.Namespaced && current.Withholds(decide.List, resource.In(s.config.Namespace)) {
			names = append(names, resource.String())
		}
	}
	return abridged(names)
}

func abridged(names []string) string {
	const most = 40
	if len(names) > most {
		names = append(names[:most], fmt.Sprint("and ", len(names)-most, " more"))
	}
	return strings.Join(names, ", ")
}
