package edit

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
)

// Target is an object, or a release, as it was last read.
type Target struct {
	*unstructured.Unstructured
	// resource is as users name it, and stored as requests do.
	resource, stored schema.GroupResource
	origin           origin
}

// origin is where a Target is stored.
type origin interface {
	reread(context.Context) (*unstructured.Unstructured, error)
	write(ctx context.Context, change patch, dryRun bool) error
}

func (t Target) String() string { return path.Join(t.resource.String(), t.GetName()) }

func (t Target) isNamespace() bool { return t.resource == decide.NamespaceID("").Resource }

// meta returns what verdicts go by.
func (t Target) meta() *metav1.ObjectMeta {
	annotations := t.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation) // it may hold a Secret's data
	return &metav1.ObjectMeta{
		Name: t.GetName(), Namespace: t.GetNamespace(), UID: t.GetUID(), ResourceVersion: t.GetResourceVersion(), CreationTimestamp: t.GetCreationTimestamp(),
		DeletionTimestamp: t.GetDeletionTimestamp(), Labels: t.GetLabels(), Annotations: annotations, OwnerReferences: t.GetOwnerReferences(), Finalizers: t.GetFinalizers(),
	}
}

// Object returns the Target for what kubectl's builder has read as unstructured.
func Object(info *resource.Info) Target {
	name := info.Mapping.Resource.GroupResource()
	return Target{info.Object.(*unstructured.Unstructured), name, name, object{info}}
}

// Load reads one object or release.
func Load(ctx context.Context, config *rest.Config, key decide.Key, now func() time.Time) (Target, error) {
	if key.Resource.IsReleases() {
		client, err := metadata.NewForConfig(config)
		if err != nil {
			return Target{}, err
		}
		return Releases{client, now}.Named(ctx, key.Namespace(), key.Name())
	}
	config, mapping := rest.CopyConfig(config), &meta.RESTMapping{Resource: key.Resource.GroupVersionResource, Scope: meta.RESTScopeRoot}
	config.ContentConfig = resource.UnstructuredPlusDefaultContentConfig()
	if config.GroupVersion, config.APIPath = new(key.Resource.GroupVersion()), "/apis"; key.Resource.Group == "" {
		config.APIPath = "/api"
	}
	if key.Resource.Namespaced {
		mapping.Scope = meta.RESTScopeNamespace
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return Target{}, err
	}
	info := &resource.Info{Client: client, Mapping: mapping, Namespace: key.Namespace(), Name: key.Name()}
	if err := info.Get(); err != nil {
		return Target{}, err
	}
	return Object(info), nil
}

type object struct{ *resource.Info }

func (o object) reread(context.Context) (*unstructured.Unstructured, error) {
	err := o.Get()
	return o.Object.(*unstructured.Unstructured), err
}

func (o object) write(_ context.Context, change patch, dryRun bool) error {
	encoded, err := json.Marshal(map[string]patch{"metadata": change})
	if err != nil {
		return err
	}
	applied, helper := len(Object(o.Info).deployed(change)) > 0, resource.NewHelper(o.Client, o.Mapping).DryRun(dryRun).WithFieldManager(decide.CommandManager)
	changed, err := helper.Patch(o.Namespace, o.Name, types.MergePatchType, encoded, nil)
	if err != nil || dryRun || !applied {
		return err
	}
	if err := o.disown(helper, changed); err != nil {
		return fmt.Errorf("it is changed, but the next server-side apply may conflict with %s: %v", decide.CommandManager, err) //nolint:errorlint // it must not be tried again
	}
	return nil
}
