package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// BenchmarkLargeNamespace gives the peak of a lapse that scans a Namespace of large ConfigMaps, and then archives it.
func BenchmarkLargeNamespace(b *testing.B) {
	for _, count := range []int{260, 2600} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			ownCluster(b)
			for b.Loop() {
				s := newScene(b, "configmaps").withPolicies(v1alpha1.ExpiryPolicies)
				s.largeConfigMaps(count)
				b.ReportMetric(float64(s.scanAndArchive(int64(count)).Size())/1e6, "MB-archived")
				peak, _ := s.usage()
				b.ReportMetric(float64(peak)/1e6, "MB-peak")
			}
		})
	}
}

// BenchmarkCostlyNeighbour gives the median lateness of one labelled object a second, before and while another namespace
// has forty costly policies.
func BenchmarkCostlyNeighbour(b *testing.B) {
	for b.Loop() {
		s := newScene(b, "configmaps").withPolicies(v1alpha1.ExpiryPolicies).asShipped()
		other := s.otherNamespace()
		s.start()
		measure := func(name string) {
			var objects []object
			first := time.Now().Add(3 * time.Second)
			for i := range 31 {
				objects = append(objects, s.configMap(unique("lone"), ttl(instant(first.Add(time.Duration(i)*time.Second))), in(other)))
			}
			_, before := s.usage()
			began := time.Now()
			time.Sleep(time.Until(first.Add(31 * time.Second))) // polling would disturb what is measured
			_, after := s.usage()
			b.ReportMetric(float64(after-before)/float64(time.Since(began)), "cores-"+name)
			var lateness []float64
			for _, each := range objects {
				lateness = append(lateness, 1000*s.awaitAudit(each, "deleted", "Expired").Lateness)
			}
			slices.Sort(lateness)
			b.ReportMetric(lateness[len(lateness)/2], "ms-median-"+name)
			b.ReportMetric(lateness[len(lateness)-1], "ms-greatest-"+name)
		}
		measure("idle")
		s.awaitMessage(s.costlyPolicies(), "Throttled")
		measure("beside")
		require.NoError(b, s.lapse.Stop())
	}
}
