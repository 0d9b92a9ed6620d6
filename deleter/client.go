package deleter

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func (c *client) delete(ctx context.Context, verdict decide.Verdict) error {
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	record, key := verdict.Record, verdict.Record.Key()
	return c.dynamic.Resource(key.Resource.GroupVersionResource).Namespace(key.Namespace()).Delete(ctx, key.Name(), metav1.DeleteOptions{
		// The version pins the metadata that the verdict read: a protection label added since then turns this into a 409.
		Preconditions:      &metav1.Preconditions{UID: new(record.UID()), ResourceVersion: new(record.Version())},
		PropagationPolicy:  &verdict.Propagation,
		GracePeriodSeconds: verdict.Rule.GracePeriodSeconds,
	})
}

// sendOnce stops the REST client from resending a DELETE after a Retry-After, outside the bucket and on an ageing verdict.
type sendOnce struct{ rest.Interface }

func (s sendOnce) Delete() *rest.Request { return s.Interface.Delete().MaxRetries(0) }
