package rig

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// StartLapse starts lapse as a ServiceAccount of the run, and does not wait for it. environment may be nil.
func (s *Site) StartLapse(ctx context.Context, environment []string, flags ...string) (*Process, error) {
	if err := s.EnsureAccount(ctx); err != nil {
		return nil, err
	}
	if s.box == nil {
		flags = append(flags, "--namespaces="+s.Namespace, "--kyverno-config=0")
	}
	return Start(ctx, s.Lapse, s.account, environment, flags...)
}

// EnsureAccount gives the ServiceAccount its rights. In the sandbox they cover every resource, which gives lapse the
// most to watch. Elsewhere they end at the run's Namespace, so lapse can touch nothing else, nor see a cluster's policies.
func (s *Site) EnsureAccount(ctx context.Context) error {
	if s.account != nil {
		return nil
	}
	s.account = rest.AnonymousClientConfig(s.REST)
	verbs := []string{"get", "list", "watch", "delete", "patch"}
	everywhere := []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: verbs}}
	if s.box == nil {
		everywhere = []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: verbs[:3]}}
	}
	within := []rbacv1.PolicyRule{
		{APIGroups: []string{"", "batch"}, Resources: []string{"configmaps", "jobs"}, Verbs: verbs},
		{APIGroups: []string{"lapse.dev", "kyverno.io"}, Resources: []string{"expirypolicies", "expirypolicies/status", "cleanuppolicies", "cleanuppolicies/status"}, Verbs: verbs},
	}
	if s.box != nil { // for a lapse that keeps its own ConfigMaps in the run's Namespace
		within = append(within, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create"}})
	}
	name, rbac, create := s.Namespace, s.clientset.RbacV1(), metav1.CreateOptions{}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: name, Name: name}}
	// An interrupt must not let a cluster-scoped object appear after the clean-up.
	whole, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	err := errors.Join(
		failure(s.clientset.CoreV1().ServiceAccounts(name).Create(whole, &corev1.ServiceAccount{ObjectMeta: s.own(name)}, create)),
		failure(rbac.Roles(name).Create(whole, &rbacv1.Role{ObjectMeta: s.own(name), Rules: within}, create)),
		failure(rbac.RoleBindings(name).Create(whole, &rbacv1.RoleBinding{ObjectMeta: s.own(name), Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}}, create)),
		failure(rbac.ClusterRoles().Create(whole, &rbacv1.ClusterRole{ObjectMeta: s.own(name), Rules: everywhere}, create)),
		failure(rbac.ClusterRoleBindings().Create(whole, &rbacv1.ClusterRoleBinding{ObjectMeta: s.own(name), Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}}, create)))
	if err == nil {
		err = s.fetchToken(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot make a ServiceAccount and roles for lapse: %w", err)
	}
	return nil
}

func failure[T any](_ T, err error) error { return err }

// fetchToken also waits until the authorizer has seen the last binding.
func (s *Site) fetchToken(ctx context.Context) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(6 * 3600))}}
	request, err := s.clientset.CoreV1().ServiceAccounts(s.Namespace).CreateToken(ctx, s.Namespace, request, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	s.account.BearerToken = request.Status.Token
	client, err := kubernetes.NewForConfig(s.account)
	if err != nil {
		return err
	}
	return Until(ctx, "its rights are in force", 200*time.Millisecond, func() (bool, error) {
		review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Resource: "namespaces"}},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}
