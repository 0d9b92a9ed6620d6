package webhook

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
)

// maxAuthorReviews bounds the access reviews for one policy.
const maxAuthorReviews = 512

// checkAuthor keeps a policy from being a way to gain rights.
func (s *Server) checkAuthor(ctx context.Context, user authenticationv1.UserInfo, compiled *policy.Policy, rule *decide.Rule) error {
	author := &author{UserInfo: user, client: s.reviews}
	for _, resource := range rule.Resources {
		author.require(ctx, "delete", resource, compiled.Namespaces())
		// The counts in status would tell an author what an expression finds in a Secret.
		if compiled.HasExpressions() && resource.String() == "secrets" {
			author.require(ctx, "get", resource, compiled.Namespaces())
		}
	}
	switch {
	case author.err != nil:
		return fmt.Errorf("the author's rights cannot be checked: %w", author.err)
	case author.missing != nil:
		return fmt.Errorf("%q cannot %s, and a policy can do only what its author can. This ClusterRole grants that, once it is bound to them:\n%s",
			user.Username, author.missing, clusterRole(author.missing, false))
	default:
		return nil
	}
}

// author collects the rights that the writer of a policy lacks.
type author struct {
	authenticationv1.UserInfo
	client  authorizationclient.SubjectAccessReviewInterface
	reviews int
	missing decide.Rights
	err     error // the first; it ends the reviews
}

// require takes a right in the whole cluster or, unless namespaces is nil, in each of them.
func (a *author) require(ctx context.Context, verb string, resource *decide.Resource, namespaces []string) {
	if a.may(ctx, verb, resource, "") {
		return
	}
	if namespaces == nil || !resource.Namespaced {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		if namespace == "" || !a.may(ctx, verb, resource, namespace) {
			a.missing = append(a.missing, decide.Right{Verbs: []string{verb}, Resource: resource, Namespace: namespace})
		}
	}
}

func (a *author) may(ctx context.Context, verb string, resource *decide.Resource, namespace string) bool {
	if a.reviews++; a.reviews > maxAuthorReviews && a.err == nil {
		a.err = fmt.Errorf("that takes more than %d reviews: split the policy", maxAuthorReviews)
	}
	if a.err != nil {
		return false
	}
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range a.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	review, err := a.client.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: a.Username, UID: a.UID, Groups: a.Groups, Extra: extra,
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Namespace: namespace, Group: resource.Group, Version: resource.Version, Resource: resource.Resource,
		},
	}}, metav1.CreateOptions{})
	a.err = err
	return err == nil && review.Status.Allowed
}
