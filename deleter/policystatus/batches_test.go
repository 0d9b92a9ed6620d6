package policystatus

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

// crowd is a Cluster whose objects each have a verdict of their own. The rig's lock guards it.
type crowd struct {
	*rig
	verdicts map[*decide.Record]decide.Verdict
	records  []*decide.Record
	judged   int
}

func (c *crowd) Matches(...*decide.Rule) (records iter.Seq[*decide.Record]) {
	c.with(func() { records = slices.Values(slices.Collect(maps.Keys(c.verdicts))) })
	return records
}

func (c *crowd) judge(record *decide.Record, now time.Time, yield func(decide.Verdict)) {
	var verdict decide.Verdict
	c.with(func() { verdict, c.judged = c.verdicts[record], c.judged+1 })
	if verdict.Rule, verdict.Record = c.rule, record; verdict.IsDue(now) {
		verdict.Reason = decide.Expired
	}
	yield(verdict)
}

func newCrowd(r *rig, size int) *crowd {
	c := &crowd{rig: r, verdicts: map[*decide.Record]decide.Verdict{}}
	for i := range size {
		record := new(decide.Guards).Record(r.api.Key("ConfigMap").Resource, &metav1.ObjectMeta{Namespace: "ci", Name: fmt.Sprint(i)})
		c.records, c.verdicts[record] = append(c.records, record), decide.Verdict{Reason: decide.Retained}
	}
	r.run(decide.Rule{Namespace: "ci"})
	go r.Publish(r.t.Context(), Counting{Cluster: c, Metrics: r.metrics, Sent: func(*decide.Record) bool { return false }, JudgeEach: c.judge})
	fakeapi.Pass(2 * time.Second)
	return c
}

func (c *crowd) requireCounted() {
	fakeapi.Pass(2 * time.Second)
	want := map[string]int64{}
	for record := range c.Matches() {
		c.judge(record, time.Now(), func(verdict decide.Verdict) { want[string(verdict.Reason)]++ })
	}
	require.Equal(c.t, want, c.stored().Reasons)
}

func TestOneChangeAmongManyObjectsHasFewOfThemJudgedAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		c := newCrowd(r, 5000)
		c.with(func() { c.verdicts[c.records[0]], c.judged = decide.Verdict{Reason: decide.NotFinished}, 0 })
		r.RecountKey(c.records[0].Key())
		r.Deleted(r.rule)
		fakeapi.Pass(2 * time.Second)
		c.with(func() { assert.Less(t, c.judged, 100) })
		assert.Equal(t, map[string]int64{"Retained": 4999, "NotFinished": 1}, r.stored().Reasons)
	})
}

func TestCountsInBatchesFollowChangesTimeAndDependencies(t *testing.T) {
	withRig(t, func(r *rig) {
		c, random := newCrowd(r, 1200), rand.New(rand.NewPCG(1, 2))
		for range 40 {
			record := c.records[random.IntN(len(c.records))]
			switch c.with(func() { delete(c.verdicts, record) }); random.IntN(3) {
			case 0:
				r.RecountKey(record.Key())
			case 1:
				c.with(func() {
					c.verdicts[record] = decide.Verdict{Reason: decide.NotYetDue, Deadline: time.Now().Add(4 * time.Second)}
				})
				r.RecountKey(record.Key())
			default:
				c.with(func() { c.verdicts[record] = decide.Verdict{Reason: decide.Protected} })
				r.RecountFor(decide.OnNamespace("ci"))
			}
			c.requireCounted()
			fakeapi.Pass(3 * time.Second)
			r.Deleted(r.rule)
			c.requireCounted()
		}
		c.with(func() { c.verdicts[c.records[0]] = decide.Verdict{Reason: decide.ProtectedDependent} })
		fakeapi.Pass(batchLife)
		r.Deleted(r.rule)
		c.requireCounted()
	})
}
