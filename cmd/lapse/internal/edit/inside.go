package edit

import (
	"context"
	"errors"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// isMemberOf reports whether the target is a Namespace that the user can renew only from inside.
func (e *Editor) isMemberOf(ctx context.Context, t Target) bool {
	may := func(verb, group, resource, name string) bool {
		return e.config.Advisor.May(ctx, authorizationv1.ResourceAttributes{Verb: verb, Group: group, Resource: resource, Namespace: t.GetName(), Name: name})
	}
	return t.isNamespace() && !may("patch", "", "namespaces", t.GetName()) && may("patch", v1alpha1.Group, v1alpha1.NamespaceRenewals, decide.NamespaceRenewalName)
}

// fromInside returns the renewal by which members carry their Namespace to the deadline.
func fromInside(present *preview.Explanation, deadline time.Time) (wish, error) {
	wanted := wish{deadline: deadline}
	for _, rule := range present.Rules {
		switch {
		case !comesBefore(rule, deadline):
		case rule.Cap.IsZero():
			return wanted, fmt.Errorf("it is left as it is, since %s deletes it at %s, and its members can extend a Namespace only under a policy that sets expire.max: "+
				"ask someone who may patch it", rule.Rule, preview.Stamp(rule.Deadline))
		default:
			wanted.renewedInside = decide.Latest(wanted.renewedInside, nextSecond(deadline.Add(-rule.After.Duration)))
		}
	}
	if wanted.renewedInside.IsZero() {
		return wanted, errors.New("its members can only put off a deadline, and it has none before that time")
	}
	return wanted, nil
}

func (e *Editor) writeRenewal(ctx context.Context, namespace string, at time.Time, dryRun bool) error {
	client, err := dynamic.NewForConfig(e.config.REST)
	if err != nil {
		return err
	}
	version := schema.GroupVersion{Group: v1alpha1.Group, Version: v1alpha1.Version}
	options := metav1.ApplyOptions{FieldManager: decide.CommandManager, Force: true}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	_, err = client.Resource(version.WithResource(v1alpha1.NamespaceRenewals)).Namespace(namespace).Apply(ctx, decide.NamespaceRenewalName, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": version.String(), "kind": "NamespaceRenewal",
		"metadata": map[string]any{"name": decide.NamespaceRenewalName}, "spec": map[string]any{"renewedAt": at.UTC().Format(time.RFC3339)},
	}}, options)
	if apierrors.IsInvalid(err) {
		return fmt.Errorf("someone has just renewed it further, so try again: %w", err)
	}
	return err
}
