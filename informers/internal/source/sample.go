package source

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Sample is the first page of a list, as the objects are at the time of the request.
type Sample struct {
	Version string
	Objects []*metav1.ObjectMeta
	// Complete is set if there are no others.
	Complete bool
}

// Sample needs a Source that is not Fleeting.
func (s Source) Sample(ctx context.Context, selector string, limit int64) (Sample, error) {
	first, err := s.page(ctx, metav1.ListOptions{LabelSelector: selector, FieldSelector: s.byFields, Limit: limit})
	sample := Sample{Version: first.ResourceVersion, Complete: first.Continue == ""}
	for i := 0; i < first.size && err == nil; i++ {
		var read Item
		read, err = first.item(i)
		sample.Objects = append(sample.Objects, read.Meta)
	}
	return sample, err
}
