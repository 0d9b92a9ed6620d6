package releases

import (
	"context"
	"fmt"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
)

// privilege is decide.Part.Privileged. Whoever can write a Secret can write a record, and must gain by that no more than
// the role edit has in the same namespace.
func (s *Set) privilege(ctx context.Context, release, member decide.Key) string {
	resource := member.Resource
	switch {
	case !resource.Namespaced:
		return "it is cluster-scoped"
	case member.Namespace() != release.Namespace():
		return "it is in another namespace"
	case slices.Contains(helm.Editable(), resource.GroupResource()):
		return ""
	}
	rules := s.editRole.Get(struct{}{}, func() ([]rbacv1.PolicyRule, int) { return s.readEditRole(ctx), fresh.Worth(time.Second) })
	covers := func(values []string, value string) bool {
		return slices.Contains(values, value) || slices.Contains(values, "*")
	}
	switch {
	case rules == nil:
		return fmt.Sprintf("the ClusterRole edit cannot be read, and is not known to delete %s", resource)
	case slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return len(rule.ResourceNames) == 0 && covers(rule.Verbs, "delete") && covers(rule.APIGroups, resource.Group) && covers(rule.Resources, resource.Resource)
	}):
		return ""
	default:
		return fmt.Sprintf("the ClusterRole edit may not delete %s", resource)
	}
}

// readEditRole has what operators have added to it for their own kinds. It is nil if that cannot be read.
func (s *Set) readEditRole(ctx context.Context) []rbacv1.PolicyRule {
	known := s.config.Snapshots.Load()
	roles := known.Resources[rbacv1.Resource("clusterroles")]
	if roles == nil {
		return nil
	}
	var role rbacv1.ClusterRole
	read, err := s.config.Sources.Bodies(roles.Everywhere()).Fetch(ctx, "edit", known.Verbs(roles.Everywhere()))
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(read.Body, &role) != nil {
		return nil
	}
	return role.Rules
}
