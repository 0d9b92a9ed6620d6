package webhook

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const (
	maxQuestion = 1 << 20
	// answerTimeout leaves time to say so, before the API server gives up after 30 seconds.
	answerTimeout = 25 * time.Second
)

// Asker is whoever has created an ExpiryReview.
type Asker struct {
	Name string
	// Namespace is that of the review.
	Namespace string
	May       func(context.Context, authorizationv1.ResourceAttributes) (bool, error)
}

// Answerer turns the spec of an ExpiryReview into its status.
type Answerer interface {
	Answer(ctx context.Context, asker Asker, spec []byte) json.RawMessage
}

type patchStep struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// serveReview refuses one that would be stored.
func (s *Server) serveReview(response http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), answerTimeout)
	defer cancel()
	var admission admissionv1.AdmissionReview
	var review v1alpha1.ExpiryReview
	if err := json.NewDecoder(http.MaxBytesReader(response, request.Body, maxQuestion)).Decode(&admission); err != nil || admission.Request == nil ||
		json.Unmarshal(admission.Request.Object.Raw, &review) != nil {
		http.Error(response, "the body is not an AdmissionReview of at most 1 MiB with an ExpiryReview", http.StatusBadRequest)
		return
	}
	asked := admission.Request
	answer := &admissionv1.AdmissionResponse{UID: asked.UID, Allowed: asked.DryRun != nil && *asked.DryRun}
	if answer.Allowed {
		user := s.newAuthor(asked.UserInfo)
		status := s.config.Reviews.Answer(ctx, Asker{user.Username, asked.Namespace, func(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
			allowed := user.may(ctx, right)
			return allowed, user.err
		}}, review.Spec.Raw)
		answer.Patch, _ = json.Marshal([]patchStep{{"add", "/status", status}}) // the status is JSON
		answer.PatchType = new(admissionv1.PatchTypeJSONPatch)
	} else {
		answer.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: "a review is never stored: create it as a dry run"}
	}
	response.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(response).Encode(admissionv1.AdmissionReview{TypeMeta: admission.TypeMeta, Response: answer}) // the caller has gone
}
