package groups

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

// BenchmarkPut adds a run to a full group, and removes the one that this displaces, so the group keeps its size.
func BenchmarkPut(b *testing.B) {
	jobs := &decide.Resource{Kind: "Job", Namespaced: true}
	for _, size := range []int{100, 10_000, 1_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			rule := &decide.Rule{
				Policy: decide.NewDocument(&decide.Resource{}, &metav1.ObjectMeta{UID: "policy"}, nil), KeepNewest: size,
				Evaluate: func(*decide.Object) decide.Outcome {
					return decide.Outcome{Reason: decide.NotYetDue, Group: "pipeline=build"}
				},
			}
			set, guards, made := New(), &decide.Guards{}, 0
			runs := func(count int) (entries []Entry) {
				for range count {
					made++
					meta := &metav1.ObjectMeta{Namespace: "ci", Name: fmt.Sprint("run-", made), CreationTimestamp: metav1.Unix(int64(made), 0)}
					record := guards.Evaluate(&decide.Object{Resource: jobs, Meta: meta}, []*decide.Rule{rule})
					entries = append(entries, Entry{Record: record, Rule: rule, At: time.Unix(int64(made), 0)})
				}
				return entries
			}
			for _, entry := range runs(size) {
				set.Put(entry.Record.Key(), []Entry{entry})
			}
			var next []Entry
			b.ReportAllocs()
			for b.Loop() {
				if len(next) == 0 {
					b.StopTimer()
					next = runs(1000)
					b.StartTimer()
				}
				moved := set.Put(next[0].Record.Key(), next[:1])
				if len(moved) != 1 {
					b.Fatalf("a new run has displaced %d", len(moved))
				}
				set.Put(moved[0], nil)
				next = next[1:]
			}
		})
	}
}
