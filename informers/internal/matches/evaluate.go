package matches

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/apicall"
	"github.com/kube-lapse/lapse/informers/internal/share"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// evaluate returns nil for an object that none of the rules concerns. It waits for its turn, and fails only if ctx ends
// first. Only a scanner has lookups.
func (s *Set) evaluate(ctx context.Context, resource *decide.Resource, read source.Item, rules []*decide.Rule, lookups *apicall.Session) (*decide.Record, error) {
	turn := s.share.Begin(ctx, tenantOf(rules), read.Decoding)
	object := &decide.Object{
		Resource: resource, Meta: read.Meta, Body: read.Body,
		Namespace: s.config.Snapshots.Load().Namespace(read.Meta.Namespace).Meta(), Now: s.config.Clock.Now(), Checkpoint: turn.Checkpoint,
	}
	if lookups != nil {
		object.Source = yieldingSource{lookups, turn}
	}
	forDelete := lookups != nil && lookups.ForDelete
	if forDelete {
		turn.Hurry()
	}
	var record *decide.Record
	if turn.Err() == nil {
		record = s.config.Guards.Evaluate(new(*object), rules)
	}
	// Its lookups may have aged while it waited for the place that it now has.
	if isLarge, _ := turn.Large(); isLarge && forDelete && record != nil && record.Outdated(s.config.Clock.Now().Add(time.Second)) {
		object.Now = s.config.Clock.Now()
		record = s.config.Guards.Evaluate(object, rules)
	}
	if turn.End(); ctx.Err() != nil { // a lookup may have been cut short too
		return nil, ctx.Err()
	}
	if record == nil {
		return nil, nil
	}
	if record = record.Sharing(s.config.Snapshots.Load().Record(record.Key())); !slices.ContainsFunc(rules, func(rule *decide.Rule) bool { return rule.After > 0 }) {
		return record, nil
	}
	var previous *decide.Record
	for table := range s.placed.Load().tablesOf(record.Key()) {
		if known := table.record(record.Key()); known != nil && (previous == nil || slices.ContainsFunc(rules, known.MatchedBy)) {
			previous = known
		}
	}
	return s.config.Memory.Following(previous, record, read), nil
}

// tenantOf returns the namespace that pays for the rules of one area, or "" if all are cluster policies.
func tenantOf(rules []*decide.Rule) string {
	if i := slices.IndexFunc(rules, func(rule *decide.Rule) bool { return rule.Namespace != "" }); i >= 0 {
		return rules[i].Namespace
	}
	return ""
}

// maxLargeHold is how long a large evaluation may go on to make further lookups, while others wait for its place.
const maxLargeHold = 2 * decide.MaxLookupAge

// yieldingSource lets other evaluations run during a lookup.
type yieldingSource struct {
	*apicall.Session
	turn *share.Turn
}

func (s yieldingSource) Fetch(query decide.Query) (reply *decide.Reply, err error) {
	for {
		isLarge, held := s.turn.Large()
		if held > maxLargeHold {
			return nil, fmt.Errorf("the policy holds much memory, and has been making lookups for %s: make fewer, or narrow them", maxLargeHold)
		}
		if s.turn.Await(func() { reply, err = s.FetchWithin(query, isLarge) }); s.turn.Err() != nil {
			return nil, s.turn.Err()
		} else if !errors.Is(err, apicall.ErrNeedsRoom) {
			return reply, err
		}
		s.turn.Grow()
	}
}
