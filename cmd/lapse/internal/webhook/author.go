package webhook

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
)

// maxAuthorReviews bounds the access reviews for one policy.
const maxAuthorReviews = 512

// author collects the rights that the writer of a policy lacks.
type author struct {
	authenticationv1.UserInfo
	client  authorizationclient.SubjectAccessReviewInterface
	answers map[authorizationv1.ResourceAttributes]bool
	missing decide.Rights
	err     error // the first; it ends the reviews
}

func (s *Server) newAuthor(user authenticationv1.UserInfo) *author {
	return &author{UserInfo: user, client: s.reviews, answers: map[authorizationv1.ResourceAttributes]bool{}}
}

// need is a right on a resource: in the whole cluster or, unless namespaces is nil, in each of them.
type need struct {
	verbs      []string // one is enough
	resource   schema.GroupResource
	namespaces []string
	// subresource and names are empty unless they narrow it.
	subresource string
	names       []string
}

func needOn(rule *decide.Rule, resource *decide.Resource, namespaces []string, verbs ...string) need {
	if !resource.Namespaced {
		namespaces = nil
	}
	return need{verbs: verbs, resource: resource.Stored().GroupResource(), namespaces: namespaces, names: rule.Names[resource]}
}

// check keeps a policy from being a way to gain rights. Which objects go, and the counts in status, tell its author
// what its expressions have read.
func (a *author) check(ctx context.Context, compiled *policy.Policy, rule *decide.Rule) error {
	for _, resource := range rule.Resources {
		a.require(ctx, needOn(rule, resource, compiled.Namespaces(), "delete"))
		if resource.IsReleases() {
			a.requireMembers(ctx, rule.Namespace)
		}
		if compiled.HasExpressions() {
			a.require(ctx, needOn(rule, resource, compiled.Namespaces(), "get", "list"))
		}
	}
	if compiled.ReadsNamespace() {
		a.require(ctx, need{verbs: []string{"get"}, resource: schema.GroupResource{Resource: "namespaces"}, namespaces: compiled.Namespaces()})
	}
	for _, reach := range compiled.Reach() {
		a.require(ctx, need{[]string{reach.Verb}, reach.GroupResource, reach.Namespaces, reach.Subresource, slices.DeleteFunc([]string{reach.Name}, func(name string) bool { return name == "" })})
	}
	var advice string
	if slices.ContainsFunc(rule.Resources, (*decide.Resource).IsReleases) {
		advice = ". A release goes with its records and its members"
	} else if slices.ContainsFunc(a.missing, func(right decide.Right) bool { return right.Resource.Resource == kyverno.Any }) {
		advice = ". A lookup needs that unless its text names the resource"
	}
	switch {
	case a.err != nil:
		return fmt.Errorf("the author's rights cannot be checked: %w", a.err)
	case a.missing != nil:
		if slices.ContainsFunc(a.missing, func(right decide.Right) bool { return right.Namespace == "" }) {
			advice += ". A ClusterRole has yet to be bound to them"
		}
		return fmt.Errorf("%q cannot %s, and a policy can do only what its author can%s%s%s", a.Username, a.missing, advice, beforeCure, cure(a.missing, a.Username, false))
	default:
		return nil
	}
}

// requireMembers is for a policy on releases. One of the whole cluster can take members of any kind, anywhere.
func (a *author) requireMembers(ctx context.Context, namespace string) {
	if namespace == "" {
		a.require(ctx, need{verbs: []string{"delete"}, resource: schema.GroupResource{Group: kyverno.Any, Resource: kyverno.Any}})
		return
	}
	for _, resource := range helm.Usual() {
		a.require(ctx, need{verbs: []string{"delete"}, resource: resource, namespaces: []string{namespace}})
	}
}

func (a *author) require(ctx context.Context, wanted need) {
	resource := &decide.Resource{GroupVersionResource: wanted.resource.WithVersion("")}
	resource.Resource = strings.TrimSuffix(resource.Resource+"/"+wanted.subresource, "/")
	for _, namespace := range a.lacksIn(ctx, wanted) {
		if !slices.ContainsFunc(a.missing, func(known decide.Right) bool {
			return known.Verbs[0] == wanted.verbs[0] && known.Resource.String() == resource.String() && known.Namespace == namespace && slices.Equal(known.Names, wanted.names)
		}) {
			a.missing = append(a.missing, decide.Right{Verbs: wanted.verbs[:1], Resource: resource, Namespace: namespace, Names: append([]string(nil), wanted.names...)})
		}
	}
}

// lacksIn returns the namespaces in which the author does not have the right. An empty one stands for the whole cluster.
func (a *author) lacksIn(ctx context.Context, wanted need) []string {
	mayOn := func(namespace, name string) bool {
		return slices.ContainsFunc(wanted.verbs, func(verb string) bool {
			return a.may(ctx, authorizationv1.ResourceAttributes{
				Verb: verb, Namespace: namespace, Group: wanted.resource.Group, Resource: wanted.resource.Resource, Subresource: wanted.subresource, Name: name,
			})
		})
	}
	mayIn := func(namespace string) bool {
		return mayOn(namespace, "") || len(wanted.names) > 0 && !slices.ContainsFunc(wanted.names, func(name string) bool { return !mayOn(namespace, name) })
	}
	switch {
	case mayIn(""):
		return nil
	case wanted.namespaces == nil:
		return []string{""}
	default:
		return slices.DeleteFunc(slices.Clone(wanted.namespaces), mayIn)
	}
}

func (a *author) may(ctx context.Context, attributes authorizationv1.ResourceAttributes) bool {
	if allowed, known := a.answers[attributes]; known {
		return allowed
	}
	if len(a.answers) >= maxAuthorReviews && a.err == nil {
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
		User: a.Username, UID: a.UID, Groups: a.Groups, Extra: extra, ResourceAttributes: &attributes,
	}}, metav1.CreateOptions{})
	a.answers[attributes], a.err = err == nil && review.Status.Allowed, err
	return a.answers[attributes]
}
