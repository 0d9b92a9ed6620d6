package informers

import (
	"cmp"
	"context"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
)

// item is an object on its way to becoming a record. body is nil if only its metadata was read.
type item struct {
	meta *metav1.ObjectMeta
	body map[string]any
	live bool // it came as a change, and not in a list
	// The rest is for one from a list.
	decoding  time.Duration // the CPU time that it has taken
	laterPage bool          // it is the first of a page after the first, and so has cost one more request
}

// managedFields has them even where asItem has left them out.
func (i item) managedFields() []metav1.ManagedFieldsEntry {
	if i.body == nil {
		return i.meta.ManagedFields
	}
	return (&unstructured.Unstructured{Object: i.body}).GetManagedFields()
}

// asItem reports false for what is no object, such as the Status in an error event.
func asItem(object runtime.Object) (item, bool) {
	switch object := object.(type) {
	case *metav1.PartialObjectMetadata:
		return item{meta: &object.ObjectMeta}, true
	case *unstructured.Unstructured:
		content, _ := object.Object["metadata"].(map[string]any)
		content = maps.Clone(content)
		delete(content, "managedFields") // most of the work, and seldom needed
		read := &metav1.ObjectMeta{}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(content, read) != nil {
			// Half-read labels could hide a protection. Without a UID, the object is kept as Unknown.
			read = &metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}
		}
		return item{meta: read, body: object.Object}, true
	default:
		return item{}, false
	}
}

// source reads the objects of one area, either as protobuf metadata or whole.
type source struct {
	metadata metadata.ResourceInterface
	bodies   dynamic.ResourceInterface // used instead, if not nil
	request  func() *rest.Request      // lists the bodies
	byFields string                    // a field selector, unless there is a name
	name     string                    // of the only object that lists and watches concern, or empty
}

// only narrows lists and watches to one name, unless that is empty.
func (s source) only(name string) source {
	s.name = name
	return s
}

func (s source) fields() string {
	if s.name == "" {
		return s.byFields
	}
	return fields.OneTermEqualSelector(metav1.ObjectNameField, s.name).String()
}

func (c *Cluster) source(where area, bodies bool) source {
	if bodies {
		return source{
			bodies: c.dynamic.Resource(where.resource.GroupVersionResource).Namespace(where.namespace),
			request: func() *rest.Request {
				return requestFor(c.client, where.resource.GroupVersionResource, where.namespace)
			},
		}
	}
	return source{metadata: c.metadata.Resource(where.resource.GroupVersionResource).Namespace(where.namespace)}
}

// sourceOf reads an area as the rules need it.
func (c *Cluster) sourceOf(where area, rules ...*decide.Rule) source {
	resource := *where.resource
	for _, rule := range rules { // one that names a version has no other beside it
		resource.Version = cmp.Or(rule.Versions[where.resource], resource.Version)
	}
	return c.source(area{&resource, where.namespace}, readBodies(rules))
}

// fetch reads one object: by a list, if lapse lacks the right to get it.
func (c *Cluster) fetch(ctx context.Context, key decide.Key, rules ...*decide.Rule) (read item, err error) {
	from := c.sourceOf(area{key.Resource, key.Namespace()}, rules...)
	if c.getsByList(area{key.Resource, key.Namespace()}) {
		return from.getByList(ctx, key.Resource, key.Name())
	}
	return from.get(ctx, key.Name())
}

func (c *Cluster) getsByList(where area) bool {
	granted := c.granted(where)
	return !granted.has(verbGet) && granted.has(verbList)
}

// getByList is get with the right to list.
func (s source) getByList(ctx context.Context, resource *decide.Resource, name string) (read item, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err = s.only(name).list(ctx, "", func(each item) {
		if each.meta.Name == name {
			read = each
		}
	})
	if err == nil && read.meta == nil {
		err = apierrors.NewNotFound(resource.GroupResource(), name)
	}
	return read, err
}

func (s source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = s.fields()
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

// listByGet is list for the one object, with the right to get it.
func (s source) listByGet(ctx context.Context, _ string, take func(item)) (version string, err error) {
	read, err := s.get(ctx, s.name)
	if err != nil {
		return "", err
	}
	take(read)
	return read.meta.ResourceVersion, nil
}
