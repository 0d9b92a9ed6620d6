package health

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// Switch names the rights of Kyverno's cleanup controller that lapse would lack once that is gone.
type Switch struct {
	sources  *source.Client
	username func(context.Context) (string, error)
	log      *slog.Logger
	reported []string // the versions of Kyverno's roles and bindings at the last report
}

// NewSwitch returns one that has reported nothing. username says who lapse is.
func NewSwitch(sources *source.Client, username func(context.Context) (string, error), log *slog.Logger) *Switch {
	return &Switch{sources: sources, username: username, log: log}
}

// Report logs them, once for each change to Kyverno's roles. Calls must come one at a time.
func (s *Switch) Report(ctx context.Context, known *snapshot.Coverage) {
	var versions, dropped []string
	var accounts []rbacv1.Subject
	for _, w := range known.KyvernoRoles {
		if w.Health().Starting() {
			return
		}
		for _, each := range w.All() {
			if each.Meta.Labels["app.kubernetes.io/component"] != "cleanup-controller" {
				continue
			}
			versions = append(versions, each.Version())
			if w.Resource.Kind != "ClusterRole" {
				accounts = append(accounts, subjectsOf(each.Body)...)
			} else if each.Body["aggregationRule"] == nil && each.Meta.Annotations[snapshot.HelmNamespace] != "" && each.Meta.Annotations["helm.sh/resource-policy"] != "keep" {
				dropped = append(dropped, each.Meta.Name)
			}
		}
	}
	if slices.Sort(versions); slices.Equal(versions, s.reported) {
		return
	}
	foreign, err := s.bindingsFor(ctx, known, accounts)
	if err != nil {
		return // the next review tries again
	}
	if s.reported = versions; len(dropped) > 0 {
		slices.Sort(dropped)
		s.log.Warn("Helm would remove these ClusterRoles with Kyverno's cleanup controller, and lapse would lose their rights: "+
			"annotate them with helm.sh/resource-policy=keep first", slog.Any("roles", dropped))
	}
	if len(foreign) > 0 {
		s.log.Warn("these bindings give rights to Kyverno's cleanup controller and not to lapse: add lapse to their subjects", slog.Any("bindings", foreign))
	}
}

// bindingsFor returns the bindings, as far as lapse may list them, that name one of the accounts and not lapse.
func (s *Switch) bindingsFor(ctx context.Context, known *snapshot.Coverage, accounts []rbacv1.Subject) (names []string, err error) {
	if len(accounts) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, source.RequestTimeout)
	defer cancel()
	own, err := s.username(ctx)
	for _, plural := range []string{"clusterrolebindings", "rolebindings"} {
		resource := known.Resources[schema.GroupResource{Group: rbacv1.GroupName, Resource: plural}]
		if err != nil || !known.Verbs(resource.Everywhere()).Has(decide.List) {
			continue
		}
		_, err = s.sources.Bodies(resource.Everywhere()).List(ctx, "app.kubernetes.io/component!=cleanup-controller", func(read source.Item) {
			has := func(user string) bool {
				return slices.ContainsFunc(subjectsOf(read.Body), func(subject rbacv1.Subject) bool { return userOf(subject) == user })
			}
			if !has(own) && slices.ContainsFunc(accounts, func(account rbacv1.Subject) bool { return has(userOf(account)) }) {
				names = append(names, fmt.Sprint(resource.Kind, " ", decide.NewDocument(resource, read.Meta, nil).Key().Path))
			}
		})
	}
	return names, err
}

func subjectsOf(body map[string]any) []rbacv1.Subject {
	var binding rbacv1.RoleBinding
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(body, &binding) // the API server has validated it
	return binding.Subjects
}

func userOf(subject rbacv1.Subject) string {
	if subject.Kind == rbacv1.ServiceAccountKind {
		return serviceaccount.MakeUsername(subject.Namespace, subject.Name)
	}
	return subject.Name
}
