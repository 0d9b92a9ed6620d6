package review

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// Account is all that can be said of an object that exists.
type Account struct {
	*preview.Explanation
	Events []Event `json:"events,omitempty"`
}

// Event is one that the controller wrote.
type Event struct {
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

// Account passes over the namespace for a resource that is cluster-scoped.
func (a *Advisor) Account(ctx context.Context, resource *decide.Resource, namespace, name string) (account Account, err error) {
	if !resource.Namespaced {
		namespace = ""
	}
	if _, err := a.Controller(ctx); err != nil { // this says best why a cluster cannot be reached
		return account, err
	}
	question := preview.Question{Resource: resource.GroupResource(), Namespace: namespace, Name: name, Metadata: a.metadata(ctx, resource, namespace, name)}
	if account.Explanation, err = a.Explain(ctx, question); err != nil {
		return Account{}, err
	}
	account.Notes = append(account.Notes, a.Notes()...)
	if account.Events, err = a.events(ctx, account.Verdict); err != nil {
		account.Notes = append(account.Notes, "its Events cannot be read: "+err.Error())
	}
	return account, nil
}

// metadata is for a controller that may not read the object itself. It is nil if the user cannot either.
func (a *Advisor) metadata(ctx context.Context, resource *decide.Resource, namespace, name string) *metav1.ObjectMeta {
	client, err := metadata.NewForConfig(a.config.REST)
	if err != nil || resource.IsReleases() {
		return nil
	}
	object, err := client.Resource(resource.GroupVersionResource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	object.ManagedFields = nil
	delete(object.Annotations, corev1.LastAppliedConfigAnnotation) // it may hold a Secret's data
	return &object.ObjectMeta
}

// events looks for those of a Namespace inside it and, as one that is terminating takes none, in default too.
func (a *Advisor) events(ctx context.Context, of preview.Verdict) (events []Event, err error) {
	client, err := coreclient.NewForConfig(a.config.REST)
	if err != nil {
		return nil, err
	}
	places := []string{cmp.Or(of.Namespace, metav1.NamespaceDefault)}
	if of.ID() == decide.NamespaceID(of.Name) {
		places = slices.Compact([]string{of.Name, metav1.NamespaceDefault})
	}
	for i, place := range places {
		list, err := client.Events(place).List(ctx, metav1.ListOptions{FieldSelector: fields.Set{"involvedObject.uid": of.UID, "source": "lapse"}.String()})
		if apierrors.IsForbidden(err) && i > 0 {
			break
		} else if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			events = append(events, Event{item.LastTimestamp.UTC(), item.Reason, item.Message})
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events, nil
}
