package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
)

// Needs holds the verbs that someone needs, by resource.
type Needs map[schema.GroupResource]decide.Verbs

// Role returns a ClusterRole with one rule for the resources of a group that need the same verbs. One that is for lapse
// applies to it by aggregation.
func (n Needs) Role(name string, forLapse bool) rbacv1.ClusterRole {
	role := rbacv1.ClusterRole{TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	if forLapse {
		role.Labels = map[string]string{decide.AggregationLabel: "true"}
	}
	for _, resource := range slices.SortedFunc(maps.Keys(n), func(a, b schema.GroupResource) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Resource, b.Resource))
	}) {
		verbs := n[resource].Names()
		i := slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return rule.APIGroups[0] == resource.Group && slices.Equal(rule.Verbs, verbs)
		})
		if i < 0 {
			i, role.Rules = len(role.Rules), append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{resource.Group}, Verbs: verbs})
		}
		role.Rules[i].Resources = append(role.Rules[i].Resources, resource.Resource)
	}
	return role
}
