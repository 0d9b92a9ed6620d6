package groups

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

func TestJustTheNewestAreRetainedAndEachMoveIsReported(t *testing.T) {
	random, set, resource := rand.New(rand.NewPCG(1, 1)), New(), &decide.Resource{Namespaced: true}
	rule := &decide.Rule{KeepNewest: 3, Policy: decide.NewDocument(resource, &metav1.ObjectMeta{}, nil), Evaluate: func(object *decide.Object) decide.Outcome {
		return decide.Outcome{Reason: decide.NotYetDue, Group: object.Meta.Labels["group"]}
	}}
	records, retained := map[decide.Key]*decide.Record{}, map[decide.Key]bool{}
	for range 3000 {
		meta := &metav1.ObjectMeta{
			Namespace: fmt.Sprint("n", random.IntN(2)), Name: fmt.Sprint("run-", 10+random.IntN(20)),
			CreationTimestamp: metav1.NewTime(time.Unix(1+random.Int64N(4), 0)), Labels: map[string]string{"group": fmt.Sprint(random.IntN(2))},
		}
		changed := decide.KeyOf(resource, meta)
		var entries []Entry
		if delete(records, changed); random.IntN(3) > 0 {
			records[changed] = new(decide.Guards).Evaluate(&decide.Object{Resource: resource, Meta: meta}, []*decide.Rule{rule})
			entries = []Entry{{Record: records[changed], Rule: rule}}
		}
		moved := append(set.Put(changed, entries), changed)
		for key, record := range records {
			newer := 0
			for other, peer := range records {
				if age := record.Created().Sub(peer.Created()); other.Namespace() == key.Namespace() && peer.Finding(rule) == record.Finding(rule) && (age < 0 || age == 0 && other.Path > key.Path) {
					newer++
				}
			}
			_, veto := set.Displaced(record, rule)
			require.Equal(t, map[bool]decide.Reason{true: decide.Retained}[newer < 3], veto.Reason)
			require.Contains(t, set.Place(record, rule), fmt.Sprintf("number %d of", newer+1))
			if retained[key] != (newer < 3) {
				require.Contains(t, moved, key)
			}
			retained[key] = newer < 3
		}
	}
	for key := range records {
		set.Put(key, nil)
	}
	require.Zero(t, len(set.groups)+len(set.members))
}
