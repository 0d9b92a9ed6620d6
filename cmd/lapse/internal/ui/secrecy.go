package ui

import (
	"strings"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const withheld = "an expression fails, and its error is not shown here as it could quote a Secret: the commands have it"

// mayLookUp reports whether the rule is in a format whose policies can read other objects.
func mayLookUp(rule string) bool {
	kind, _, _ := strings.Cut(rule, "/")
	return kind != "ExpiryPolicy" && kind != "ClusterExpiryPolicy"
}

// withoutSecrets takes out the only kind of detail that can quote what an object holds.
func withoutSecrets(resource, rule string, reason decide.Reason, detail string) string {
	if reason == decide.EvaluationError && (resource == "secrets" || mayLookUp(rule)) {
		return withheld
	}
	return detail
}

// evaluationError is withoutSecrets for a policy's status, which begins with the object.
func evaluationError(rule string, status v1alpha1.PolicyStatus) string {
	if status.EvaluationError == "" {
		return ""
	}
	resource, _, _ := strings.Cut(status.EvaluationError, " ")
	return withoutSecrets(resource, rule, decide.EvaluationError, status.EvaluationError)
}
