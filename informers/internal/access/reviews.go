package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kube-lapse/lapse/decide"
)

const (
	concurrentReviews = 16
	// rechecksPerRound bounds the access reviews for answers that the rules cannot vouch for.
	rechecksPerRound = 8
	// A rules review needs a namespace. No Namespace can have this name, so the answer holds cluster-wide rules alone.
	noNamespace = "lapse.dev"
)

type answer struct {
	hinted, granted decide.Verbs
	// unsure holds the verbs that the last review left open, and unknown those of them that none has ever settled.
	unsure, unknown decide.Verbs
	round           int // when it was reviewed
}

// rules is the answer to a rules review. It is incomplete when an authorizer, such as a cloud's webhook, cannot list its rules.
type rules authorizationv1.SubjectRulesReviewStatus

func (r rules) verbsOn(group, resource string) decide.Verbs {
	return r.verbsOnNamed(group, resource, "")
}

func (r rules) verbsOnNamed(group, resource, name string) (hinted decide.Verbs) {
	covers := func(values []string, value string) bool {
		return slices.Contains(values, "*") || slices.Contains(values, value)
	}
	for _, rule := range r.ResourceRules {
		if (len(rule.ResourceNames) == 0 || name != "" && slices.Contains(rule.ResourceNames, name)) && covers(rule.APIGroups, group) && (resource == "" || covers(rule.Resources, resource)) {
			hinted |= decide.VerbsNamed(rule.Verbs)
		}
	}
	return hinted
}

func (r rules) lists(resource *decide.Resource) bool {
	return r.verbsOn(resource.Group, resource.Resource).Has(decide.List)
}

// mayList reports whether lapse could have the right to list the resource or, without one, some resource of the group.
func (r rules) mayList(group, resource string) bool {
	return r.Incomplete || r.verbsOn(group, resource).Has(decide.List)
}

// rulesIn reviews the rules of each namespace. The empty one stands for the whole cluster.
func (c *Client) rulesIn(ctx context.Context, namespaces []string) (map[string]rules, error) {
	hints := map[string]rules{}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReviews)
	for _, namespace := range namespaces {
		group.Go(func() error {
			hint, err := c.rulesOf(ctx, namespace)
			mu.Lock()
			defer mu.Unlock()
			hints[namespace] = hint
			return err
		})
	}
	return hints, group.Wait()
}

func (c *Client) rulesOf(ctx context.Context, namespace string) (rules, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	review, err := ask(ctx, c.authorization.SelfSubjectRulesReviews().Create, &authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: cmp.Or(namespace, noNamespace)},
	})
	if err != nil {
		return rules{}, fmt.Errorf("reviewing lapse's rules: %w", err)
	}
	review.Status.Incomplete = review.Status.Incomplete || review.Status.EvaluationError != ""
	return rules(review.Status), nil
}

// check returns the answer for each target. refused holds the areas where the server has just said 403.
func (c *Client) check(ctx context.Context, targets []decide.Target, hints map[string]rules, refused map[decide.Area]bool) (map[decide.Target]answer, error) {
	c.round++
	answers := make(map[decide.Target]answer, len(targets))
	var stale, doubtful []decide.Target
	for _, where := range targets {
		hint := hints[where.Namespace]
		hinted := hint.verbsOnNamed(where.Resource.Group, where.Resource.Resource, where.Name)
		last, known := c.answers[where]
		switch {
		case !known || last.hinted != hinted || last.unsure != 0 || refused[where.Area]:
			stale = append(stale, where)
		case hint.Incomplete || last.granted != hinted:
			doubtful = append(doubtful, where)
		}
		if last.hinted = hinted; !known {
			last.unknown = decide.AllVerbs
		}
		answers[where] = last
	}
	slices.SortFunc(doubtful, func(a, b decide.Target) int { return answers[a].round - answers[b].round })
	stale = append(stale, doubtful[:min(len(doubtful), rechecksPerRound)]...)

	reviewed := make([]answer, len(stale))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReviews)
	for i, where := range stale {
		possible := answers[where].hinted
		if hints[where.Namespace].Incomplete {
			possible = decide.AllVerbs
		}
		group.Go(func() (err error) {
			reviewed[i].granted, reviewed[i].unsure, err = c.Review(ctx, where, possible)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, where := range stale {
		last, unsure := answers[where], reviewed[i].unsure
		answers[where] = answer{hinted: last.hinted, granted: reviewed[i].granted | last.granted&unsure, unsure: unsure, unknown: last.unknown & unsure, round: c.round}
	}
	c.answers = answers
	return answers, nil
}

// Review asks which of those verbs are granted, and of which the authorizer cannot say.
func (c *Client) Review(ctx context.Context, where decide.Target, possible decide.Verbs) (granted, unsure decide.Verbs, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for verb := decide.Get; verb <= decide.Delete; verb <<= 1 {
		if !possible.Has(verb) {
			continue
		}
		review, err := ask(ctx, c.authorization.SelfSubjectAccessReviews().Create, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: where.Namespace, Name: where.Name, Verb: verb.String(),
				Group: where.Resource.Group, Version: where.Resource.Version, Resource: where.Resource.Resource,
			}},
		})
		if err != nil {
			return 0, 0, fmt.Errorf("reviewing the right to %s %s: %w", verb, where.Area, err)
		}
		switch Allowed(review.Status) {
		case Yes:
			granted |= verb
		case Unknown:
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
