package edit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
)

// Releases finds Helm's. It reads and writes only the metadata of their records.
type Releases struct {
	Client metadata.Interface
	// Now is the API server's time.
	Now func() time.Time
}

// release is the origin of one.
type release struct {
	Releases
	types.NamespacedName
	history helm.History
}

func releaseResource() *decide.Resource {
	return decide.ReleasesIn(&decide.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("secrets")})
}

func (r Releases) records(namespace string) metadata.ResourceInterface {
	return r.Client.Resource(releaseResource().Stored().GroupVersionResource).Namespace(namespace)
}

func (r Releases) list(ctx context.Context, namespace, selector string) (map[types.NamespacedName][]*metav1.ObjectMeta, error) {
	found := map[types.NamespacedName][]*metav1.ObjectMeta{}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return r.records(namespace).List(ctx, options)
	}).EachListItemWithAlloc(ctx, metav1.ListOptions{LabelSelector: selector}, func(item runtime.Object) error {
		record := &item.(*metav1.PartialObjectMetadata).ObjectMeta
		name := types.NamespacedName{Namespace: record.Namespace, Name: record.Labels["name"]}
		found[name] = append(found[name], record)
		return nil
	})
	return found, err
}

// Named returns one release.
func (r Releases) Named(ctx context.Context, namespace, name string) (Target, error) {
	found := &release{Releases: r, NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
	if _, err := found.reread(ctx); err != nil {
		return Target{}, err
	}
	return found.target()
}

// Selected returns those whose highest revision has the labels. An empty namespace stands for all.
func (r Releases) Selected(ctx context.Context, namespace string, selector labels.Selector) (targets []Target, err error) {
	all, err := r.list(ctx, namespace, helm.Selector)
	for _, name := range slices.SortedFunc(maps.Keys(all), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }) {
		found := &release{r, name, helm.HistoryOf(name.Name, all[name])}
		if top := found.history.Top(); err == nil && top != nil && selector.Matches(labels.Set(top.Labels)) {
			var target Target
			target, err = found.target()
			targets = append(targets, target)
		}
	}
	return targets, err
}

func (r *release) target() (Target, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&metav1.PartialObjectMetadata{ObjectMeta: *r.history.Release()})
	resource := releaseResource()
	return Target{&unstructured.Unstructured{Object: content}, resource.GroupResource(), resource.Stored().GroupResource(), r}, err
}

func (r *release) reread(ctx context.Context) (*unstructured.Unstructured, error) {
	var all map[types.NamespacedName][]*metav1.ObjectMeta
	var err error
	if len(validation.IsValidLabelValue(r.Name)) == 0 {
		all, err = r.list(ctx, r.Namespace, helm.Selector+",name="+r.Name)
	}
	if r.history = helm.HistoryOf(r.Name, all[r.NamespacedName]); err != nil {
		return nil, err
	} else if r.history.Top() == nil {
		return nil, apierrors.NewNotFound(releaseResource().GroupResource(), r.Name)
	}
	target, err := r.target()
	return target.Unstructured, err
}

// write changes every record, since an upgrade takes the labels of the last, and a rollback those of any.
func (r *release) write(ctx context.Context, change patch, dryRun bool) error {
	top, options := r.history.Top(), metav1.PatchOptions{FieldManager: decide.CommandManager}
	if new(decide.Guards).Record(releaseResource(), r.history.Release()).PendingUntil().After(r.Now()) {
		return errors.New("it is pending, and Helm would undo the change when it finishes: try again then")
	} else if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	change = asLabels(change, top)
	for _, record := range slices.Backward(r.history.Records) {
		if change.UID, change.Version = record.UID, ""; record == top {
			change.Version = top.ResourceVersion
		}
		encoded, err := json.Marshal(map[string]patch{"metadata": change})
		if err == nil {
			_, err = r.records(r.Namespace).Patch(ctx, record.Name, types.MergePatchType, encoded, options)
		}
		if record == top && err != nil {
			return err
		} else if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("it is changed, but its record %s is not, so a rollback could undo that: %v", record.Name, err) //nolint:errorlint // it must not be tried again
		}
	}
	if _, err := r.reread(ctx); err == nil && r.history.Top().UID != top.UID {
		return errors.New("it has been deployed meanwhile, which may have undone the change: try again")
	}
	return nil
}

// asLabels moves a renewal and the end of a protection to labels, which Helm carries on. It writes the TTL that is
// renewed along with them.
func asLabels(change patch, top *metav1.ObjectMeta) patch {
	labels, annotations := map[string]*string{}, maps.Clone(change.Annotations)
	maps.Copy(labels, change.Labels)
	for _, key := range []string{decide.RenewedAtAnnotation, decide.ProtectUntilAnnotation} {
		if text := annotations[key]; text != nil {
			at, _ := time.Parse(time.RFC3339, *text) // this package has written it
			labels[key], annotations[key] = new(at.UTC().Format(helm.InstantLayout)), nil
		}
	}
	if ttl, has := top.Labels[decide.TTLLabel]; has && labels[helm.RenewedKey] != nil {
		labels[decide.TTLLabel] = cmp.Or(labels[decide.TTLLabel], &ttl)
	}
	change.Labels, change.Annotations = labels, annotations
	return change
}
