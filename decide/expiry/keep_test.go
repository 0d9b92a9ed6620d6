package expiry

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kube-lapse/lapse/decide"
)

func TestWhatADeployToolIsToldToKeepStaysUnlessAnyOwnerIsAllowed(t *testing.T) {
	careful, anyOwner := mustBind(t, anyConfigMap, inAnHour, "allowedOwners: [Job]"), mustBind(t, anyConfigMap, inAnHour, `allowedOwners: ["*"]`)
	for metadata, want := range map[string]decide.Reason{
		"annotations: {helm.sh/resource-policy: keep}":                                  decide.ForeignOwner,
		"annotations: {helm.sh/resource-policy: ' Keep '}":                              decide.ForeignOwner,
		"annotations: {helm.sh/resource-policy: delete}":                                decide.NotYetDue,
		"annotations: {argocd.argoproj.io/sync-options: Delete=false}":                  decide.ForeignOwner,
		"annotations: {argocd.argoproj.io/sync-options: 'Validate=false, Prune=false'}": decide.ForeignOwner,
		"annotations: {argocd.argoproj.io/sync-options: Prune=confirm}":                 decide.ForeignOwner,
		"annotations: {argocd.argoproj.io/sync-options: 'PruneLast=false,Prune=true'}":  decide.NotYetDue,
		"annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}":                    decide.ForeignOwner,
		"labels: {kustomize.toolkit.fluxcd.io/prune: disabled}":                         decide.ForeignOwner,
		"labels: {kustomize.toolkit.fluxcd.io/prune: enabled}":                          decide.NotYetDue,
	} {
		assert.Equal(t, want, careful.Evaluate(newObject(t, careful, metadata)).Reason, metadata)
		assert.Equal(t, decide.NotYetDue, anyOwner.Evaluate(newObject(t, anyOwner, metadata)).Reason, metadata)
	}
}
