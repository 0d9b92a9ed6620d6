package preview

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/decide/policy"
	"github.com/kube-lapse/lapse/informers"
)

// Policy is one with what the controller has written of it.
type Policy struct {
	*decide.Document
	// Rule is its name in verdicts.
	Rule   string
	Status v1alpha1.PolicyStatus
}

// Policies lists those of the cluster, and of one namespace or, if that is empty, of all. The notes name the kinds that
// the user may not list.
func Policies(ctx context.Context, config *rest.Config, namespace string) (found []Policy, notes []string, err error) {
	served, err := informers.Discover(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	for _, resource := range slices.DeleteFunc(served, func(r *decide.Resource) bool { return !policy.Is(r.GroupResource()) }) {
		var from dynamic.ResourceInterface = client.Resource(resource.GroupVersionResource)
		if resource.Namespaced {
			from = client.Resource(resource.GroupVersionResource).Namespace(namespace)
		}
		list, err := from.List(ctx, metav1.ListOptions{})
		if apierrors.IsForbidden(err) {
			notes = append(notes, fmt.Sprintf("you may not list %s, so those are left out", resource))
			continue
		} else if err != nil {
			return nil, nil, err
		}
		for _, item := range list.Items {
			meta := &metav1.ObjectMeta{Name: item.GetName(), Namespace: item.GetNamespace(), Generation: item.GetGeneration(), Annotations: item.GetAnnotations()}
			document := decide.NewDocument(resource, meta, item.Object)
			status, _ := policy.Status(document) // one that cannot be read has none
			found = append(found, Policy{document, rules.Name(document), status})
		}
	}
	slices.SortFunc(found, func(a, b Policy) int { return strings.Compare(a.Rule, b.Rule) })
	return found, notes, nil
}
