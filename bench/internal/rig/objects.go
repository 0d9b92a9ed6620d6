package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/bench/internal/report"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// Subject is who is to delete an object, and so how the object is given its deadline.
type Subject string

// Any other subject is a controller that serves the TTL label.
const (
	Ideal Subject = report.Ideal
	// Watched and Scanning are policies. They find their name in the label "by", and the deadline in the annotation "until".
	Watched  Subject = "watched"
	Scanning Subject = "scanning"
	// AfterFinished is Kubernetes' own controller for Jobs.
	AfterFinished Subject = "ttl-after-finished"
)

// Kind is a sort of object.
type Kind struct {
	schema.GroupVersionResource
	requests int // that it takes to make one
	create   func(*Site, context.Context, metav1.ObjectMeta, Subject, time.Time) error
}

const (
	fillerBytes = 512
	// NamespaceContents is how many ConfigMaps a Namespace holds.
	NamespaceContents = 20
)

// ConfigMaps have three labels, and 512 bytes each of annotation and data.
func ConfigMaps() Kind { return ConfigMapsWith(strings.Repeat("x", fillerBytes)) }

// ConfigMapsWith have that text under the key "data".
func ConfigMapsWith(data string) Kind {
	return Kind{corev1.SchemeGroupVersion.WithResource("configmaps"), 1, func(s *Site, ctx context.Context, meta metav1.ObjectMeta, _ Subject, _ time.Time) error {
		return s.createConfigMap(ctx, s.Namespace, meta, data)
	}}
}

// Jobs have finished. No controller manages them, so they never get a Pod.
func Jobs() Kind { return Kind{batchv1.SchemeGroupVersion.WithResource("jobs"), 3, (*Site).createJob} }

// Namespaces have contents.
func Namespaces() Kind {
	return Kind{corev1.SchemeGroupVersion.WithResource("namespaces"), 1 + NamespaceContents, func(s *Site, ctx context.Context, meta metav1.ObjectMeta, _ Subject, _ time.Time) error {
		meta.Labels[runLabel] = s.Namespace
		err := failure(s.clientset.CoreV1().Namespaces().Create(context.WithoutCancel(ctx), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}))
		for i := 0; i < NamespaceContents && err == nil; i++ {
			err = s.createConfigMap(ctx, meta.Name, metav1.ObjectMeta{Name: fmt.Sprint("content-", i)}, strings.Repeat("x", fillerBytes))
		}
		return err
	}}
}

func (s *Site) namespaceOf(kind Kind) string {
	if kind.Resource == "namespaces" {
		return ""
	}
	return s.Namespace
}

func (s *Site) createConfigMap(ctx context.Context, namespace string, meta metav1.ObjectMeta, data string) error {
	configMap := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"data": data}}
	return failure(s.clientset.CoreV1().ConfigMaps(namespace).Create(ctx, configMap, metav1.CreateOptions{}))
}

func (s *Site) createJob(ctx context.Context, meta metav1.ObjectMeta, subject Subject, deadline time.Time) error {
	finished := time.Now().UTC().Truncate(time.Second)
	var ttl *int32
	if subject == AfterFinished {
		ttl = new(int32(max(0, deadline.Sub(finished).Seconds())))
	}
	if err := s.startJob(ctx, meta, ttl); err != nil {
		return err
	}
	return s.finishJob(ctx, meta.Name, finished)
}

func (s *Site) startJob(ctx context.Context, meta metav1.ObjectMeta, ttl *int32) error {
	job := &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{ManagedBy: new(runLabel), TTLSecondsAfterFinished: ttl, Template: corev1.PodTemplateSpec{
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}}}
	job, err := s.clientset.BatchV1().Jobs(s.Namespace).Create(ctx, job, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if job.Spec.ManagedBy == nil {
		return errors.New("this cluster drops a Job's managedBy, and would run Pods for these: leave the scenario out")
	}
	return nil
}

func (s *Site) finishJob(ctx context.Context, name string, finished time.Time) error {
	status := fmt.Appendf(nil, `{"status": {"startTime": %q, "completionTime": %[1]q, "succeeded": 1, "conditions": [
		{"type": "SuccessCriteriaMet", "status": "True", "lastTransitionTime": %[1]q}, {"type": "Complete", "status": "True", "lastTransitionTime": %[1]q}]}}`, finished.UTC().Format(time.RFC3339))
	return failure(s.clientset.BatchV1().Jobs(s.Namespace).Patch(ctx, name, types.MergePatchType, status, metav1.PatchOptions{}, "status"))
}

// batchLabel has the name of the batch that an object was made in.
const batchLabel = "batch"

// Batch is objects that are made together.
type Batch struct {
	Name     string
	Kind     Kind
	Subject  Subject
	Count    int
	Deadline func(i int) time.Time
}

func (b Batch) objectName(i int) string { return fmt.Sprintf("%s-%06d", b.Name, i) }

func (b Batch) selector() string { return batchLabel + "=" + b.Name }

