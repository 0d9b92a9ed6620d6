package access

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOnlyTheAPIServersOwnWordIsANo(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	fromProxy := func(code int) error {
		return apierrors.NewGenericServerResponse(code, "get", pods, "web", "text", 0, true)
	}
	assert.True(t, Gone(apierrors.NewNotFound(pods, "web"), "web"))
	assert.False(t, Gone(apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "ci"), "web"))
	assert.False(t, Gone(fromProxy(http.StatusNotFound), "web"))
	assert.False(t, Gone(nil, "web"))
	assert.True(t, Denied(apierrors.NewForbidden(pods, "web", errors.New("no rule"))))
	assert.False(t, Denied(fromProxy(http.StatusForbidden)))

	for status, want := range map[authorizationv1.SubjectAccessReviewStatus]Answer{
		{}: No, {Allowed: true, EvaluationError: "down"}: Yes, {EvaluationError: "down"}: Unknown, {Denied: true, EvaluationError: "down"}: No,
	} {
		assert.Equal(t, want, Allowed(status), status)
	}
}
