// Package source makes the requests that read objects: gets, paged lists and watches, as protobuf metadata or whole.
package source

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
)

// RequestTimeout bounds every request but lists and watches.
const RequestTimeout = 10 * time.Second

// Client is safe for concurrent use.
type Client struct {
	metadata metadata.Interface
	dynamic  dynamic.Interface
	rest     rest.Interface // the dynamic client's
}

// New needs an HTTP client that has paging.Transport.
func New(config *rest.Config, httpClient *http.Client) (*Client, error) {
	metadataClient, metadataErr := metadata.NewForConfigAndClient(config, httpClient)
	restClient, restErr := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), httpClient)
	return &Client{metadataClient, dynamic.New(restClient), restClient}, errors.Join(metadataErr, restErr)
}

// Source reads the objects of one area.
type Source struct {
	metadata metadata.ResourceInterface
	bodies   dynamic.ResourceInterface // used instead, if not nil
	request  func() *rest.Request      // lists the bodies
	resource schema.GroupResource
	byFields string // a field selector
}

// Metadata returns a Source of the objects' metadata.
func (c *Client) Metadata(where decide.Area) Source { return c.Of(where, false) }

// Bodies returns a Source of whole objects.
func (c *Client) Bodies(where decide.Area) Source { return c.Of(where, true) }

// Of is Bodies or Metadata.
func (c *Client) Of(where decide.Area, bodies bool) Source {
	version := where.Resource.GroupVersionResource
	if !bodies {
		return Source{resource: version.GroupResource(), metadata: c.metadata.Resource(version).Namespace(where.Namespace)}
	}
	return Source{
		resource: version.GroupResource(), bodies: c.dynamic.Resource(version).Namespace(where.Namespace),
		request: func() *rest.Request { return RequestFor(c.rest, version, where.Namespace) },
	}
}

// For reads an area as the rules need it.
func (c *Client) For(where decide.Area, rules ...*decide.Rule) Source {
	resource := *where.Resource
	for _, rule := range rules { // one that names a version has no other beside it
		resource.Version = cmp.Or(rule.Versions[where.Resource], resource.Version)
	}
	return c.Of(resource.In(where.Namespace), ReadsBodies(rules))
}

// ReadsBodies reports whether metadata is too little for one of the rules.
func ReadsBodies(rules []*decide.Rule) bool {
	return slices.ContainsFunc(rules, func(rule *decide.Rule) bool { return rule.ReadsBody })
}

// Where narrows lists and watches by a field selector.
func (s Source) Where(selector string) Source {
	s.byFields = selector
	return s
}

// Only narrows lists and watches to one name, unless that is empty.
func (s Source) Only(name string) Source {
	if name == "" {
		return s
	}
	return s.Where(fields.OneTermEqualSelector(metav1.ObjectNameField, name).String())
}

// Watch opens one request.
func (s Source) Watch(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	if options.FieldSelector = s.byFields; s.bodies != nil {
		return s.bodies.Watch(ctx, options)
	}
	return s.metadata.Watch(ctx, options)
}

// Get reads one object.
func (s Source) Get(ctx context.Context, name string) (Item, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var object runtime.Object
	var err error
	if s.bodies != nil {
		object, err = s.bodies.Get(ctx, name, metav1.GetOptions{})
	} else {
		object, err = s.metadata.Get(ctx, name, metav1.GetOptions{})
	}
	if err != nil {
		return Item{}, err
	}
	read, _ := AsItem(object)
	return read, nil
}

// GetByList is Get with the right to list.
func (s Source) GetByList(ctx context.Context, name string) (read Item, err error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	_, err = s.Only(name).List(ctx, "", func(each Item) {
		if each.Meta.Name == name {
			read = each
		}
	})
	if err == nil && read.Meta == nil {
		err = apierrors.NewNotFound(s.resource, name)
	}
	return read, err
}

// Fetch is Get, or GetByList if that is all that the verbs allow.
func (s Source) Fetch(ctx context.Context, name string, allowed decide.Verbs) (Item, error) {
	if allowed.Has(decide.List) && !allowed.Has(decide.Get) {
		return s.GetByList(ctx, name)
	}
	return s.Get(ctx, name)
}
