package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
)

const (
	certificateLife = 30 * 24 * time.Hour
	// renewalMargin is how long before its end a certificate is replaced.
	renewalMargin = certificateLife / 3
	// checkInterval is how often the configuration is read, in case someone has reset its bundle.
	checkInterval = 10 * time.Second
	// maxAuthorities bounds the bundle, to which each start adds one.
	maxAuthorities = 8
)

// certificate is the server's identity. Its key never leaves the process: each process makes its own authority and
// adds that to the configuration's bundle, so there is no Secret, and processes that overlap in a rollout both work.
type certificate struct {
	config  Config
	client  admissionclient.ValidatingWebhookConfigurationInterface
	reviews admissionclient.MutatingWebhookConfigurationInterface
	serving atomic.Pointer[issued]
	newest  *issued // belongs to keep
	// published is set once the configuration has trusted this process.
	published atomic.Bool
}

type issued struct {
	tls.Certificate
	host      string
	authority *x509.Certificate
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if serving := c.serving.Load(); serving != nil {
		return &serving.Certificate, nil
	}
	return nil, errors.New("no certificate yet")
}

func (c *certificate) keep(ctx context.Context) {
	for failing := false; ; {
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return c.ensure(ctx) })
		if err != nil && !failing && ctx.Err() == nil {
			c.config.Log.Warn(fmt.Sprintf("cannot give the webhook's certificate to the ValidatingWebhookConfiguration %q: "+
				"check that it exists, and that lapse may get and update it; lapse keeps trying", c.config.Configuration), slog.String("error", err.Error()))
		}
		if failing = err != nil; !failing {
			c.published.Store(true)
		}
		select {
		case <-c.config.Clock.After(checkInterval):
		case <-ctx.Done():
			return
		}
	}
}

// ensure has the configuration trust a current certificate. A renewed one is served only from the round after, when
// the API servers have seen its authority.
func (c *certificate) ensure(ctx context.Context) error {
	configuration, err := c.client.Get(ctx, c.config.Configuration, metav1.GetOptions{})
	if err != nil {
		return err
	}
	host, err := hostOf(configuration)
	if err != nil {
		return err
	}
	if c.newest == nil || c.newest.host != host || c.config.Clock.Now().Add(renewalMargin).After(c.newest.authority.NotAfter) {
		if c.newest, err = issue(host); err != nil {
			return err
		}
	}
	if serving := c.serving.Load(); serving == nil || serving.host != host {
		c.serving.Store(c.newest)
	}
	var targets []*admissionregistrationv1.WebhookClientConfig
	for i := range configuration.Webhooks {
		targets = append(targets, &configuration.Webhooks[i].ClientConfig)
	}
	changed, err := c.addAuthority(targets)
	if changed {
		_, err = c.client.Update(ctx, configuration, metav1.UpdateOptions{})
	}
	changedToo, reviewsErr := c.ensureReviews(ctx)
	if err = cmp.Or(err, reviewsErr); !changed && !changedToo {
		c.serving.Store(c.newest)
	}
	return err
}

// ensureReviews does the same for the configuration of reviews, which an install can do without.
func (c *certificate) ensureReviews(ctx context.Context) (changed bool, err error) {
	configuration, err := c.reviews.Get(ctx, c.config.Configuration, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var targets []*admissionregistrationv1.WebhookClientConfig
	for i := range configuration.Webhooks {
		targets = append(targets, &configuration.Webhooks[i].ClientConfig)
	}
	if changed, err = c.addAuthority(targets); changed {
		_, err = c.reviews.Update(ctx, configuration, metav1.UpdateOptions{})
	}
	return changed, err
}

// addAuthority puts the newest in each bundle that lacks it.
func (c *certificate) addAuthority(targets []*admissionregistrationv1.WebhookClientConfig) (changed bool, err error) {
	for _, target := range targets {
		trusted, _ := cert.ParseCertsPEM(target.CABundle) // an empty or unreadable bundle trusts nobody
		if slices.ContainsFunc(trusted, c.newest.authority.Equal) {
			continue
		}
		trusted = slices.DeleteFunc(trusted, func(authority *x509.Certificate) bool { return authority.NotAfter.Before(time.Now()) })
		if target.CABundle, err = cert.EncodeCertificates(append(trusted[max(0, len(trusted)+1-maxAuthorities):], c.newest.authority)...); err != nil {
			return false, err
		}
		changed = true
	}
	return changed, nil
}

// hostOf returns the name by which the API server calls the webhook.
func hostOf(configuration *admissionregistrationv1.ValidatingWebhookConfiguration) (string, error) {
	if len(configuration.Webhooks) == 0 {
		return "", errors.New("it has no webhook")
	}
	target := configuration.Webhooks[0].ClientConfig
	if target.Service != nil {
		return target.Service.Name + "." + target.Service.Namespace + ".svc", nil
	}
	address, err := url.Parse(*target.URL) // the API server has checked that there is one
	if err != nil {
		return "", err
	}
	return address.Hostname(), nil
}

func issue(host string) (*issued, error) {
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: host, MaxAge: certificateLife})
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	authority, err := x509.ParseCertificate(pair.Certificate[len(pair.Certificate)-1])
	return &issued{pair, host, authority}, err
}
