package decide

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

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
