package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
)

const (
	requestTimeout = 10 * time.Second
	// newRightsCost makes one rules review serve the deletions of two seconds.
	newRightsCost    = 200
	newRightsTimeout = time.Second
)

// Client asks the API server. Calls of Look must come one at a time; the other methods are safe for concurrent use.
type Client struct {
	host          string
	clock         clock.PassiveClock
	discovery     *discovery.DiscoveryClient
	metadata      metadata.Interface
	authorization authorizationclient.AuthorizationV1Interface
	identity      authenticationclient.AuthenticationV1Interface
	newRights     *fresh.Cache[string, []*decide.Resource]

	// These belong to Look.
	answers map[decide.Target]answer
	round   int
}

// New returns a Client that has asked nothing yet.
func New(config *rest.Config, httpClient *http.Client, clock clock.PassiveClock) (*Client, error) {
	c := &Client{host: config.Host, clock: clock, newRights: fresh.New[string, []*decide.Resource](clock)}
	var errs [4]error
	c.discovery, errs[0] = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	c.metadata, errs[1] = metadata.NewForConfigAndClient(config, httpClient)
	c.authorization, errs[2] = authorizationclient.NewForConfigAndClient(config, httpClient)
	c.identity, errs[3] = authenticationclient.NewForConfigAndClient(config, httpClient)
	return c, errors.Join(errs[:]...)
}

// Raw returns a client for any path of the API server.
func (c *Client) Raw() rest.Interface { return c.discovery.RESTClient() }

// Username returns that of the credentials, or "" if they may not ask.
func (c *Client) Username(ctx context.Context) (string, error) {
	review, err := ask(ctx, c.identity.SelfSubjectReviews().Create, &authenticationv1.SelfSubjectReview{})
	if Denied(err) {
		return "", nil
	} else if err != nil {
		return "", fmt.Errorf("asking who lapse is: %w", err)
	}
	return review.Status.UserInfo.Username, nil
}

// Question says where rights matter, beside the whole cluster.
type Question struct {
	// Namespaces are those of the scope.
	Namespaces []string
	// ForPolicies is what policies need and the whole cluster does not grant.
	ForPolicies []decide.Target
	// Refused holds the areas where the server has just said 403.
	Refused map[decide.Area]bool
}

// Look finds out what lapse may do with what is served. One rules review for each namespace is the hint; access reviews
// decide, and are repeated only where the hint has changed or the server has just refused a request.
func (c *Client) Look(ctx context.Context, previous *Permissions, served *Catalog, question Question) (*Permissions, error) {
	scope := sets.New(question.Namespaces...).Insert("")
	tenants := tenantsOf(question.ForPolicies, scope)
	hints, err := c.rulesIn(ctx, sets.List(scope.Union(tenants)))
	if err != nil {
		return nil, err
	}
	targets := policyTargets(served, question.ForPolicies, tenants, hints)
	for _, where := range areasOf(served, question.Namespaces) {
		targets.Insert(decide.Target{Area: where})
	}
	answers, err := c.check(ctx, targets.UnsortedList(), hints, question.Refused)
	if err != nil {
		return nil, err
	}
	next := &Permissions{Catalog: served, Grants: grantsOf(answers, tenants, previous.Grants), Unknown: map[decide.Area]bool{}, hints: hints, tenantHints: map[string]rules{}}
	for tenant := range tenants {
		next.tenantHints[tenant] = hints[tenant]
		delete(hints, tenant)
	}
	for where, answer := range answers {
		next.Unsure = next.Unsure || answer.unsure != 0
		if where.Name == "" && (answer.unknown.Has(decide.List) || where.Resource.IsNamespaces() && answer.unknown.Has(decide.Watch)) {
			next.Unknown[where.Area] = true
		}
	}
	return next, nil
}

// areasOf lists where rights matter: the whole cluster for every resource, and each of the namespaces.
func areasOf(served *Catalog, namespaces []string) (areas []decide.Area) {
	for resource := range served.Expirable {
		if areas = append(areas, resource.Everywhere()); resource.Namespaced {
			for _, namespace := range namespaces {
				areas = append(areas, resource.In(namespace))
			}
		}
	}
	return areas
}

// CheckForNewRights marks the current permissions as outdated, and reports true, if lapse may by now list a resource
// that it was denied in a namespace. If the review fails, the last answer was a plain no, and stands.
func (c *Client) CheckForNewRights(ctx context.Context, current func() *Permissions, namespace string) bool {
	if _, reviewed := current().hintIn(namespace); !reviewed {
		namespace = ""
	}
	listable := c.newRights.Get(namespace, func() ([]*decide.Resource, int) { return c.findListable(ctx, current(), namespace), newRightsCost })
	known := current()
	hint, _ := known.hintIn(namespace)
	if !slices.ContainsFunc(listable, func(resource *decide.Resource) bool { return !hint.lists(resource) }) {
		return false
	}
	if _, isTenant := known.tenantHints[namespace]; !isTenant {
		namespace = ""
	}
	known.outdatedIn.Store(namespace, true)
	known.Outdated.Store(true)
	return true
}

func (c *Client) findListable(ctx context.Context, known *Permissions, namespace string) (denied []*decide.Resource) {
	hint, _ := known.hintIn(namespace)
	for resource := range known.Expirable {
		if !hint.lists(resource) && !known.Verbs(resource.In(namespace)).Has(decide.List) && (resource.Namespaced || namespace == "" || resource.BindsIntoNamespaces()) {
			denied = append(denied, resource)
		}
	}
	if len(denied) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, newRightsTimeout)
	defer cancel()
	now, _ := c.rulesOf(ctx, namespace)
	return slices.DeleteFunc(denied, func(resource *decide.Resource) bool { return !now.lists(resource) })
}
