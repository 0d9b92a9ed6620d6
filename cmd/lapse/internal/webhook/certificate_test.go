package webhook

import (
	"bytes"
	"crypto/x509"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

func TestTheServedCertificateIsTrustedThroughoutARenewal(t *testing.T) {
	box, err := sandbox.Start(t.Context(), sandbox.Config{Progress: os.Stderr})
	require.NoError(t, err)
	defer func() { assert.NoError(t, box.Stop()) }()
	clock := clocktesting.NewFakeClock(time.Now())
	server, err := New(Config{REST: box.Admin(), Configuration: "lapse", Clock: clock})
	require.NoError(t, err)
	c := server.certificate
	require.ErrorContains(t, c.ensure(t.Context()), "not found")
	// With no rules, it is never called.
	_, err = c.client.Create(t.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "lapse"},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name: "policies.lapse.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionregistrationv1.SideEffectClassNone),
			ClientConfig: admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{Namespace: "system", Name: "lapse"}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	// round returns the certificate that is served after one more check, and how many authorities are trusted.
	round := func() (*x509.Certificate, int) {
		require.NoError(t, c.ensure(t.Context()))
		configuration, err := c.client.Get(t.Context(), "lapse", metav1.GetOptions{})
		require.NoError(t, err)
		bundle := configuration.Webhooks[0].ClientConfig.CABundle
		roots, err := cert.NewPoolFromBytes(bundle)
		require.NoError(t, err)
		serving, err := c.get(nil)
		require.NoError(t, err)
		_, err = serving.Leaf.Verify(x509.VerifyOptions{DNSName: "lapse.system.svc", Roots: roots})
		require.NoError(t, err)
		return serving.Leaf, bytes.Count(bundle, []byte("BEGIN"))
	}
	served, trusted := round()
	for renewals := 1; renewals <= maxAuthorities; renewals++ {
		assert.Equal(t, renewals, trusted)
		// The library dates certificates by the real clock, so the fake one goes back for the new one to be young.
		clock.SetTime(served.NotAfter.Add(time.Minute - renewalMargin))
		still, _ := round()
		require.Same(t, served, still, "the API servers have yet to see the new authority")
		clock.SetTime(time.Now())
		served, trusted = round()
		require.NotSame(t, still, served)
	}
	assert.Equal(t, maxAuthorities, trusted)
}
