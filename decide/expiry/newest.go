package expiry

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const maxGroupLabels = 16

func (p *Policy) compileKeep() error {
	keep := p.Spec.Keep
	switch {
	case keep == nil:
		return nil
	case keep.Newest < 1:
		return errors.New("keep.newest must be 1 or more: to keep none, leave keep out")
	case keep.GroupBy == nil:
		return nil
	case keep.GroupBy.Labels != nil && len(keep.GroupBy.Labels) == 0 || keep.GroupBy.Labels == nil && keep.GroupBy.Owner == nil:
		return errors.New("keep.groupBy or its labels is empty, which would make one group of all: fill it in, or leave it out")
	case len(keep.GroupBy.Labels) > maxGroupLabels:
		return fmt.Errorf("keep.groupBy.labels has more than %d keys", maxGroupLabels)
	}
	for _, key := range keep.GroupBy.Labels {
		if len(validation.IsQualifiedName(key)) > 0 {
			return fmt.Errorf("keep.groupBy.labels: %.100q is not the key of a label: write one to an entry, as in tekton.dev/pipeline", key)
		}
	}
	return nil
}

func (p *Policy) groupBy() v1alpha1.GroupBy {
	return *cmp.Or(cmp.Or(p.Spec.Keep, &v1alpha1.Keep{}).GroupBy, &v1alpha1.GroupBy{})
}

func (p *Policy) groupsByOwner() bool { return *cmp.Or(p.groupBy().Owner, new(false)) }

// grouped gives the outcome its group. An object that belongs to none is kept, as nothing is known to replace it.
func (p *Policy) grouped(outcome decide.Outcome, object *metav1.ObjectMeta) decide.Outcome {
	var parts []string
	for _, key := range p.groupBy().Labels {
		value, has := object.Labels[key]
		if !has {
			return decide.Outcome{Reason: decide.Retained, Detail: fmt.Sprintf("it lacks the label %s, by which the policy groups", key)}
		}
		parts = append(parts, key+"="+value)
	}
	if p.groupsByOwner() {
		if len(object.OwnerReferences) == 0 {
			return decide.Outcome{Reason: decide.Retained, Detail: "it has no owner, by which the policy groups"}
		}
		owner := cmp.Or(metav1.GetControllerOfNoCopy(object), &object.OwnerReferences[0])
		parts = append(parts, fmt.Sprintf("the owner %.64s %.253s (%.64s)", owner.Kind, owner.Name, owner.UID))
	}
	outcome.Group = decide.Printable(strings.Join(parts, ", "))
	return outcome
}
