// Package access finds out what the API server serves and what lapse may do with it, each as yes, no or unknown. A proxy
// or a broken authorizer can produce something that looks like a no, and only the server's own word counts.
// It knows nothing of objects.
package access

import (
	"errors"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Answer is that to a question whose asking can fail.
type Answer uint8

// The zero Answer is Unknown.
const (
	Unknown Answer = iota
	Yes
	No
)

// Allowed reads an access review. One that an authorizer could not finish is no refusal.
func Allowed(status authorizationv1.SubjectAccessReviewStatus) Answer {
	switch {
	case status.Allowed:
		return Yes
	case status.EvaluationError != "" && !status.Denied:
		return Unknown
	default:
		return No
	}
}

// Denied reports whether the API server itself has refused a request for want of a right.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) && !apierrors.IsUnexpectedServerError(err)
}

// Gone reports whether the API server says that there is no object of that name. Any other 404 is a lost route.
func Gone(err error, name string) bool {
	failure, isStatus := errors.AsType[*apierrors.StatusError](err)
	return isStatus && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		failure.ErrStatus.Details != nil && failure.ErrStatus.Details.Name == name
}
