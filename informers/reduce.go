package informers

import (
	"context"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/policy"
)

// reduce makes the record that the watcher stores. It evaluates policies, so that no body gets as far as the informer,
// and moves a deadline that a change has put in the past, so that no worker can find the record without that.
// It returns nil if the end of ctx cuts that short.
func (w *watcher) reduce(ctx context.Context, read item) *decide.Record {
	c := w.cluster
	switch {
	case w.purpose == forPolicies && policy.Is(w.resource.GroupResource()):
		return decide.PolicyRecord(w.resource, read.meta, policy.Trim(read.body))
	case w.keepsBodies():
		return decide.PolicyRecord(w.resource, read.meta, read.body)
	case w.purpose == forDefinitions:
		meta := *read.meta
		meta.ManagedFields, meta.Labels = nil, nil
		meta.Annotations = map[string]string{helmNamespace: meta.Annotations[helmNamespace]} // kubectl's may have the whole schema
		return decide.PolicyRecord(w.resource, &meta, nil)
	case w.purpose == forMatching:
		if record, err := c.evaluate(ctx, w.resource, read, w.plan.rules, nil); record != nil || err != nil {
			return record
		}
	}
	record := c.config.Guards.Record(w.resource, read.meta)
	if w.purpose == forExpiry {
		return c.following(w.record(record.Key().Path), record, read)
	}
	return record
}

// following is decide.Guards.Following, with what the last process has stored.
func (c *Cluster) following(previous, record *decide.Record, read item) *decide.Record {
	return c.config.Guards.Following(decide.Sighting{
		Previous: previous, Remembered: c.memory.mark(record.UID()), Live: read.live, Now: c.config.Clock.Now(),
		ManagedFields: read.managedFields,
	}, record)
}
