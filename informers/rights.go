package informers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

const (
	concurrentReviews = 16
	// rechecksPerRound bounds the access reviews for answers that the rules cannot vouch for.
	rechecksPerRound = 8
	// A rules review needs a namespace. No Namespace can have this name, so the answer holds cluster-wide rules alone.
	noNamespace = "lapse.dev"
)

// verbs is a set of the verbs that expiry needs.
type verbs uint8

const (
	verbGet verbs = 1 << iota
	verbList
	verbWatch
	verbDelete
	verbsToRead      = verbList | verbWatch
	verbsToExpire    = verbsToRead | verbDelete
	verbsForPolicies = verbsToExpire | verbGet
	verbsForKyverno  = verbList | verbDelete
)

func (v verbs) has(wanted verbs) bool { return v&wanted == wanted }

func (v verbs) String() string { return strings.Join(v.names(), " and ") }

func (v verbs) names() (names []string) {
	for i, name := range []string{"get", "list", "watch", "delete"} {
		if v.has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

// area is a resource in one namespace or, with an empty namespace, in the whole cluster.
type area struct {
	resource  *decide.Resource
	namespace string
}

func (a area) String() string {
	if a.namespace == "" {
		return a.resource.String()
	}
	return fmt.Sprintf("%s in %q", a.resource, a.namespace)
}

// rights finds out what lapse may do. One rules review per round is the hint; access reviews decide, and are repeated
// only where the hint has changed. All but review and rulesOf belongs to the refresh goroutine.
type rights struct {
	client  authorizationclient.AuthorizationV1Interface
	answers map[area]answer
	round   int
}

type answer struct {
	hinted, granted verbs
	// unsure holds the verbs that the last review left open, and unknown those of them that none has ever settled.
	unsure, unknown verbs
	round           int // when it was reviewed
}

// rules is the answer to a rules review. It is incomplete when an authorizer, such as a cloud's webhook, cannot list its rules.
type rules authorizationv1.SubjectRulesReviewStatus

func (r rules) verbsOn(group, resource string) verbs { return r.verbsOnNamed(group, resource, "") }

func (r rules) verbsOnNamed(group, resource, name string) verbs {
	covers := func(values []string, value string) bool {
		return slices.Contains(values, "*") || slices.Contains(values, value)
	}
	var hinted verbs
	for _, rule := range r.ResourceRules {
		if len(rule.ResourceNames) > 0 && !slices.Contains(rule.ResourceNames, name) || !covers(rule.APIGroups, group) || resource != "" && !covers(rule.Resources, resource) {
			continue
		}
		for verb := verbGet; verb <= verbDelete; verb <<= 1 {
			if covers(rule.Verbs, verb.String()) {
				hinted |= verb
			}
		}
	}
	return hinted
}

func (r rules) lists(resource *decide.Resource) bool {
	return r.verbsOn(resource.Group, resource.Resource).has(verbList)
}

// mayList reports whether lapse could have the right to list the resource or, without one, some resource of the group.
func (r rules) mayList(group, resource string) bool {
	return r.Incomplete || r.verbsOn(group, resource).has(verbList)
}

// rulesIn reviews the cluster-wide rules, under the empty name, and those of each namespace.
func (r *rights) rulesIn(ctx context.Context, namespaces []string) (map[string]rules, error) {
	hints := map[string]rules{}
	for _, namespace := range append([]string{""}, namespaces...) {
		var err error
		if hints[namespace], err = r.rulesOf(ctx, namespace); err != nil {
			return nil, err
		}
	}
	return hints, nil
}

func (r *rights) rulesOf(ctx context.Context, namespace string) (rules, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	review, err := ask(ctx, r.client.SelfSubjectRulesReviews().Create, &authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: cmp.Or(namespace, noNamespace)},
	})
	if err != nil {
		return rules{}, fmt.Errorf("reviewing lapse's rules: %w", err)
	}
	review.Status.Incomplete = review.Status.Incomplete || review.Status.EvaluationError != ""
	return rules(review.Status), nil
}

// check returns the answer for each area. refused holds the areas where the server has just said 403.
func (r *rights) check(ctx context.Context, areas []area, hints map[string]rules, refused map[area]bool) (map[area]answer, error) {
	r.round++
	answers := make(map[area]answer, len(areas))
	var stale, doubtful []area
	for _, where := range areas {
		hint := hints[where.namespace]
		hinted := hint.verbsOn(where.resource.Group, where.resource.Resource)
		last, known := r.answers[where]
		switch {
		case !known || last.hinted != hinted || last.unsure != 0 || refused[where]:
			stale = append(stale, where)
		case hint.Incomplete || last.granted != hinted:
			doubtful = append(doubtful, where)
		}
		if last.hinted = hinted; !known {
			last.unknown = verbsForPolicies
		}
		answers[where] = last
	}
	slices.SortFunc(doubtful, func(a, b area) int { return answers[a].round - answers[b].round })
	stale = append(stale, doubtful[:min(len(doubtful), rechecksPerRound)]...)

	reviewed := make([]answer, len(stale))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReviews)
	for i, where := range stale {
		possible := answers[where].hinted
		if hints[where.namespace].Incomplete {
			possible = verbsForPolicies
		}
		group.Go(func() (err error) {
			reviewed[i].granted, reviewed[i].unsure, err = r.review(ctx, where, possible)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, where := range stale {
		last, unsure := answers[where], reviewed[i].unsure
		answers[where] = answer{hinted: last.hinted, granted: reviewed[i].granted | last.granted&unsure, unsure: unsure, unknown: last.unknown & unsure, round: r.round}
	}
	r.answers = answers
	return answers, nil
}

func (r *rights) review(ctx context.Context, where area, possible verbs) (granted, unsure verbs, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for verb := verbGet; verb <= verbDelete; verb <<= 1 {
		if !possible.has(verb) {
			continue
		}
		review, err := ask(ctx, r.client.SelfSubjectAccessReviews().Create, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: where.namespace, Verb: verb.String(),
				Group: where.resource.Group, Version: where.resource.Version, Resource: where.resource.Resource,
			}},
		})
		if err != nil {
			return 0, 0, fmt.Errorf("reviewing the right to %s %s: %w", verb, where, err)
		}
		switch access.Allowed(review.Status) {
		case access.Yes:
			granted |= verb
		case access.Unknown:
			unsure |= verb
		}
	}
	return granted, unsure, nil
}

// ask tries a review a few times. A round needs all of its hundreds, and would never end on a server that fails some.
func ask[T any](ctx context.Context, create func(context.Context, *T, metav1.CreateOptions) (*T, error), review *T) (answer *T, err error) {
	err = retry.OnError(retry.DefaultBackoff, func(error) bool { return ctx.Err() == nil }, func() (err error) {
		answer, err = create(ctx, review, metav1.CreateOptions{})
		return err
	})
	return answer, cmp.Or(err, ctx.Err())
}
