// Package source makes the requests that read objects: gets, paged lists and watches, of their metadata or their bodies.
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
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/informers/internal/excerpt"
)

// RequestTimeout bounds every request but lists and watches.
const RequestTimeout = 10 * time.Second

// Client is safe for concurrent use.
type Client struct {
	// StreamsLongLists has List try StreamList for what fills more than a page. It is set before the first.
	StreamsLongLists bool

	metadata metadata.Interface
	dynamic  dynamic.Interface
	lists    rest.Interface // and watches
}

// New needs an HTTP client that has paging.Transport.
func New(config *rest.Config, httpClient *http.Client) (*Client, error) {
	httpClient = new(*httpClient)
	httpClient.Transport = typedAnswers{httpClient.Transport}
	metadataClient, metadataErr := metadata.NewForConfigAndClient(config, httpClient)
	jsonClient, jsonErr := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), httpClient)
	// It can read a refusal in either encoding.
	listConfig := metadata.ConfigFor(config)
	listConfig.GroupVersion = &schema.GroupVersion{}
	listClient, listErr := rest.UnversionedRESTClientForConfigAndClient(listConfig, httpClient)
	return &Client{metadata: metadataClient, dynamic: dynamic.New(jsonClient), lists: listClient}, errors.Join(metadataErr, jsonErr, listErr)
}

// Source reads the objects of one area.
type Source struct {
	client    *Client
	resource  *decide.Resource
	namespace string
	bodies    bool
	excerpts  *excerpts // nil if lists and watches bring whole bodies, or none
	fleeting  bool
	byFields  string // a field selector
	byLabels  string // a label selector that takes the place of any other
	// fold is nil but for releases. The other fields are then those of their records.
	fold *fold
}

// Metadata returns a Source of the objects' metadata.
func (c *Client) Metadata(where decide.Area) Source { return c.Of(where, false) }

// Bodies returns a Source of whole objects.
func (c *Client) Bodies(where decide.Area) Source { return c.Of(where, true) }

// Of is Bodies or Metadata. A release has only metadata.
func (c *Client) Of(where decide.Area, bodies bool) Source {
	if where.Resource.IsReleases() {
		return Source{client: c, resource: where.Resource.Stored(), namespace: where.Namespace, byLabels: helm.Selector, fold: &fold{}}
	}
	return Source{client: c, resource: where.Resource, namespace: where.Namespace, bodies: bodies}
}

// For reads an area as the rules need it.
func (c *Client) For(where decide.Area, rules ...*decide.Rule) Source {
	resource := *where.Resource
	for _, rule := range rules { // one that names a version has no other beside it
		resource.Version = cmp.Or(rule.Versions[where.Resource], resource.Version)
	}
	return c.Of(resource.In(where.Namespace), ReadsBodies(rules, where.Resource)).excerpting(decide.PartsOf(rules))
}

// Parts reads at least those of each body. If they are empty, and not nil, it reads the metadata alone.
func (c *Client) Parts(where decide.Area, parts decide.Parts) Source {
	return c.Of(where, parts == nil || len(parts) > 0).excerpting(parts)
}

func (s Source) excerpting(parts decide.Parts) Source {
	if s.bodies && !s.resource.Custom {
		if plan := excerpt.New(s.resource.GroupVersion().WithKind(s.resource.Kind), parts); plan != nil {
			s.excerpts = &excerpts{plan: plan}
		}
	}
	return s
}

// JustMetadata returns a Source of the same objects' metadata, which is not Fleeting. For releases that is their records'.
func (s Source) JustMetadata() Source {
	s.bodies, s.excerpts, s.fleeting, s.fold = false, nil, false, nil
	return s
}

// In narrows the Source to a namespace. That is empty for a cluster-scoped resource.
func (s Source) In(namespace string) Source {
	s.namespace = namespace
	return s
}

// ReadsBodies reports whether the resource's metadata is too little for one of the rules.
func ReadsBodies(rules []*decide.Rule, resource *decide.Resource) bool {
	return slices.ContainsFunc(rules, func(rule *decide.Rule) bool { return rule.ReadsBody || slices.Contains(rule.ReadsBodyOf, resource) })
}

// Fleeting is for a reader that keeps neither an Item's Meta nor the maps in it. Lists and watches then use those again,
// which halves the garbage of a large list.
func (s Source) Fleeting() Source {
	s.fleeting = true
	return s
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

// request returns a list or a watch.
func (s Source) request(options metav1.ListOptions) *rest.Request {
	options.LabelSelector = cmp.Or(s.byLabels, options.LabelSelector)
	return RequestFor(s.client.lists, s.resource.GroupVersionResource, s.namespace).SetHeader("Accept", s.accept(!options.Watch)).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// RequestFor returns a GET of the resource's objects as JSON.
func RequestFor(client rest.Interface, resource schema.GroupVersionResource, namespace string) *rest.Request {
	request := client.Get().AbsPath("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		request.AbsPath("/api", resource.Version)
	}
	return request.NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).SetHeader("Accept", runtime.ContentTypeJSON)
}

// Get reads one object.
func (s Source) Get(ctx context.Context, name string) (Item, error) {
	if s.fold != nil {
		return s.getRelease(ctx, name)
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	if s.bodies {
		object, err := s.client.dynamic.Resource(s.resource.GroupVersionResource).Namespace(s.namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return Item{}, err
		}
		return wholeItem(object), nil
	}
	object, err := s.client.metadata.Resource(s.resource.GroupVersionResource).Namespace(s.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Item{}, err
	}
	return Item{Meta: &object.ObjectMeta}, nil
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
		err = apierrors.NewNotFound(s.resource.GroupResource(), name)
	}
	return read, err
}

// Fetch is Get, or GetByList if that is all that the verbs allow.
func (s Source) Fetch(ctx context.Context, name string, allowed decide.Verbs) (Item, error) {
	if allowed.Has(decide.List) && !allowed.Has(decide.Get) && s.fold == nil {
		return s.GetByList(ctx, name)
	}
	return s.Get(ctx, name)
}