func (b Batch) meta(i int) metav1.ObjectMeta {
	name, deadline := b.objectName(i), b.Deadline(i).UTC()
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{batchLabel: b.Name, "build": name}, Annotations: map[string]string{"note": strings.Repeat("x", fillerBytes)}}
	switch b.Subject {
	case Ideal, AfterFinished, Watched, Scanning:
		meta.Labels["by"], meta.Annotations["until"] = string(b.Subject), deadline.Format(time.RFC3339)
	default:
		meta.Labels[decide.TTLLabel] = deadline.Format("2006-01-02T150405Z")
	}
	return meta
}

// Create makes the objects, and says every few seconds how far it is.
func (s *Site) Create(ctx context.Context, batch Batch) error {
	return s.createEach(ctx, batch.Kind, batch.Count, func(ctx context.Context, i int) error {
		return batch.Kind.create(s, ctx, batch.meta(i), batch.Subject, batch.Deadline(i).UTC())
	})
}

func (s *Site) createEach(ctx context.Context, kind Kind, count int, create func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	began, said := time.Now(), time.Now()
	for i := 0; i < count && ctx.Err() == nil; i++ {
		if time.Since(said) > 10*time.Second {
			said = time.Now()
			s.Say("made %d of %d %s", i, count, kind.Resource)
		}
		group.Go(func() error { return create(ctx, i) })
	}
	interrupted := ctx.Err()
	if err := group.Wait(); err != nil || interrupted != nil {
		return fmt.Errorf("cannot make %s: %w", kind.Resource, cmp.Or(err, interrupted))
	}
	s.creation.note(count*kind.requests, time.Since(began))
	return nil
}

// creationRate knows how long the last large batch took for each request.
type creationRate struct{ each atomic.Int64 }

func (c *creationRate) note(requests int, took time.Duration) {
	if requests >= 100 {
		c.each.Store(int64(took) / int64(requests))
	}
}

func (c *creationRate) estimate(requests int) time.Duration {
	return time.Duration(requests) * cmp.Or(time.Duration(c.each.Load()), 1500*time.Microsecond)
}

// ErrNotServed is the error of Apply for a kind whose CRD a real cluster lacks.
var ErrNotServed = errors.New("its CRD is not installed")

// Apply creates an object in the run's Namespace from YAML, with the status given there. remove deletes it again.
// In the sandbox it first defines the resource, with no schema. A kind whose name begins with Cluster has no namespace.
func (s *Site) Apply(ctx context.Context, plural, manifest string) (remove func() error, err error) {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		return nil, err
	}
	if s.box != nil {
		if err := s.Define(ctx, object.GroupVersionKind(), plural); err != nil {
			return nil, err
		}
	}
	client := s.dynamic.Resource(object.GroupVersionKind().GroupVersion().WithResource(plural)).Namespace(s.namespaceOfPolicy(object.GetKind()))
	created, err := client.Create(ctx, object, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		return nil, ErrNotServed
	}
	if status := object.Object["status"]; err == nil && status != nil {
		created.Object["status"] = status
		err = failure(client.UpdateStatus(ctx, created, metav1.UpdateOptions{}))
	}
	return func() error { return client.Delete(ctx, object.GetName(), metav1.DeleteOptions{}) }, err
}

func (s *Site) namespaceOfPolicy(kind string) string {
	if strings.HasPrefix(kind, "Cluster") {
		return ""
	}
	return s.Namespace
}

// PolicyStatus returns that of one of lapse's policies.
func (s *Site) PolicyStatus(ctx context.Context, kind, plural, name string) (v1alpha1.PolicyStatus, error) {
	var policy struct {
		Status v1alpha1.PolicyStatus `json:"status"`
	}
	resource := schema.GroupVersionResource{Group: v1alpha1.Group, Version: v1alpha1.Version, Resource: plural}
	object, err := s.dynamic.Resource(resource).Namespace(s.namespaceOfPolicy(kind)).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &policy)
	}
	return policy.Status, err
}

// Define installs a CRD in the sandbox, and waits until it is served.
func (s *Site) Define(ctx context.Context, kind schema.GroupVersionKind, plural string) error {
	if s.box == nil {
		return errors.New("CRDs are installed only in the sandbox")
	}
	definition, scope := &unstructured.Unstructured{}, "Namespaced"
	if s.namespaceOfPolicy(kind.Kind) == "" {
		scope = "Cluster"
	}
	err := yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
  spec: {group: %[2]s, scope: %[5]s, names: {plural: %[1]s, kind: %[3]s}, versions: [{name: %[4]s, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural, kind.Group, kind.Kind, kind.Version, scope), definition)
	if err == nil {
		_, err = s.dynamic.Resource(definition.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")).Create(ctx, definition, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return Until(ctx, plural+" are served", 50*time.Millisecond, func() (bool, error) {
		_, err := s.metadata.Resource(kind.GroupVersion().WithResource(plural)).List(ctx, metav1.ListOptions{})
		return err == nil, nil
	})
}

func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
