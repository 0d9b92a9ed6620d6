// Package webhook checks policies as they are written: that they compile, that lapse can run them, and that their
// author could delete and read what they would. It also tells the author how much a policy deletes at once,
// and takes the ExpiryReviews by which users ask the controller.
package webhook

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/policy"
)

const (
	// maxRequest has room for the old and the new object, each at the API server's own limit.
	maxRequest = 7 << 20
	// maxReviews is how many reviews run at once. Others wait, for as long as the API server does.
	maxReviews     = 4
	requestTimeout = 10 * time.Second
	// countMargin ends a count before the API server gives up, which would refuse the policy.
	countMargin = 3 * time.Second
)

// Cluster answers from the API server, since a role or a CRD is often applied a moment before the policy that needs it.
type Cluster interface {
	Resources(context.Context) ([]*decide.Resource, error)
	Missing(context.Context, *decide.Rule) (decide.Rights, error)
	// MissingReads says which rights it lacks on what the rule follows, if any.
	MissingReads(*decide.Rule) string
	Username(context.Context) (string, error)
}

// Config is what a Server needs.
type Config struct {
	REST     *rest.Config
	Listener net.Listener
	// Configuration names the ValidatingWebhookConfiguration that says where the server is, and is told whom to trust.
	// So is a MutatingWebhookConfiguration of that name, if there is one.
	Configuration string
	Cluster       Cluster
	Scope         decide.Scope
	Guards        *decide.Guards
	Compiler      policy.Compiler
	// Count returns what it has counted so far along with an error.
	Count func(context.Context, *decide.Rule) (Impact, error)
	// Reviews answers ExpiryReviews.
	Reviews Answerer
	// DryRun turns the refusal of a policy in Kyverno's formats into a warning, so that lapse can shadow Kyverno.
	DryRun bool
	Clock  clock.Clock
	Log    *slog.Logger
}

// Server is the webhook.
type Server struct {
	config      Config
	reviews     authorizationclient.SubjectAccessReviewInterface
	certificate *certificate
	slots       chan struct{}
	counts      chan struct{}
}

// New returns a Server that has no certificate yet.
func New(config Config) (*Server, error) {
	restConfig := rest.CopyConfig(config.REST)
	restConfig.QPS, restConfig.Timeout = -1, requestTimeout
	authorization, authorizationErr := authorizationclient.NewForConfig(restConfig)
	admission, admissionErr := admissionclient.NewForConfig(restConfig)
	if err := errors.Join(authorizationErr, admissionErr); err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", restConfig.Host, err)
	}
	return &Server{
		config:      config,
		reviews:     authorization.SubjectAccessReviews(),
		certificate: &certificate{config: config, client: admission.ValidatingWebhookConfigurations(), reviews: admission.MutatingWebhookConfigurations()},
		slots:       make(chan struct{}, maxReviews),
		counts:      make(chan struct{}, maxCounts),
	}, nil
}

// Ready returns an error until the API server can call this process.
func (s *Server) Ready() error {
	if !s.certificate.published.Load() {
		return fmt.Errorf("the ValidatingWebhookConfiguration %q does not have the webhook's certificate yet", s.config.Configuration)
	}
	return nil
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	var keeper sync.WaitGroup
	defer keeper.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keeper.Go(func() { s.certificate.keep(ctx) })

	mux := http.NewServeMux()
	mux.HandleFunc("POST /validate", s.serve)
	mux.HandleFunc("POST /review", s.serveReview)
	server := &http.Server{
		Handler: mux, ReadTimeout: requestTimeout, IdleTimeout: 2 * time.Minute,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificate.get},
		ErrorLog:  slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug), // any port scan is a handshake error
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ServeTLS(s.config.Listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("cannot serve the webhook on %s: %w", s.config.Listener.Addr(), err)
	}
	return nil
}

func (s *Server) serve(response http.ResponseWriter, request *http.Request) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	release := sync.OnceFunc(func() { <-s.slots })
	select {
	case s.slots <- struct{}{}:
		defer release()
	case <-ctx.Done():
		http.Error(response, "too many reviews at once: try again", http.StatusTooManyRequests)
		return
	}
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(response, request.Body, maxRequest)).Decode(&review); err != nil || review.Request == nil {
		http.Error(response, "the body is not an AdmissionReview of at most 7 MiB with a request", http.StatusBadRequest)
		return
	}
	answer := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	passed, err := s.validate(ctx, review.Request)
	release() // a slow count must not hold up the review of another policy
	switch answer.Warnings = passed.warnings; {
	case err == nil && passed.rule != nil:
		counting, stop := context.WithDeadline(ctx, began.Add(requestTimeout-countMargin))
		defer stop()
		answer.Warnings = slices.Concat(answer.Warnings, s.impactWarnings(counting, passed))
	case err == nil:
	case s.config.DryRun && review.Request.Resource.Group != v1alpha1.Group:
		cause, _, _ := strings.Cut(err.Error(), beforeCure)
		answer.Warnings = []string{"lapse would refuse this policy: " + strings.Join(strings.Fields(cause), " ")} // a warning is one line
	default:
		answer.Allowed, answer.Result = false, &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: err.Error()}
	}
	response.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(response).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: answer}) // the caller has gone
}
