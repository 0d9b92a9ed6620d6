package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/kube-lapse/lapse/decide"
)

// Need is a resource or, with a name, its objects of that name.
type Need struct {
	schema.GroupResource
	Name string
}

// Needs holds the verbs that someone needs.
type Needs map[Need]decide.Verbs

// Add takes no names for all objects.
func (n Needs) Add(resource schema.GroupResource, verbs decide.Verbs, names ...string) {
	if len(names) == 0 {
		names = []string{""}
	}
	for _, name := range names {
		n[Need{resource, name}] |= verbs
	}
}

// Rules returns one for the resources of a group that need the same verbs, and one for a resource's names that do.
func (n Needs) Rules() (rules []rbacv1.PolicyRule) {
	for _, need := range slices.SortedFunc(maps.Keys(n), func(a, b Need) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Resource, b.Resource), strings.Compare(a.Name, b.Name))
	}) {
		verbs, byName := n[need], need.Name != ""
		if byName {
			verbs &^= n[Need{GroupResource: need.GroupResource}]
		}
		i := slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool {
			return rule.APIGroups[0] == need.Group && slices.Equal(rule.Verbs, verbs.Names()) && byName == (rule.ResourceNames != nil) && (!byName || rule.Resources[0] == need.Resource)
		})
		if verbs == 0 {
			continue
		} else if i < 0 {
			i, rules = len(rules), append(rules, rbacv1.PolicyRule{APIGroups: []string{need.Group}, Verbs: verbs.Names()})
		}
		if rules[i].Resources = slices.Compact(append(rules[i].Resources, need.Resource)); byName {
			rules[i].ResourceNames = append(rules[i].ResourceNames, need.Name)
		}
	}
	return rules
}

func ofKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}

// ClusterRole returns one with the rules. One that is for lapse applies to it by aggregation.
func (n Needs) ClusterRole(name string, forLapse bool) rbacv1.ClusterRole {
	role := rbacv1.ClusterRole{TypeMeta: ofKind("ClusterRole"), ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: n.Rules()}
	if forLapse {
		role.Labels = map[string]string{decide.AggregationLabel: "true"}
	}
	return role
}

// Role returns one with the rules, and its binding to a user.
func (n Needs) Role(namespace, name, username string) (rbacv1.Role, rbacv1.RoleBinding) {
	subject := rbacv1.Subject{Kind: rbacv1.UserKind, APIGroup: rbacv1.GroupName, Name: username}
	if home, account, err := serviceaccount.SplitUsername(username); err == nil {
		subject = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: home, Name: account}
	}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	return rbacv1.Role{TypeMeta: ofKind("Role"), ObjectMeta: meta, Rules: n.Rules()}, rbacv1.RoleBinding{
		TypeMeta: ofKind("RoleBinding"), ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}, Subjects: []rbacv1.Subject{subject},
	}
}
