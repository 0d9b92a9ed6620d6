package decide

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// maxRequirements bounds a policy's selector, each part of which is compared with each of the others'.
const maxRequirements = 256

// ParseSelector compiles a policy's label selector.
func ParseSelector(spec *metav1.LabelSelector) (labels.Selector, error) {
	if len(spec.MatchLabels)+len(spec.MatchExpressions) > maxRequirements {
		return nil, fmt.Errorf("it has more than %d labels and expressions", maxRequirements)
	}
	return metav1.LabelSelectorAsSelector(spec)
}

// CommonSelector returns the requirements that all the selectors have. It holds wherever one of them does.
func CommonSelector(selectors []labels.Selector) labels.Selector {
	var common labels.Requirements
	for i, selector := range selectors {
		own, _ := selector.Requirements()
		if i == 0 {
			common = slices.Clone(own)
		}
		common = slices.DeleteFunc(common, func(r labels.Requirement) bool { return !slices.ContainsFunc(own, r.Equal) })
	}
	return labels.NewSelector().Add(common...)
}
