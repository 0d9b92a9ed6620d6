// Package harness drives the lapse binary against the sandbox, as a black box, for the tests, benchmarks and demo.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

// Patience bounds every wait. It is generous because nothing here measures speed by it.
const Patience = 90 * time.Second

// Cluster is a sandbox with an administrator's clients.
type Cluster struct {
	*sandbox.Sandbox
	Client    client.Client
	Clientset *kubernetes.Clientset
}

// StartCluster starts a sandbox. Stop must follow.
func StartCluster(ctx context.Context, config sandbox.Config) (*Cluster, error) {
	box, err := sandbox.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	generic, genericErr := client.New(box.Admin(), client.Options{})
	clientset, clientsetErr := kubernetes.NewForConfig(box.Admin())
	if err := errors.Join(genericErr, clientsetErr); err != nil {
		return nil, errors.Join(err, box.Stop())
	}
	return &Cluster{Sandbox: box, Client: generic, Clientset: clientset}, nil
}

// Until polls until the condition holds.
func Until(ctx context.Context, condition func() (bool, error)) error {
	return wait.PollUntilContextTimeout(ctx, 25*time.Millisecond, Patience, true, func(context.Context) (bool, error) { return condition() })
}

// Apply applies each document of a manifest, and returns the objects as stored.
// Namespaced objects that name no namespace go into the given one.
func (c *Cluster) Apply(ctx context.Context, namespace string, manifest []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		var namespaced bool
		err := Until(ctx, func() (_ bool, err error) {
			if namespaced, err = c.Client.IsObjectNamespaced(object); meta.IsNoMatchError(err) {
				return false, nil // its CRD is not served yet
			}
			return true, err
		})
		if err == nil {
			if namespaced && object.GetNamespace() == "" {
				object.SetNamespace(namespace)
			}
			err = c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("harness"), client.ForceOwnership)
		}
		if err != nil {
			return nil, fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
		objects = append(objects, object)
	}
}

// ApplyFiles is Apply for each file that the pattern names.
func (c *Cluster) ApplyFiles(ctx context.Context, namespace, pattern string) (objects []*unstructured.Unstructured, err error) {
	paths, _ := filepath.Glob(pattern) // a bad pattern names nothing
	if len(paths) == 0 {
		return nil, fmt.Errorf("no file is named %s", pattern)
	}
	for _, path := range paths {
		manifest, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		applied, err := c.Apply(ctx, namespace, manifest)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		objects = append(objects, applied...)
	}
	return objects, nil
}

// RedirectWebhook points the manifest's webhooks at a free loopback address, since no Pod runs behind its Service.
func (c *Cluster) RedirectWebhook(ctx context.Context) (address string, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address = listener.Addr().String()
	_, err = c.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(ctx, "lapse", types.StrategicMergePatchType,
		fmt.Appendf(nil, `{"webhooks": [{"name": "policies.lapse.dev", "clientConfig": {"service": null, "url": "https://%s/validate"}}]}`, address), metav1.PatchOptions{})
	_, reviewsErr := c.Clientset.AdmissionregistrationV1().MutatingWebhookConfigurations().Patch(ctx, "lapse", types.StrategicMergePatchType,
		fmt.Appendf(nil, `{"webhooks": [{"name": "reviews.lapse.dev", "clientConfig": {"service": null, "url": "https://%s/review"}}]}`, address), metav1.PatchOptions{})
	return address, errors.Join(err, reviewsErr, listener.Close())
}

// Credentials returns those of a ServiceAccount.
func (c *Cluster) Credentials(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request, err := c.Clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 60 * 60))}, // a sandbox may run for days
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(c.Admin())
	config.BearerToken = request.Status.Token
	return config, nil
}

// AwaitRight waits until the authorizer has seen that a ServiceAccount has a right.
func (c *Cluster) AwaitRight(ctx context.Context, namespace, name string, right authorizationv1.ResourceAttributes) error {
	return Until(ctx, func() (bool, error) {
		review, err := c.Clientset.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:" + namespace + ":" + name, ResourceAttributes: &right},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}
