package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/informers/internal/paging"
)

// A page is all that is ever in memory of a list's objects. Whole ones stay encoded until their turn.
const (
	metadataPage, metadataPageBytes = 2000, 8 << 20
	bodyPage, bodyPageBytes         = 250, 4 << 20
	// metadataByteTime is about what decoding takes, which happens inside the client.
	metadataByteTime = 4 * time.Nanosecond
	pageTimeout      = 70 * time.Second // just past the API server's own
)

// page is one answer to a list.
type page struct {
	metav1.ListMeta
	size int
	item func(i int) (Item, error)
}

// List hands over the objects one by one, and returns the version at which it began.
func (s Source) List(ctx context.Context, selector string, take func(Item)) (version string, err error) {
	pager := &paging.Pager{MaxObjects: metadataPage, MaxBytes: metadataPageBytes}
	if s.bodies != nil {
		pager = &paging.Pager{MaxObjects: bodyPage, MaxBytes: bodyPageBytes}
	}
	// No resourceVersion: that makes the list current, and makes the server honour the limit.
	for options := (metav1.ListOptions{LabelSelector: selector, FieldSelector: s.byFields}); ; {
		var next page
		bytes, err := pager.Read(ctx, func(ctx context.Context, limit int64) (objects int, err error) {
			options.Limit = limit
			next, err = s.page(ctx, options)
			return next.size, err
		})
		// A list that outlasts its token is offered another, with which the remaining pages are newer.
		if failure, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && version != "" &&
			failure.ErrStatus.Continue != "" && failure.ErrStatus.Continue != options.Continue {
			options.Continue = failure.ErrStatus.Continue
			continue
		} else if err != nil {
			return "", err
		}
		version = cmp.Or(version, next.ResourceVersion)
		for i := range next.size {
			read, err := next.item(i)
			if err != nil {
				return "", err
			}
			read.Decoding = cmp.Or(read.Decoding, time.Duration(bytes/int64(next.size))*metadataByteTime)
			read.LaterPage = i == 0 && options.Continue != ""
			if take(read); ctx.Err() != nil { // that may have cut its work short
				return "", ctx.Err()
			}
		}
		if options.Continue = next.Continue; options.Continue == "" {
			return version, nil
		}
	}
}

func (s Source) page(ctx context.Context, options metav1.ListOptions) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if s.bodies != nil {
		return s.pageOfBodies(ctx, options)
	}
	list, err := s.metadata.List(ctx, options)
	if err != nil {
		return page{}, err
	}
	return page{list.ListMeta, len(list.Items), func(i int) (Item, error) { return Item{Meta: &list.Items[i].ObjectMeta}, nil }}, nil
}

// pageOfBodies does without the dynamic client, which would decode all the objects at once, and twice.
func (s Source) pageOfBodies(ctx context.Context, options metav1.ListOptions) (page, error) {
	answer := s.request().SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Do(ctx)
	if err := answer.Error(); err != nil {
		return page{}, err
	}
	encoded, _ := answer.Raw()
	var list struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := utiljson.Unmarshal(encoded, &list); err != nil || list.Kind == "" || list.Items == nil && !strings.HasSuffix(list.Kind, "List") {
		return page{}, errors.New("the answer is not a list")
	}
	return page{list.Metadata, len(list.Items), func(i int) (Item, error) {
		began, object := time.Now(), &unstructured.Unstructured{}
		if err := utiljson.Unmarshal(list.Items[i], &object.Object); err != nil {
			return Item{}, errors.New("the list has what is not an object")
		}
		TypeAsItem(object, list.TypeMeta)
		read, _ := AsItem(object)
		read.Decoding = time.Since(began)
		return read, nil
	}}, nil
}

// TypeAsItem gives an object the type that its list implies. Kubernetes' own resources leave that out.
func TypeAsItem(object *unstructured.Unstructured, list metav1.TypeMeta) {
	if object.GetKind() == "" && object.GetAPIVersion() == "" {
		object.SetKind(strings.TrimSuffix(list.Kind, "List"))
		object.SetAPIVersion(list.APIVersion)
	}
}

// RequestFor returns a GET of the resource's objects as JSON.
func RequestFor(client rest.Interface, resource schema.GroupVersionResource, namespace string) *rest.Request {
	request := client.Get().AbsPath("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		request.AbsPath("/api", resource.Version)
	}
	return request.NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).SetHeader("Accept", runtime.ContentTypeJSON)
}
