package offline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/decide/manifest"
)

// Cluster holds objects in memory, and answers reads of them as an API server would.
type Cluster struct {
	Resources []*decide.Resource
	// Keys are those of the files' objects, in their order.
	Keys []decide.Key

	objects map[decide.Key]*unstructured.Unstructured
	order   []decide.Key // of every object
}

// Cluster returns one with the objects, and adds findings for those that it cannot hold. It fills in what an API server
// would: an object with no creationTimestamp is made now, and a Namespace that is missing has no labels of its own.
func (f *Files) Cluster(resources []*decide.Resource, namespace string, now time.Time) *Cluster {
	c := &Cluster{Resources: resources, objects: map[decide.Key]*unstructured.Unstructured{}}
	for _, object := range f.Objects {
		_, err := object.Metadata()
		switch {
		case object.GetKind() == "" || object.GroupVersionKind().Version == "" || object.GetName() == "":
			f.report(Error, object, object.Line(), "it lacks apiVersion, kind or metadata.name")
		case err != nil:
			f.report(Error, object, object.LineAbout(err.Error(), "metadata"), "metadata: %v", err)
		case len(rest.IsValidPathSegmentName(object.GetName())) > 0 || len(validation.IsDNS1123Label(cmp.Or(object.GetNamespace(), namespace))) > 0:
			f.report(Error, object, object.Line("metadata"), "Kubernetes refuses its name or its namespace")
		default:
			key, added := c.add(f.resourceFor(object, c), object.DeepCopy(), namespace, now)
			if c.Keys = append(c.Keys, key); !added {
				f.report(Error, object, object.Line("metadata", "name"), "%s is given twice: remove one", key)
			}
		}
	}
	namespaces := resourceOf(c.Resources, schema.GroupKind{Kind: "Namespace"})
	for _, key := range c.Keys {
		if key.Resource.Namespaced {
			made := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
			made.SetName(key.Namespace())
			c.add(namespaces, made, "", now)
		}
	}
	return c
}

// resourceFor guesses that of a kind whose CRD was not given.
func (f *Files) resourceFor(object *manifest.Object, c *Cluster) *decide.Resource {
	kind := object.GroupVersionKind()
	resource := resourceOf(c.Resources, kind.GroupKind())
	if resource == nil {
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		resource = newResource(plural.GroupResource(), kind.Kind, "Namespaced", []string{kind.Version}, nil)
		c.Resources = append(c.Resources, resource)
		f.report(Warning, object, object.Line("kind"), "Kubernetes itself has no %q in %q, so it is taken for the namespaced %s: correct it, or add its CRD",
			kind.Kind, object.GetAPIVersion(), resource)
	}
	return resource
}

func (c *Cluster) add(resource *decide.Resource, object *unstructured.Unstructured, namespace string, now time.Time) (key decide.Key, added bool) {
	key, namespace = decide.Key{Resource: resource, Path: object.GetName()}, cmp.Or(object.GetNamespace(), namespace)
	if object.SetNamespace(""); resource.Namespaced {
		object.SetNamespace(namespace)
		key.Path = namespace + "/" + key.Path
	}
	if c.objects[key] != nil {
		return key, false
	}
	object.SetUID(cmp.Or(object.GetUID(), types.UID(fmt.Sprint("object-", len(c.order)))))
	object.SetResourceVersion("1")
	if created := object.GetCreationTimestamp(); created.IsZero() {
		object.SetCreationTimestamp(metav1.NewTime(now))
	}
	if len(object.GetManagedFields()) == 0 { // all of it counts as written at its creation
		object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "file"}})
	}
	if resource.IsNamespaces() {
		_ = unstructured.SetNestedField(object.Object, object.GetName(), "metadata", "labels", corev1.LabelMetadataName) // it fails only on labels: null
	}
	c.objects[key], c.order = object, append(c.order, key)
	return key, true
}

// Releases returns the keys of those whose records are among the objects.
func (c *Cluster) Releases() (keys []decide.Key) {
	var releases *decide.Resource
	seen := map[string]bool{}
	for _, key := range c.Keys {
		record := &metav1.ObjectMeta{Name: key.Name(), Labels: c.objects[key].GetLabels()}
		revision, isRecord := helm.RevisionOf(record)
		if path := key.Namespace() + "/" + revision.Release; isRecord && key.Resource.IsSecrets() && !helm.IsLock(record) && !seen[path] {
			releases = cmp.Or(releases, decide.ReleasesIn(key.Resource))
			keys, seen[path] = append(keys, decide.Key{Resource: releases, Path: path}), true
		}
	}
	return keys
}

// REST returns the configuration of a client that reaches the Cluster, and no network.
func (c *Cluster) REST() *rest.Config {
	return &rest.Config{Host: "http://files.invalid", Transport: server{c}}
}

func (c *Cluster) groupVersions() (versions []schema.GroupVersion) {
	for _, resource := range c.Resources {
		for _, name := range resource.Versions {
			if version := (schema.GroupVersion{Group: resource.Group, Version: name}); !slices.Contains(versions, version) {
				versions = append(versions, version)
			}
		}
	}
	return versions
}
