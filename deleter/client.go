package deleter

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/decide"
)

// deleteTimeout leaves room for an admission webhook at its default limit of 10 seconds.
const deleteTimeout = 15 * time.Second

// client sends the only DELETE in lapse.
type client struct {
	dynamic dynamic.Interface
}

func newClient(config *rest.Config) (*client, error) {
	restClient, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, err
	}
	return &client{dynamic.New(sendOnce{restClient})}, nil
}

// manner is whether a DELETE is to take effect.
type manner bool

const inEarnest, asDryRun manner = false, true

func (c *client) delete(ctx context.Context, verdict decide.Verdict, how manner) error {
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	record, key := verdict.Record, verdict.Record.Key()
	options := metav1.DeleteOptions{
		// The version pins the metadata that the verdict read: a protection label added since then turns this into a 409.
		Preconditions:      &metav1.Preconditions{UID: new(record.UID()), ResourceVersion: new(record.Version())},
		PropagationPolicy:  &verdict.Propagation,
		GracePeriodSeconds: verdict.Rule.GracePeriodSeconds,
	}
	if how == asDryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return c.dynamic.Resource(key.Resource.GroupVersionResource).Namespace(key.Namespace()).Delete(ctx, key.Name(), options)
}

// create makes the lock of a release.
func (c *client) create(ctx context.Context, lock *corev1.Secret) error {
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(lock)
	if err == nil {
		_, err = c.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(lock.Namespace).
			Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	}
	return err
}

// sendOnce stops the REST client from resending a request after a Retry-After, outside the bucket and on an ageing verdict.
type sendOnce struct{ rest.Interface }

func (s sendOnce) Delete() *rest.Request { return s.Interface.Delete().MaxRetries(0) }

func (s sendOnce) Post() *rest.Request { return s.Interface.Post().MaxRetries(0) }
