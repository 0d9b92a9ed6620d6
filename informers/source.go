package informers

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
)

// A page is all that is ever in memory of a list's objects.
const (
	metadataPage = 2000
	bodyPage     = 250
)

// item is an object on its way to becoming a record. body is nil if only its metadata was read.
type item struct {
	meta *metav1.ObjectMeta
	body map[string]any
}

// asItem reports false for what is no object, such as the Status in an error event.
func asItem(object runtime.Object) (item, bool) {
	switch object := object.(type) {
	case *metav1.PartialObjectMetadata:
		return item{meta: &object.ObjectMeta}, true
	case *unstructured.Unstructured:
		fields, _ := object.Object["metadata"].(map[string]any)
		fields = maps.Clone(fields)
		delete(fields, "managedFields") // most of the work, and no guard reads it
		read := &metav1.ObjectMeta{}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, read) != nil {
			// Half-read labels could hide a protection. Without a UID, the object is kept as Unknown.
			read = &metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}
		}
		return item{read, object.Object}, true
	default:
		return item{}, false
	}
}

// source reads the objects of one area, either as protobuf metadata or whole.
type source struct {
	metadata metadata.ResourceInterface
	bodies   dynamic.ResourceInterface // used instead, if not nil
}

func (c *Cluster) source(where area, bodies bool) source {
	if bodies {
		return source{bodies: c.dynamic.Resource(where.resource.GroupVersionResource).Namespace(where.namespace)}
	}
	return source{metadata: c.metadata.Resource(where.resource.GroupVersionResource).Namespace(where.namespace)}
}

func (s source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if s.bodies != nil {
		return s.bodies.Watch(ctx, options)
	}
	return s.metadata.Watch(ctx, options)
}

func (s source) get(ctx context.Context, name string) (item, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var object runtime.Object
	var err error
	if s.bodies != nil {
		object, err = s.bodies.Get(ctx, name, metav1.GetOptions{})
	} else {
		object, err = s.metadata.Get(ctx, name, metav1.GetOptions{})
	}
	if err != nil {
		return item{}, err
	}
	read, _ := asItem(object)
	return read, nil
}

// list hands over the objects page by page, and returns the list's version.
func (s source) list(ctx context.Context, selector string, take func([]item)) (version string, err error) {
	// No resourceVersion: that makes the list current, and makes the server honour the limit.
	for options := (metav1.ListOptions{LabelSelector: selector}); ; {
		page, err := s.page(ctx, options)
		if err != nil {
			return "", err
		}
		var items []item
		if err := meta.EachListItem(page, func(object runtime.Object) error {
			read, _ := asItem(object)
			items = append(items, read)
			return nil
		}); err != nil {
			return "", err
		}
		take(items)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

type page interface {
	runtime.Object
	metav1.ListInterface
}

func (s source) page(ctx context.Context, options metav1.ListOptions) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if s.bodies != nil {
		options.Limit = bodyPage
		return s.bodies.List(ctx, options)
	}
	options.Limit = metadataPage
	return s.metadata.List(ctx, options)
}
